#include "mlir/dialects/vhlo/dialect.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/DialectImplementation.h>

#include "mlir/dialects/vhlo/dialect.cc.inc"
#include "mlir/dialects/vhlo/schema.h"
#define GET_ATTRDEF_CLASSES
#include "mlir/dialects/vhlo/attributes.cc.inc"
#define GET_TYPEDEF_CLASSES
#include "mlir/dialects/vhlo/types.cc.inc"
#define GET_OP_CLASSES
#include "mlir/dialects/vhlo/ops.cc.inc"

namespace ferry::vhlo {
namespace {

void WriteItem(mlir::Attribute item, mlir::DialectBytecodeWriter& writer) {
  llvm::TypeSwitch<mlir::Attribute>(item)
      .Case([&](mlir::IntegerAttr number) {
        if (number.getType().isUnsignedInteger(64)) return writer.writeVarInt(number.getUInt());
        writer.writeAPIntWithKnownWidth(number.getValue());
      })
      .Case([&](mlir::FloatAttr number) { writer.writeAPFloatWithKnownSemantics(number.getValue()); })
      .Case([&](mlir::StringAttr text) { writer.writeOwnedString(text); })
      .Case([&](mlir::DenseElementsAttr elements) { writer.writeOwnedBlob(elements.getRawData()); })
      .Case([&](mlir::TypeAttr type) { writer.writeType(type.getValue()); })
      .Case([&](mlir::ArrayAttr optional) { writer.writeOptionalAttribute(optional.empty() ? nullptr : optional[0]); })
      .Default([&](mlir::Attribute encoded) { writer.writeAttribute(encoded); });
}

struct BytecodeInterface : mlir::BytecodeDialectInterface {
  explicit BytecodeInterface(mlir::Dialect* dialect) : BytecodeDialectInterface(dialect) {}

  mlir::LogicalResult writeAttribute(mlir::Attribute attribute, mlir::DialectBytecodeWriter& writer) const override {
    for (const mlir::Attribute item : mlir::cast<EncodedAttr>(attribute).getItems()) WriteItem(item, writer);
    return mlir::success();
  }

  mlir::LogicalResult writeType(mlir::Type type, mlir::DialectBytecodeWriter& writer) const override {
    for (const mlir::Attribute item : mlir::cast<EncodedType>(type).getItems()) WriteItem(item, writer);
    return mlir::success();
  }
};

template <typename Op>
struct Renamed : mlir::RegisteredOperationName::Model<Op> {
  Renamed(mlir::Dialect* dialect, const std::string& name) : mlir::RegisteredOperationName::Model<Op>(dialect) {
    this->name = mlir::StringAttr::get(dialect->getContext(), "vhlo." + name);
  }
};

template <typename Op>
void RegisterAs(mlir::Dialect* dialect, const std::string& name) {
  mlir::RegisteredOperationName::insert(std::make_unique<Renamed<Op>>(dialect, name), Op::getAttributeNames());
}

}  // namespace

void VhloDialect::initialize() {
  addAttributes<EncodedAttr>();
  addTypes<EncodedType>();
  addInterfaces<BytecodeInterface>();
  for (const OpSchema& schema : AllSchemas()) {
    for (int revision = 1; revision <= schema.newest_revision(); ++revision) {
      (schema.FieldsIn(revision).empty() ? RegisterAs<PlainOp> : RegisterAs<FieldsOp>)(this, schema.NameIn(revision));
    }
  }
}

void FieldsOp::writeProperties(mlir::DialectBytecodeWriter& writer) {
  for (const mlir::Attribute field : getFieldsAttr()) writer.writeAttribute(field);
}

mlir::LogicalResult FieldsOp::readProperties(mlir::DialectBytecodeReader& reader, mlir::OperationState&) {
  return reader.emitError("VHLO is read by vhlo::Read");
}

}  // namespace ferry::vhlo
