#include "mlir/io/jax_export.h"

#include <flatbuffers/flatbuffers.h>

#include <mlir/AsmParser/AsmParser.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "mlir/dialects/vhlo/read.h"
#include "mlir/io/limits.h"

namespace ferry {
namespace {

using flatbuffers::Offset;
using flatbuffers::Table;

// Where the fields of JAX's tables Exported and AbstractValue stand in their vtables.
constexpr flatbuffers::voffset_t kArgumentTypes = 10, kPlatforms = 22, kArtifact = 30, kKeptArguments = 34,
                                 kGradient = 38, kDistinctTypes = 42, kArgumentTypeNumbers = 48;
constexpr flatbuffers::voffset_t kShape = 6, kDtype = 8;

// Each order is several times as large as the one before, so no real export comes near.
constexpr size_t kMaxGradientOrder = 16;

// By JAX's number for a dtype. A random key is a last dimension of 32-bit words.
constexpr struct {
  const char* element;
  int key_words = 0;
} kDtypes[] = {{"i1"},           {"i8"},           {"i16"},      {"i32"},        {"i64"},     {"ui8"},
               {"ui16"},         {"ui32"},         {"ui64"},     {"f16"},        {"f32"},     {"f64"},
               {"complex<f32>"}, {"complex<f64>"}, {"bf16"},     {"i4"},         {"ui4"},     {"f8E4M3B11FNUZ"},
               {"f8E4M3FN"},     {"f8E4M3FNUZ"},   {"f8E5M2"},   {"f8E5M2FNUZ"}, {"i1"},      {"f8E4M3"},
               {"f8E3M4"},       {"f8E8M0FNU"},    {"f4E2M1FN"}, {"ui32", 2},    {"ui32", 4}, {"ui32", 4}};

// Takes fields from tables, each after checking that it lies within the buffer.
class Fields {
 public:
  explicit Fields(llvm::StringRef bytes) : verifier_(bytes.bytes_begin(), bytes.size()) {}

  bool ok() const { return ok_; }

  bool Enter(const Table* table) { return ok_ = ok_ && table->VerifyTableStart(verifier_) && verifier_.EndTable(); }

  template <typename T>
  const flatbuffers::Vector<T>& Vector(const Table* table, flatbuffers::voffset_t field) {
    static constexpr flatbuffers::uoffset_t kEmpty = 0;
    ok_ = ok_ && table->VerifyOffset(verifier_, field);
    const auto* vector = ok_ ? table->GetPointer<const flatbuffers::Vector<T>*>(field) : nullptr;
    ok_ = ok_ && verifier_.VerifyVector(vector);
    return ok_ && vector ? *vector : *reinterpret_cast<const flatbuffers::Vector<T>*>(&kEmpty);
  }

  std::vector<llvm::StringRef> Strings(const Table* table, flatbuffers::voffset_t field) {
    std::vector<llvm::StringRef> strings;
    for (const flatbuffers::String* text : Vector<Offset<flatbuffers::String>>(table, field)) {
      ok_ = ok_ && verifier_.VerifyString(text);
      if (ok_) strings.emplace_back(text->c_str(), text->size());
    }
    return strings;
  }

  // Null if there is none.
  const Table* Child(const Table* table, flatbuffers::voffset_t field) {
    ok_ = ok_ && table->VerifyOffset(verifier_, field);
    return ok_ ? table->GetPointer<const Table*>(field) : nullptr;
  }

  uint8_t Byte(const Table* table, flatbuffers::voffset_t field) {
    ok_ = ok_ && table->VerifyField<uint8_t>(verifier_, field, 1);
    return ok_ ? table->GetField<uint8_t>(field, 0) : 0;
  }

 private:
  flatbuffers::Verifier verifier_;
  bool ok_ = true;
};

mlir::Type TypeOf(const JaxExport::Argument& argument, mlir::MLIRContext* context) {
  if (argument.dtype >= std::ssize(kDtypes)) return nullptr;
  llvm::SmallVector<int64_t> shape;
  for (const llvm::StringRef text : argument.shape) {
    int64_t& size = shape.emplace_back();
    if (text.getAsInteger(10, size) || size < 0) size = mlir::ShapedType::kDynamic;
  }
  const auto& [element, key_words] = kDtypes[argument.dtype];
  if (key_words > 0) shape.push_back(key_words);
  return mlir::RankedTensorType::get(shape, mlir::parseType(element, context));
}

std::vector<JaxExport::Argument> ReadTypes(Fields& fields, const Table* exported, flatbuffers::voffset_t field) {
  std::vector<JaxExport::Argument> types;
  for (const Table* type : fields.Vector<Offset<Table>>(exported, field)) {
    if (fields.Enter(type)) types.push_back({fields.Strings(type, kShape), fields.Byte(type, kDtype)});
  }
  return types;
}

std::optional<JaxExport> ReadExport(Fields& fields, const Table* exported) {
  if (!fields.Enter(exported)) return std::nullopt;
  const auto& artifact = fields.Vector<char>(exported, kArtifact);
  JaxExport result = {{artifact.data(), artifact.size()}, fields.Strings(exported, kPlatforms), {}};
  // Exports from before April 2026 list a type for each argument; later ones refer to a list of the distinct types.
  const std::vector<JaxExport::Argument> distinct = ReadTypes(fields, exported, kDistinctTypes);
  for (const uint32_t number : fields.Vector<uint32_t>(exported, kArgumentTypeNumbers)) {
    if (number >= distinct.size() || distinct[number].shape.size() > kMaxRank) return std::nullopt;
    result.arguments.push_back(distinct[number]);
  }
  if (result.arguments.empty()) result.arguments = ReadTypes(fields, exported, kArgumentTypes);
  for (const uint16_t index : fields.Vector<uint16_t>(exported, kKeptArguments)) {
    if (index >= result.arguments.size()) return std::nullopt;
    result.arguments[index].is_kept = true;
  }
  return fields.ok() && result.artifact.starts_with(vhlo::kMagic) ? std::optional(result) : std::nullopt;
}

}  // namespace

std::vector<JaxExport> JaxExport::Open(llvm::StringRef bytes) {
  if (bytes.size() < sizeof(flatbuffers::uoffset_t) || bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      flatbuffers::ReadScalar<flatbuffers::uoffset_t>(bytes.data()) >= bytes.size()) {
    return {};
  }
  Fields fields(bytes);
  std::vector<JaxExport> orders;
  for (const Table* table = flatbuffers::GetRoot<Table>(bytes.data()); table; table = fields.Child(table, kGradient)) {
    std::optional<JaxExport> next = ReadExport(fields, table);
    if (!next || orders.size() > kMaxGradientOrder) return {};
    orders.push_back(*std::move(next));
  }
  return fields.ok() ? orders : std::vector<JaxExport>();
}

mlir::LogicalResult JaxExport::Complete(mlir::ModuleOp module, llvm::StringRef function) const {
  module->setAttr(kExportPlatformsAttribute, mlir::Builder(module).getStrArrayAttr(platforms));
  auto main = module.lookupSymbol<mlir::func::FuncOp>(function);
  const int64_t kept = llvm::count_if(arguments, [](const Argument& argument) { return argument.is_kept; });
  if (!main || main.getNumArguments() < kept)
    return module.emitError() << "the export's signature does not fit its @" << function;
  // The platform's index and tokens come first.
  const int64_t first = main.getNumArguments() - kept;
  // With symbolic sizes, @main only computes them and calls a function that has the names.
  if (auto wrapped =
          module.lookupSymbol<mlir::func::FuncOp>((function.drop_back(4) + "_wrapped_jax_export_main").str())) {
    for (auto [own, named] :
         llvm::zip(llvm::reverse(main.getArguments().take_back(kept)), llvm::reverse(wrapped.getArguments())))
      mlir::Value(own).setLoc(named.getLoc());
  }
  for (auto [i, argument] : llvm::enumerate(arguments)) {
    if (argument.is_kept) continue;
    const mlir::Type type = TypeOf(argument, module.getContext());
    if (!type) return module.emitError() << "argument " << i << " of the export has a dtype that Ferry does not know";
    if (failed(main.insertArgument(first + i, type, {}, main.getLoc()))) return mlir::failure();
  }
  for (auto [i, argument] : llvm::enumerate(arguments)) {
    auto type = mlir::dyn_cast<mlir::RankedTensorType>(main.getArgumentTypes()[first + i]);
    if (type && !type.hasStaticShape())
      main.setArgAttr(first + i, kSizeNamesAttribute, mlir::Builder(module).getStrArrayAttr(argument.shape));
  }
  return mlir::success();
}

}  // namespace ferry
