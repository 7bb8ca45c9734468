#include "mlir/dialects/sdy/spell.h"

#include <llvm/ADT/StringExtras.h>
#include <mlir/IR/BuiltinAttributes.h>
#include <mlir/IR/BuiltinTypes.h>

#include "mlir/dialects/stablehlo/attributes.h"

namespace ferry::sdy {
namespace {

using mlir::Attribute;
using Printer = void (*)(llvm::raw_ostream&, Attribute);

Attribute Member(Attribute list, size_t index) { return index < ListIn(list).size() ? ListIn(list)[index] : nullptr; }

void PrintName(llvm::raw_ostream& out, llvm::StringRef name) {
  llvm::printEscapedString(name, out << '"');
  out << '"';
}

void PrintAxes(llvm::raw_ostream& out, Attribute axes) {
  llvm::interleaveComma(ListIn(axes), out, [&](Attribute each) {
    const auto axis = mlir::dyn_cast<stablehlo::AxisRefAttr>(each);
    if (!axis) return;
    PrintName(out, axis.getName());
    if (const stablehlo::SubAxisInfoAttr part = axis.getSubAxisInfo())
      out << ":(" << part.getPreSize() << ")" << part.getSize();
  });
}

void PrintMesh(llvm::raw_ostream& out, Attribute attribute) {
  const auto mesh = mlir::dyn_cast_or_null<stablehlo::MeshAttr>(attribute);
  if (!mesh) return;
  out << "<[";
  llvm::interleaveComma(mesh.getAxes(), out, [&](stablehlo::MeshAxisAttr axis) {
    PrintName(out, axis.getName());
    out << "=" << axis.getSize();
  });
  out << "]";
  if (const mlir::DenseIntElementsAttr ids = mesh.getDeviceIds()) {
    llvm::interleaveComma(ids.getValues<llvm::APInt>(), out << ", device_ids=[");
    out << "]";
  }
  out << ">";
}

void PrintSharding(llvm::raw_ostream& out, Attribute attribute) {
  if (const auto name = mlir::dyn_cast_or_null<mlir::FlatSymbolRefAttr>(Member(attribute, 0))) {
    out << "<" << name;
  } else {
    PrintMesh(out << "<mesh", Member(attribute, 0));
  }
  llvm::interleaveComma(ListIn(Member(attribute, 1)), out << ", [", [&](Attribute dimension) {
    PrintAxes(out << "{", Member(dimension, 0));
    if (Member(dimension, 1) == mlir::BoolAttr::get(attribute.getContext(), false))
      out << (ListIn(Member(dimension, 0)).empty() ? "?" : ", ?");
    out << "}";
  });
  out << "]";
  if (const Attribute unreduced = Member(attribute, 2); !ListIn(unreduced).empty()) {
    PrintAxes(out << ", unreduced={", unreduced);
    out << "}";
  }
  out << ">";
}

void PrintShardings(llvm::raw_ostream& out, Attribute shardings) {
  llvm::interleaveComma(ListIn(shardings), out, [&](Attribute sharding) { PrintSharding(out, sharding); });
}

Attribute AsText(llvm::StringRef before, Printer print, Attribute attribute, llvm::StringRef after = "") {
  std::string text;
  llvm::raw_string_ostream out(text);
  print(out << before, attribute);
  out << after;
  mlir::MLIRContext* context = attribute.getContext();
  return mlir::OpaqueAttr::get(mlir::StringAttr::get(context, "sdy"), text, mlir::NoneType::get(context));
}

}  // namespace

llvm::ArrayRef<Attribute> ListIn(Attribute attribute) {
  auto list = mlir::dyn_cast_or_null<mlir::ArrayAttr>(attribute);
  return list ? list.getValue() : llvm::ArrayRef<Attribute>();
}

Attribute Spell(llvm::StringRef name, Attribute value) {
  if (name == "mesh") return AsText("mesh", PrintMesh, value);
  if (name == "manual_axes") return AsText("manual_axes{", PrintAxes, value, "}");
  if (name == "sharding" || name == "sdy.sharding") return AsText("sharding", PrintSharding, value);
  if (name == "in_shardings" || name == "out_shardings")
    return AsText("sharding_per_value<[", PrintShardings, value, "]>");
  return name == "sym_name" ? value : nullptr;
}

}  // namespace ferry::sdy
