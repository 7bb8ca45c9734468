#include "mlir/dialects/vhlo/encoder.h"

#include <llvm/ADT/TypeSwitch.h>
#include <llvm/Support/FormatVariadic.h>
#include <mlir/Dialect/Quant/IR/QuantTypes.h>

#include "mlir/dialects/stablehlo/attributes.h"
#include "mlir/dialects/vhlo/dialect.h"

namespace ferry::vhlo {

using mlir::Attribute;
using mlir::Type;

// The items of one encoded attribute or type, appended by `<<`. A list is preceded by its length.
class Encoder::Record {
 public:
  explicit Record(Encoder& encoder) : encoder_(encoder), builder_(encoder.builder_) {}

  Record& Unsigned(uint64_t value) { return Item(builder_.getIntegerAttr(builder_.getIntegerType(64, false), value)); }
  Record& Item(Attribute item) {
    items_.push_back(item);
    return *this;
  }
  Record& Optional(Attribute value) {
    return Item(builder_.getArrayAttr(value ? llvm::ArrayRef(encoder_.Encode(value, requirement))
                                            : llvm::ArrayRef<Attribute>()));
  }
  Record& operator<<(AttributeCode code) { return Unsigned(static_cast<uint64_t>(code)); }
  Record& operator<<(TypeCode code) { return Unsigned(static_cast<uint64_t>(code)); }
  Record& operator<<(int64_t value) { return Item(builder_.getI64IntegerAttr(value)); }
  Record& operator<<(double value) { return Item(builder_.getF64FloatAttr(value)); }
  Record& operator<<(Attribute value) { return Item(encoder_.Encode(value, requirement)); }
  Record& operator<<(Type type) { return Item(mlir::TypeAttr::get(encoder_.Encode(type, requirement))); }
  template <typename T>
  Record& operator<<(llvm::ArrayRef<T> list) {
    Unsigned(list.size());
    for (const T& element : list) *this << element;
    return *this;
  }

  Record& Since(Version version, auto subject) {
    if (version > requirement.version) requirement.Raise({version, llvm::formatv("{0}", subject)});
    return *this;
  }
  void Impossible(auto subject) { requirement.Raise({kNewestVersion, llvm::formatv("{0}", subject), true}); }

  mlir::ArrayAttr items() { return builder_.getArrayAttr(items_); }

  Requirement requirement;

 private:
  Encoder& encoder_;
  mlir::Builder& builder_;
  llvm::SmallVector<Attribute> items_;
};

Attribute Encoder::Encode(Attribute attribute, Requirement& requirement) {
  // Another dialect's attribute that is held as its text is written as that.
  if (auto text = mlir::dyn_cast<mlir::OpaqueAttr>(attribute); text && text.getDialectNamespace() == "sdy") {
    requirement.Raise({kOtherDialects, "a sharding"});
    return attribute;
  }
  if (!attributes_.contains(attribute)) {
    Record record(*this);
    Describe(attribute, record);
    attributes_[attribute] = {EncodedAttr::get(builder_.getContext(), record.items()), record.requirement};
  }
  requirement.Raise(attributes_[attribute].second);
  return attributes_[attribute].first;
}

Type Encoder::Encode(Type type, Requirement& requirement) {
  if (!types_.contains(type)) {
    Record record(*this);
    Describe(type, record);
    types_[type] = {EncodedType::get(builder_.getContext(), record.items()), record.requirement};
  }
  requirement.Raise(types_[type].second);
  return types_[type].first;
}

Attribute Encoder::EncodeApiVersion(Attribute version) {
  Record record(*this);
  (record << AttributeCode::kApiVersion).Unsigned(mlir::cast<mlir::IntegerAttr>(version).getInt());
  return EncodedAttr::get(builder_.getContext(), record.items());
}

void Encoder::Describe(Attribute attribute, Record& out) {
  using enum AttributeCode;
  if (!mlir::isa<stablehlo::StablehloDialect>(attribute.getDialect())) return DescribeBuiltin(attribute, out);
  for (const EnumCode& entry : EnumCodes()) {
    if (const std::optional<uint64_t> value = entry.value_of(attribute)) {
      auto order = mlir::dyn_cast<stablehlo::ComparisonTypeAttr>(attribute);
      if (order && order.getValue() == stablehlo::ComparisonType::WEAKORDER) out.Since({1, 22}, "WEAKORDER");
      out.Since(entry.since, attribute).Unsigned(entry.code).Unsigned(*value);
      return;
    }
  }
  constexpr Version kMeshes = {1, 16};
  llvm::TypeSwitch<Attribute>(attribute)
      .Case([&](stablehlo::OutputOperandAliasAttr alias) {
        out << kAlias << alias.getOutputTupleIndices() << alias.getOperandIndex() << alias.getOperandTupleIndices();
      })
      .Case([&](stablehlo::TypeExtensionsAttr extensions) { out << kBounds << extensions.getBounds(); })
      .Case([&](stablehlo::ResultAccuracyAttr accuracy) {
        out.Since({1, 9}, "a result accuracy")
            << kAccuracy << accuracy.getAtol().convertToDouble() << accuracy.getRtol().convertToDouble()
            << accuracy.getUlps() << accuracy.getMode();
      })
      .Case([&](stablehlo::SubAxisInfoAttr part) {
        out.Since(kMeshes, "a mesh") << kSubAxis << part.getPreSize() << part.getSize();
      })
      .Case([&](stablehlo::AxisRefAttr axis) {
        out.Since(kMeshes, "a mesh") << kAxisRef << builder_.getStringAttr(axis.getName());
        out.Unsigned(axis.getSubAxisInfo() != nullptr);
        if (axis.getSubAxisInfo()) out << axis.getSubAxisInfo();
      })
      .Case([&](stablehlo::ReplicaGroupMeshAxesAttr groups) {
        out.Since(kMeshes, "a mesh") << kMeshAxes << groups.getMesh() << groups.getAxes();
      })
      .Case([&](stablehlo::MeshAxisAttr axis) {
        out.Since(kMeshes, "a mesh") << kMeshAxis << builder_.getStringAttr(axis.getName()) << axis.getSize();
      })
      .Case([&](stablehlo::MeshAttr mesh) {
        out.Since(kMeshes, "a mesh") << kMesh << builder_.getArrayAttr(llvm::to_vector_of<Attribute>(mesh.getAxes()));
        out.Optional(mesh.getDeviceIds());
      })
      .Default([&](Attribute) { out.Impossible(attribute); });
}

void Encoder::DescribeBuiltin(Attribute attribute, Record& out) {
  using enum AttributeCode;
  llvm::TypeSwitch<Attribute>(attribute)
      .Case([&](mlir::ArrayAttr array) { out << kArray << array.getValue(); })
      .Case([&](mlir::BoolAttr flag) { (out << kBoolean).Unsigned(flag.getValue()); })
      .Case([&](mlir::DictionaryAttr dictionary) {
        (out << kDictionary).Unsigned(dictionary.size());
        for (const mlir::NamedAttribute entry : dictionary) out << entry.getName() << entry.getValue();
      })
      .Case([&](mlir::FloatAttr number) { (out << kFloat << number.getType()).Item(number); })
      .Case([&](mlir::IntegerAttr number) {
        const llvm::APInt bits = number.getValue();
        (out << kInteger << number.getType())
            .Item(builder_.getIntegerAttr(builder_.getIntegerType(bits.getBitWidth()), bits));
      })
      .Case([&](mlir::StringAttr text) { (out << kString).Item(text); })
      .Case([&](mlir::FlatSymbolRefAttr symbol) { DescribeBuiltin(symbol.getAttr(), out); })
      .Case([&](mlir::DenseIntOrFPElementsAttr elements) { (out << kTensor << elements.getType()).Item(elements); })
      .Case([&](mlir::DenseI64ArrayAttr list) { DescribeBuiltin(builder_.getI64TensorAttr(list), out); })
      .Case([&](mlir::TypeAttr type) { out << kType << type.getValue(); })
      .Default([&](Attribute) { out.Impossible(attribute); });
}

void Encoder::Describe(Type type, Record& out) {
  using enum TypeCode;
  for (const PlainTypeCode& entry : PlainTypeCodes()) {
    if (entry.make(builder_.getContext()) == type) {
      out.Since(entry.since, type).Unsigned(entry.code);
      return;
    }
  }
  llvm::TypeSwitch<Type>(type)
      .Case([&](mlir::ComplexType complex) {
        if (complex.getElementType().getIntOrFloatBitWidth() < 32) out.Since({1, 27}, type);
        out << kComplex << complex.getElementType();
      })
      .Case([&](mlir::FunctionType function) { out << kFunction << function.getInputs() << function.getResults(); })
      .Case([&](mlir::RankedTensorType tensor) {
        tensor.getEncoding() ? out << kEncodedTensor << tensor.getEncoding() : out << kTensor;
        out << tensor.getShape() << tensor.getElementType();
      })
      .Case([&](mlir::UnrankedTensorType tensor) { out << kUnrankedTensor << tensor.getElementType(); })
      .Case([&](mlir::MemRefType buffer) {
        if (!buffer.getLayout().isIdentity() || buffer.getMemorySpace()) return out.Impossible(type);
        out.Since({1, 13}, type) << kBuffer << buffer.getShape() << buffer.getElementType();
      })
      .Case([&](mlir::TupleType tuple) { out << kTuple << tuple.getTypes(); })
      .Case([&](stablehlo::FutureType future) { out.Since({1, 15}, type) << kFuture << future.getTypes(); })
      .Case([&](mlir::quant::UniformQuantizedType quantized) {
        (out << kQuantized).Unsigned(quantized.getFlags())
            << quantized.getStorageType() << quantized.getExpressedType() << quantized.getScale()
            << quantized.getZeroPoint() << quantized.getStorageTypeMin() << quantized.getStorageTypeMax();
      })
      .Case([&](mlir::quant::UniformQuantizedPerAxisType quantized) {
        out.Since({0, 18}, "quantization per axis") << kQuantizedPerAxis;
        out.Unsigned(quantized.getFlags()) << quantized.getStorageType() << quantized.getExpressedType();
        out.Unsigned(quantized.getQuantizedDimension())
            << quantized.getStorageTypeMin() << quantized.getStorageTypeMax() << quantized.getScales()
            << quantized.getZeroPoints();
      })
      .Default([&](Type) { out.Impossible(type); });
}

}  // namespace ferry::vhlo
