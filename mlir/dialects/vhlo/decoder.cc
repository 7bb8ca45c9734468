#include "mlir/dialects/vhlo/decoder.h"

#include <mlir/AsmParser/AsmParser.h>
#include <mlir/Dialect/Quant/IR/QuantTypes.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/Diagnostics.h>

#include "mlir/dialects/stablehlo/attributes.h"
#include "mlir/dialects/stablehlo/type_kinds.h"
#include "mlir/dialects/vhlo/codes.h"
#include "mlir/dialects/vhlo/read.h"

namespace ferry::vhlo {
namespace {

using mlir::Attribute;
using mlir::StringAttr;
using mlir::Type;

constexpr int kMaxDepth = Extent::kMaxDepth;
// A call stack is cut off here, well before its depth would be an error.
constexpr int kMaxLocationDepth = 200;

// The builtin dialect's codes. The module's own attributes and all locations use them.
enum class BuiltinAttribute : uint64_t {
  kArray = 0,
  kDictionary = 1,
  kString = 2,
  kSymbol = 4,
  kType = 6,
  kUnit = 7,
  kInteger = 8,
  kFloat = 9,
  kCallSite = 10,
  kFilePlace = 11,
  kFused = 12,
  kFusedWithMetadata = 13,
  kNamed = 14,
  kUnknownPlace = 15,
  kDenseArray = 17,
  kTensor = 18,
  kFileRange = 22,
};

// Builtin codes whose encoding is that of a VHLO code.
constexpr std::pair<BuiltinAttribute, AttributeCode> kSharedAttributes[] = {
    {BuiltinAttribute::kArray, AttributeCode::kArray},     {BuiltinAttribute::kDictionary, AttributeCode::kDictionary},
    {BuiltinAttribute::kString, AttributeCode::kString},   {BuiltinAttribute::kType, AttributeCode::kType},
    {BuiltinAttribute::kInteger, AttributeCode::kInteger}, {BuiltinAttribute::kFloat, AttributeCode::kFloat},
    {BuiltinAttribute::kTensor, AttributeCode::kTensor}};
constexpr uint64_t kBuiltinInteger = 0;
constexpr struct {
  uint64_t builtin, vhlo;
} kSharedTypes[] = {
    {1, 9},    // index
    {3, 2},    // bf16
    {4, 3},    // f16
    {5, 4},    // f32
    {6, 5},    // f64
    {9, 1},    // complex
    {13, 20},  // tensor
};

template <typename F>
auto ReadList(Cursor& in, F read) {
  llvm::SmallVector<decltype(read())> list;
  for (uint64_t count = in.Count(); count > 0; --count) list.push_back(read());
  return list;
}

llvm::SmallVector<int64_t> ReadIntegers(Cursor& in) {
  return ReadList(in, [&] { return in.Signed(); });
}

double ReadDouble(Cursor& in) { return llvm::bit_cast<double>(in.Signed()); }

// Text entries are small types such as f8E5M2; the limit keeps the parser's recursion shallow.
std::optional<llvm::StringRef> TextOf(llvm::StringRef bytes) {
  return bytes.size() <= kMaxDepth && bytes.consume_back(llvm::StringRef("\0", 1)) ? std::optional(bytes)
                                                                                   : std::nullopt;
}

}  // namespace

template <typename T, typename... Args>
T Decoder::Make(const Args&... args) {
  if (error_) return nullptr;
  const mlir::ScopedDiagnosticHandler handler(context_, [&](mlir::Diagnostic& problem) { error_.Set(problem.str()); });
  return T::getChecked([&] { return mlir::emitError(mlir::UnknownLoc::get(context_)); }, args...);
}

template <typename T>
T Decoder::Resolve(Entry<T>* entry, T (Decoder::*decode)(const Entry<T>&)) {
  if (!entry) return nullptr;
  if (!entry->decoded) {
    if (std::exchange(entry->is_being_decoded, true)) error_.Corrupt("an attribute or type contains itself");
    if (open_.size() == kMaxDepth) error_.Set("attributes or types nest more than " + llvm::Twine(kMaxDepth) + " deep");
    if (error_) return nullptr;
    open_.push_back(&entry->extent);
    entry->decoded = (this->*decode)(*entry);
    open_.pop_back();
    if (!entry->decoded) error_.Corrupt("an attribute or type is malformed");
  }
  if (!open_.empty()) error_.Set(open_.back()->Include(entry->extent, 1));
  return error_ ? nullptr : entry->decoded;
}

Attribute Decoder::AttributeAt(Cursor& in, uint64_t index) {
  return Resolve(in.At(tables_.attributes, index), &Decoder::DecodeAttribute);
}

Type Decoder::TypeAt(Cursor& in, uint64_t index) { return Resolve(in.At(tables_.types, index), &Decoder::DecodeType); }

mlir::Location Decoder::ReadLocation(Cursor& in) {
  const uint64_t index = in.Unsigned();
  if (index < tables_.attributes.size()) tables_.attributes[index].extent.is_location = true;
  const mlir::LocationAttr location =
      open_.size() < kMaxLocationDepth ? Expect<mlir::LocationAttr>(AttributeAt(in, index)) : mlir::LocationAttr();
  return location ? location : mlir::UnknownLoc::get(context_);
}

Attribute Decoder::ReadOptionalAttribute(Cursor& in) {
  bool is_present = false;
  const uint64_t index = in.UnsignedWithFlag(is_present);
  return is_present ? AttributeAt(in, index) : nullptr;
}

llvm::SmallVector<Type> Decoder::ReadTypes(Cursor& in) {
  return ReadList(in, [&] { return ReadType(in); });
}

llvm::StringRef Decoder::ReadString(Cursor& in) {
  const llvm::StringRef* text = in.At(tables_.strings, in.Unsigned());
  return text ? *text : "";
}

Attribute Decoder::DecodeAttribute(const Entry<Attribute>& entry) {
  Cursor in(entry.bytes, error_);
  if (entry.dialect == "sdy" && entry.is_binary) return DecodeSdyAttribute(in);
  // A sharding as text may be long, but its parser does not recurse.
  if (!entry.is_binary && (entry.bytes.starts_with("#sdy.") || entry.bytes.starts_with("#sdy<")))
    return mlir::parseAttribute(entry.bytes.drop_back(), context_);
  if (!entry.is_binary) return TextOf(entry.bytes) ? mlir::parseAttribute(*TextOf(entry.bytes), context_) : nullptr;
  if (entry.dialect == "vhlo") return DecodeVhloAttribute(in.Unsigned(), in);
  if (entry.dialect == "builtin") return DecodeBuiltinAttribute(in);
  error_.Unknown("attribute of the dialect " + entry.dialect);
  return nullptr;
}

Attribute Decoder::DecodeBuiltinAttribute(Cursor& in) {
  const auto code = static_cast<BuiltinAttribute>(in.Unsigned());
  for (const auto& [builtin, vhlo] : kSharedAttributes) {
    if (code == builtin) return DecodeVhloAttribute(static_cast<uint64_t>(vhlo), in);
  }
  switch (code) {
    case BuiltinAttribute::kSymbol: {
      auto name = Read<StringAttr>(in);
      return name ? mlir::FlatSymbolRefAttr::get(name) : nullptr;
    }
    case BuiltinAttribute::kUnit:
      return mlir::UnitAttr::get(context_);
    case BuiltinAttribute::kDenseArray: {
      const Type element = ReadType(in);
      const auto size = static_cast<int64_t>(in.Count());
      const llvm::StringRef data = in.Bytes(in.Unsigned());
      return Make<mlir::DenseArrayAttr>(context_, element, size, llvm::ArrayRef(data.data(), data.size()));
    }
    case BuiltinAttribute::kCallSite: {
      const mlir::Location callee = ReadLocation(in);
      return mlir::CallSiteLoc::get(callee, ReadLocation(in));
    }
    case BuiltinAttribute::kFilePlace:
    case BuiltinAttribute::kFileRange: {
      auto file = Read<StringAttr>(in);
      // Lines and columns. Where a range ends does not matter.
      llvm::SmallVector<uint64_t> numbers(code == BuiltinAttribute::kFileRange ? in.Count() : 2);
      for (uint64_t& number : numbers) number = in.Unsigned();
      numbers.resize(2);
      return file ? mlir::FileLineColLoc::get(file, numbers[0], numbers[1]) : Attribute();
    }
    case BuiltinAttribute::kFused:
    case BuiltinAttribute::kFusedWithMetadata: {
      // The metadata may be of any dialect.
      return mlir::FusedLoc::get(context_, ReadList(in, [&] { return ReadLocation(in); }));
    }
    case BuiltinAttribute::kNamed: {
      auto name = Read<StringAttr>(in);
      return name ? mlir::NameLoc::get(name, ReadLocation(in)) : Attribute();
    }
    case BuiltinAttribute::kUnknownPlace:
      return mlir::UnknownLoc::get(context_);
    default:
      error_.Unknown("builtin attribute " + llvm::Twine(static_cast<uint64_t>(code)));
      return nullptr;
  }
}

Attribute Decoder::DecodeVhloAttribute(uint64_t code, Cursor& in) {
  for (const EnumCode& entry : EnumCodes()) {
    if (entry.code != code) continue;
    const Attribute value = entry.make(context_, in.Unsigned());
    if (!value) error_.Unknown("value of VHLO attribute " + llvm::Twine(code));
    return value;
  }
  switch (static_cast<AttributeCode>(code)) {
    case AttributeCode::kArray: {
      const auto elements = ReadList(in, [&] { return Read(in); });
      return error_ ? nullptr : mlir::ArrayAttr::get(context_, elements);
    }
    case AttributeCode::kBoolean:
      return mlir::BoolAttr::get(context_, in.Unsigned() != 0);
    case AttributeCode::kDictionary:
      return DecodeDictionary(in);
    case AttributeCode::kFloat:
    case AttributeCode::kInteger:
      return DecodeNumber(in);
    case AttributeCode::kAlias: {
      const auto output = ReadIntegers(in);
      const int64_t operand = in.Signed();
      return stablehlo::OutputOperandAliasAttr::get(context_, output, operand, ReadIntegers(in));
    }
    case AttributeCode::kString:
      return StringAttr::get(context_, ReadString(in));
    case AttributeCode::kTensor:
      return DecodeTensor(in);
    case AttributeCode::kType: {
      const Type type = ReadType(in);
      return type ? mlir::TypeAttr::get(type) : nullptr;
    }
    case AttributeCode::kBounds:
      return stablehlo::TypeExtensionsAttr::get(context_, ReadIntegers(in));
    case AttributeCode::kAccuracy: {
      const llvm::APFloat atol(ReadDouble(in));
      const llvm::APFloat rtol(ReadDouble(in));
      const int64_t ulps = in.Signed();
      return Make<stablehlo::ResultAccuracyAttr>(context_, atol, rtol, ulps,
                                                 Read<stablehlo::ResultAccuracyModeAttr>(in));
    }
    default:
      return DecodeMesh(code, in);
  }
}

Attribute Decoder::DecodeDictionary(Cursor& in) {
  mlir::NamedAttrList entries;
  for (uint64_t count = in.Count(); count > 0; --count) {
    auto name = Read<StringAttr>(in);
    const Attribute value = Read(in);
    if (error_ || name.empty()) return nullptr;
    entries.append(name, value);
  }
  return entries.findDuplicate() ? nullptr : entries.getDictionary(context_);
}

Attribute Decoder::DecodeNumber(Cursor& in) {
  const Type type = ReadType(in);
  if (!type || !type.isIntOrIndexOrFloat()) return nullptr;
  const unsigned width = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  if (width == 0 || width > 64) return nullptr;
  const llvm::APInt bits(width, width <= 8 ? in.Byte() : in.Signed(), /*isSigned=*/false, /*implicitTrunc=*/true);
  if (auto real = mlir::dyn_cast<mlir::FloatType>(type)) {
    return mlir::FloatAttr::get(type, llvm::APFloat(real.getFloatSemantics(), bits));
  }
  return mlir::IntegerAttr::get(type, bits);
}

Attribute Decoder::DecodeTensor(Cursor& in) {
  auto type = Expect<mlir::RankedTensorType>(ReadType(in));
  const llvm::StringRef bytes = in.Bytes(in.Unsigned());
  if (error_ || !type.hasStaticShape() || !stablehlo::IsOfKind(type, stablehlo::kPlain | stablehlo::kIndex))
    return nullptr;
  uint64_t count = 1;
  for (const int64_t size : type.getShape()) count = llvm::SaturatingMultiply<uint64_t>(count, size);
  if (count > uint64_t{1} << 56) return nullptr;
  const llvm::ArrayRef<char> data(bytes.data(), bytes.size());
  // Some releases wrote a byte for each boolean instead of a bit.
  if (type.getElementType().isInteger(1) && count > 1 && data.size() == count) {
    return mlir::DenseElementsAttr::get(type, llvm::ArrayRef(llvm::SmallVector<bool>(data.begin(), data.end())));
  }
  bool is_splat = false;
  if (!mlir::DenseElementsAttr::isValidRawBuffer(type, data, is_splat)) return nullptr;
  return mlir::DenseElementsAttr::getFromRawBuffer(type, data);
}

Attribute Decoder::DecodeMesh(uint64_t code, Cursor& in) {
  switch (static_cast<AttributeCode>(code)) {
    case AttributeCode::kSubAxis: {
      const int64_t pre_size = in.Signed();
      return stablehlo::SubAxisInfoAttr::get(context_, pre_size, in.Signed());
    }
    case AttributeCode::kAxisRef: {
      auto name = Read<StringAttr>(in);
      auto part = in.Unsigned() ? Read<stablehlo::SubAxisInfoAttr>(in) : nullptr;
      return error_ ? nullptr : stablehlo::AxisRefAttr::get(context_, name, part);
    }
    case AttributeCode::kMeshAxes: {
      Attribute mesh = Read(in);
      if (auto name = mlir::dyn_cast_or_null<StringAttr>(mesh)) mesh = mlir::FlatSymbolRefAttr::get(name);
      auto axes = Read<mlir::ArrayAttr>(in);
      return error_ ? nullptr : stablehlo::ReplicaGroupMeshAxesAttr::get(context_, mesh, axes);
    }
    case AttributeCode::kMeshAxis: {
      auto name = Read<StringAttr>(in);
      return name ? stablehlo::MeshAxisAttr::get(context_, name, in.Signed()) : nullptr;
    }
    case AttributeCode::kMesh: {
      auto list = Read<mlir::ArrayAttr>(in);
      const Attribute ids = ReadOptionalAttribute(in);
      if (error_) return nullptr;
      const auto axes =
          llvm::map_to_vector(list, [&](Attribute axis) { return Expect<stablehlo::MeshAxisAttr>(axis); });
      auto device_ids = ids ? Expect<mlir::DenseIntElementsAttr>(ids) : nullptr;
      return error_ ? nullptr : stablehlo::MeshAttr::get(context_, axes, device_ids);
    }
    default:
      error_.Unknown("VHLO attribute " + llvm::Twine(code));
      return nullptr;
  }
}

// mlir/dialects/sdy/sdy.h says what each becomes.
Attribute Decoder::DecodeSdyAttribute(Cursor& in) {
  enum Code : uint8_t { kManualAxes, kMeshAxis, kMesh, kSubAxis, kAxis, kDimension, kSharding, kShardings };
  constexpr uint64_t kUnreducedSharding = 15, kUnreducedShardings = 16;
  const auto array = [&](llvm::ArrayRef<Attribute> elements) {
    return error_ ? nullptr : mlir::ArrayAttr::get(context_, elements);
  };
  const auto list = [&] { return array(ReadList(in, [&] { return Read(in); })); };
  switch (const uint64_t code = in.Unsigned()) {
    case kManualAxes:
      return array(ReadList(in, [&]() -> Attribute {
        auto name = Read<StringAttr>(in);
        return name ? stablehlo::AxisRefAttr::get(context_, name, nullptr) : nullptr;
      }));
    case kMeshAxis: {
      const llvm::StringRef name = ReadString(in);
      return stablehlo::MeshAxisAttr::get(context_, name, in.Signed());
    }
    case kMesh: {
      const auto axes = ReadList(in, [&] { return Read<stablehlo::MeshAxisAttr>(in); });
      const auto ids = ReadIntegers(in);
      if (error_) return nullptr;
      return stablehlo::MeshAttr::get(context_, axes,
                                      ids.empty() ? nullptr : mlir::Builder(context_).getI64TensorAttr(ids));
    }
    case kSubAxis:
      return DecodeMesh(static_cast<uint64_t>(AttributeCode::kSubAxis), in);
    case kAxis: {
      const llvm::StringRef name = ReadString(in);
      const Attribute part = ReadOptionalAttribute(in);
      return stablehlo::AxisRefAttr::get(context_, name, part ? Expect<stablehlo::SubAxisInfoAttr>(part) : nullptr);
    }
    case kDimension:
      return array({list(), mlir::BoolAttr::get(context_, in.Byte() != 0)});
    case kSharding:
    case kUnreducedSharding: {
      const Attribute mesh = Read(in), dims = list();
      list();  // The axes that must stay replicated
      return array({mesh, dims, code == kSharding ? array({}) : list()});
    }
    case kShardings:
    case kUnreducedShardings:
      return list();
    default:
      return mlir::UnitAttr::get(context_);
  }
}

Type Decoder::DecodeType(const Entry<Type>& entry) {
  Cursor in(entry.bytes, error_);
  if (!entry.is_binary) return TextOf(entry.bytes) ? mlir::parseType(*TextOf(entry.bytes), context_) : nullptr;
  if (entry.dialect == "vhlo") return DecodeVhloType(in.Unsigned(), in);
  if (entry.dialect == "builtin") return DecodeBuiltinType(in);
  error_.Unknown("type of the dialect " + entry.dialect);
  return nullptr;
}

Type Decoder::DecodeBuiltinType(Cursor& in) {
  const uint64_t code = in.Unsigned();
  for (const auto& [builtin, vhlo] : kSharedTypes) {
    if (code == builtin) return DecodeVhloType(vhlo, in);
  }
  if (code != kBuiltinInteger) error_.Unknown("builtin type " + llvm::Twine(code));
  const uint64_t packed = in.Unsigned();
  const uint64_t width = packed >> 2;
  const auto signedness = static_cast<mlir::IntegerType::SignednessSemantics>(packed & 3);
  if (width > 64 || signedness > mlir::IntegerType::Unsigned) return nullptr;
  return mlir::IntegerType::get(context_, width, signedness);
}

Type Decoder::DecodeVhloType(uint64_t code, Cursor& in) {
  for (const PlainTypeCode& entry : PlainTypeCodes()) {
    if (entry.code == code) return entry.make(context_);
  }
  switch (const auto kind = static_cast<TypeCode>(code)) {
    case TypeCode::kComplex:
      return Make<mlir::ComplexType>(ReadType(in));
    case TypeCode::kFunction: {
      const auto inputs = ReadTypes(in);
      const auto results = ReadTypes(in);
      return error_ ? nullptr : mlir::FunctionType::get(context_, inputs, results);
    }
    case TypeCode::kTensor:
    case TypeCode::kEncodedTensor: {
      const Attribute encoding = kind == TypeCode::kEncodedTensor ? Read(in) : nullptr;
      const auto shape = ReadIntegers(in);
      return Make<mlir::RankedTensorType>(llvm::ArrayRef(shape), ReadType(in), encoding);
    }
    case TypeCode::kUnrankedTensor:
      return Make<mlir::UnrankedTensorType>(ReadType(in));
    case TypeCode::kBuffer: {
      const auto shape = ReadIntegers(in);
      return Make<mlir::MemRefType>(llvm::ArrayRef(shape), ReadType(in));
    }
    case TypeCode::kTuple: {
      const auto members = ReadTypes(in);
      return error_ ? nullptr : mlir::TupleType::get(context_, members);
    }
    case TypeCode::kFuture:
      return Make<stablehlo::FutureType>(context_, llvm::ArrayRef(ReadTypes(in)));
    case TypeCode::kQuantized:
    case TypeCode::kQuantizedPerAxis:
      return DecodeQuantizedType(kind == TypeCode::kQuantizedPerAxis, in);
  }
  if (code == kUnsignedF8Code) error_.Set(kNoUnsignedF8);
  error_.Unknown("VHLO type " + llvm::Twine(code));
  return nullptr;
}

Type Decoder::DecodeQuantizedType(bool per_axis, Cursor& in) {
  const unsigned flags = in.Unsigned();
  const Type storage = Expect<mlir::IntegerType>(ReadType(in));
  const Type expressed = Expect<mlir::FloatType>(ReadType(in));
  if (!per_axis) {
    const double scale = ReadDouble(in);
    const int64_t zero_point = in.Signed();
    const int64_t min = in.Signed();
    return Make<mlir::quant::UniformQuantizedType>(flags, storage, expressed, scale, zero_point, min, in.Signed());
  }
  const auto axis = static_cast<int32_t>(in.Unsigned());
  const int64_t min = in.Signed();
  const int64_t max = in.Signed();
  const auto scales = ReadList(in, [&] { return ReadDouble(in); });
  const auto zero_points = ReadIntegers(in);
  return Make<mlir::quant::UniformQuantizedPerAxisType>(flags, storage, expressed, llvm::ArrayRef(scales),
                                                        llvm::ArrayRef(zero_points), axis, min, max);
}

}  // namespace ferry::vhlo
