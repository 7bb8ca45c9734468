// Turns an op's attributes into VHLO's fields and back.

#include "mlir/dialects/stablehlo/attributes.h"
#include "mlir/dialects/vhlo/schema.h"

namespace ferry::vhlo {
namespace {

using mlir::Attribute;
using mlir::Builder;
using Attributes = llvm::SmallVector<Attribute>;

// Above this a list of dimensions is corrupt. As a splat, a few bytes could claim any length.
constexpr int64_t kMaxListLength = 1 << 16;

// The fields of one attribute, taken by kind. A field of another kind yields a blank, and clears `ok`.
class Members {
 public:
  Members(Attributes fields, mlir::MLIRContext* context) : fields_(std::move(fields)), context_(context) {}

  bool ok() const { return ok_; }
  mlir::MLIRContext* context() const { return context_; }

  bool Has(int i) const { return fields_[i] != nullptr; }

  template <typename T = Attribute>
  T Get(int i) {
    T field = mlir::dyn_cast_or_null<T>(fields_[i]);
    ok_ = ok_ && field != nullptr;
    return field;
  }

  int64_t Integer(int i) {
    auto field = Get<mlir::IntegerAttr>(i);
    return field ? field.getValue().getSExtValue() : 0;
  }

  mlir::Type Type(int i) {
    auto field = Get<mlir::TypeAttr>(i);
    return field ? field.getValue() : nullptr;
  }

  // A list that an older revision lacks is empty.
  template <typename T = int64_t>
  llvm::SmallVector<T> List(int i) {
    auto field = fields_[i] ? Get<mlir::DenseIntElementsAttr>(i) : nullptr;
    if (!field) return {};
    ok_ = ok_ && field.getElementType().isInteger(std::is_same_v<T, bool> ? 1 : 64) && field.size() >= 0 &&
          field.size() <= kMaxListLength;
    llvm::SmallVector<T> list;
    for (int64_t j = 0; ok_ && j < field.size(); ++j) list.push_back((*(field.begin() + j)).getSExtValue());
    return list;
  }

  // Of an array of integers, which may be left out.
  mlir::DenseI64ArrayAttr Array(int i) {
    auto field = Has(i) ? Get<mlir::ArrayAttr>(i) : nullptr;
    if (!field) return nullptr;
    ok_ = ok_ && llvm::all_of(field, llvm::IsaPred<mlir::IntegerAttr>);
    if (!ok_) return nullptr;
    return mlir::DenseI64ArrayAttr::get(context_, llvm::map_to_vector(field.getAsValueRange<mlir::IntegerAttr>(),
                                                                      std::mem_fn(&llvm::APInt::getSExtValue)));
  }

 private:
  Attributes fields_;
  mlir::MLIRContext* context_;
  bool ok_ = true;
};

// Makes fields of an attribute's parameters.
Attribute Field(Builder& builder, int64_t value) { return builder.getI64IntegerAttr(value); }
Attribute Field(Builder& builder, bool value) { return builder.getBoolAttr(value); }
Attribute Field(Builder&, mlir::Type type) { return mlir::TypeAttr::get(type); }
Attribute Field(Builder& builder, llvm::ArrayRef<int64_t> list) { return builder.getI64TensorAttr(list); }
Attribute Field(Builder& builder, llvm::ArrayRef<bool> list) {
  return mlir::DenseElementsAttr::get(mlir::RankedTensorType::get(std::ssize(list), builder.getI1Type()), list);
}

template <typename T, auto... kGetters>
Attributes Parameters(Attribute attribute) {
  Builder builder(attribute.getContext());
  return {Field(builder, (mlir::cast<T>(attribute).*kGetters)())...};
}

Attribute NameOf(Attribute symbol) { return mlir::cast<mlir::FlatSymbolRefAttr>(symbol).getAttr(); }

Attribute ToSymbol(Attribute name) {
  auto text = mlir::dyn_cast_or_null<mlir::StringAttr>(name);
  return text ? mlir::FlatSymbolRefAttr::get(text) : nullptr;
}

Attribute MapArray(Attribute array, Attribute (*map)(Attribute)) {
  if (!array) return nullptr;
  const Attributes mapped = llvm::map_to_vector(mlir::cast<mlir::ArrayAttr>(array), map);
  return llvm::is_contained(mapped, nullptr) ? nullptr : mlir::ArrayAttr::get(array.getContext(), mapped);
}

// Block scaling and sparsity are dictionaries, of one dictionary of integers and lists for each factor.
Attribute ToEntries(stablehlo::TensorBlockScalingAttr scaling) {
  Builder builder(scaling.getContext());
  mlir::NamedAttrList entries;
  entries.set("scale_idx", builder.getI64IntegerAttr(scaling.getScaleIdx()));
  if (const std::optional<int64_t> zeros = scaling.getZeroIdx()) entries.set("zero_idx", Field(builder, *zeros));
  for (auto [name, list] : {std::pair("strides", scaling.getStrides()), std::pair("steps", scaling.getSteps()),
                            std::pair("block_sizes", scaling.getBlockSizes())}) {
    if (list && !list.empty()) entries.set(name, builder.getI64ArrayAttr(list));
  }
  return entries.getDictionary(builder.getContext());
}

constexpr llvm::StringRef kSparsityEntries[] = {"num_non_zero", "block_size", "dimension", "stride", "idx"};

Attribute ToEntries(stablehlo::TensorSparsityAttr sparsity) {
  Builder builder(sparsity.getContext());
  const int64_t values[] = {sparsity.getNumNonZero(), sparsity.getBlockSize(), sparsity.getDimension(),
                            sparsity.getStride(), sparsity.getIdx()};
  mlir::NamedAttrList entries;
  for (auto [name, value] : llvm::zip_equal(kSparsityEntries, values)) entries.set(name, Field(builder, value));
  return entries.getDictionary(builder.getContext());
}

Members EntriesOf(mlir::DictionaryAttr entries, llvm::ArrayRef<llvm::StringRef> names) {
  return {llvm::map_to_vector(names, [&](llvm::StringRef name) { return entries.get(name); }), entries.getContext()};
}

stablehlo::TensorBlockScalingAttr ScalingFrom(mlir::DictionaryAttr entries) {
  Members m = EntriesOf(entries, {"scale_idx", "zero_idx", "strides", "steps", "block_sizes"});
  const auto scaling = stablehlo::TensorBlockScalingAttr::get(m.context(), m.Integer(0),
                                                              m.Has(1) ? std::optional(m.Integer(1)) : std::nullopt,
                                                              m.Array(2), m.Array(3), m.Array(4));
  return m.ok() ? scaling : nullptr;
}

stablehlo::TensorSparsityAttr SparsityFrom(mlir::DictionaryAttr entries) {
  Members m = EntriesOf(entries, kSparsityEntries);
  const auto sparsity = stablehlo::TensorSparsityAttr::get(m.context(), m.Integer(0), m.Integer(1), m.Integer(2),
                                                           m.Integer(3), m.Integer(4));
  return m.ok() ? sparsity : nullptr;
}

template <typename T>
Attributes SplitFactors(Attribute attribute) {
  const auto both = mlir::cast<T>(attribute);
  mlir::NamedAttrList factors;
  if (both.getLhs()) factors.set("lhs", ToEntries(both.getLhs()));
  if (both.getRhs()) factors.set("rhs", ToEntries(both.getRhs()));
  return {factors.getDictionary(attribute.getContext())};
}

template <typename T, auto kFrom>
Attribute JoinFactors(Members& members) {
  auto factors = members.Get<mlir::DictionaryAttr>(0);
  if (!factors) return nullptr;
  const auto read = [&](llvm::StringRef name) {
    auto entries = factors.getAs<mlir::DictionaryAttr>(name);
    return entries ? kFrom(entries) : nullptr;
  };
  const auto lhs = read("lhs"), rhs = read("rhs");
  return std::cmp_equal(!!lhs + !!rhs, factors.size()) ? T::get(members.context(), lhs, rhs) : nullptr;
}

struct Codec {
  std::vector<llvm::StringRef> fields;  // none if the one field has the attribute's name
  Attributes (*split)(Attribute);
  Attribute (*join)(Members&);
};

const Codec& CodecOf(Form form) {
  using Channel = stablehlo::ChannelHandleAttr;
  using Conv = stablehlo::ConvDimensionNumbersAttr;
  using Algorithm = stablehlo::DotAlgorithmAttr;
  using Dot = stablehlo::DotDimensionNumbersAttr;
  using Gather = stablehlo::GatherDimensionNumbersAttr;
  using Scatter = stablehlo::ScatterDimensionNumbersAttr;
  // In the order of Form.
  static const Codec kCodecs[] = {
      {{}, [](Attribute a) { return Attributes{a}; }, [](Members& m) { return m.Get(0); }},
      {{},
       Parameters<mlir::DenseI64ArrayAttr, &mlir::DenseI64ArrayAttr::asArrayRef>,
       [](Members& m) -> Attribute { return mlir::DenseI64ArrayAttr::get(m.context(), m.List(0)); }},
      {{},
       Parameters<mlir::DenseBoolArrayAttr, &mlir::DenseBoolArrayAttr::asArrayRef>,
       [](Members& m) -> Attribute { return mlir::DenseBoolArrayAttr::get(m.context(), m.List<bool>(0)); }},
      {{}, SplitFactors<stablehlo::BlockScalingAttr>, JoinFactors<stablehlo::BlockScalingAttr, ScalingFrom>},
      {{}, SplitFactors<stablehlo::SparsityAttr>, JoinFactors<stablehlo::SparsityAttr, SparsityFrom>},
      {{},
       [](Attribute a) { return Attributes{mlir::BoolAttr::get(a.getContext(), true)}; },
       [](Members& m) -> Attribute { return m.Integer(0) ? mlir::UnitAttr::get(m.context()) : nullptr; }},
      {{}, [](Attribute a) { return Attributes{NameOf(a)}; }, [](Members& m) { return ToSymbol(m.Get(0)); }},
      {{},
       [](Attribute a) { return Attributes{MapArray(a, NameOf)}; },
       [](Members& m) { return MapArray(m.Get<mlir::ArrayAttr>(0), ToSymbol); }},
      {{"channel_id"},
       Parameters<Channel, &Channel::getHandle>,
       [](Members& m) -> Attribute { return Channel::get(m.context(), m.Integer(0), 0); }},
      {{"channel_id", "channel_type"},
       Parameters<Channel, &Channel::getHandle, &Channel::getType>,
       [](Members& m) -> Attribute { return Channel::get(m.context(), m.Integer(0), m.Integer(1)); }},
      {{"input_batch_dimension", "input_feature_dimension", "input_spatial_dimensions",
        "kernel_input_feature_dimension", "kernel_output_feature_dimension", "kernel_spatial_dimensions",
        "output_batch_dimension", "output_feature_dimension", "output_spatial_dimensions"},
       Parameters<Conv, &Conv::getInputBatchDimension, &Conv::getInputFeatureDimension,
                  &Conv::getInputSpatialDimensions, &Conv::getKernelInputFeatureDimension,
                  &Conv::getKernelOutputFeatureDimension, &Conv::getKernelSpatialDimensions,
                  &Conv::getOutputBatchDimension, &Conv::getOutputFeatureDimension, &Conv::getOutputSpatialDimensions>,
       [](Members& m) -> Attribute {
         return Conv::get(m.context(), m.Integer(0), m.Integer(1), m.List(2), m.Integer(3), m.Integer(4), m.List(5),
                          m.Integer(6), m.Integer(7), m.List(8));
       }},
      {{"lhs_precision_type", "rhs_precision_type", "accumulation_type", "lhs_component_count", "rhs_component_count",
        "num_primitive_operations", "allow_imprecise_accumulation"},
       Parameters<Algorithm, &Algorithm::getLhsPrecisionType, &Algorithm::getRhsPrecisionType,
                  &Algorithm::getAccumulationType, &Algorithm::getLhsComponentCount, &Algorithm::getRhsComponentCount,
                  &Algorithm::getNumPrimitiveOperations, &Algorithm::getAllowImpreciseAccumulation>,
       [](Members& m) -> Attribute {
         if (!m.Type(0) || !m.Type(1) || !m.Type(2)) return nullptr;
         auto error = [&] { return mlir::emitError(mlir::UnknownLoc::get(m.context())); };
         return Algorithm::getChecked(error, m.context(), m.Type(0), m.Type(1), m.Type(2), m.Integer(3), m.Integer(4),
                                      m.Integer(5), m.Integer(6) != 0);
       }},
      {{"lhs_batching_dimensions", "rhs_batching_dimensions", "lhs_contracting_dimensions",
        "rhs_contracting_dimensions"},
       Parameters<Dot, &Dot::getLhsBatchingDimensions, &Dot::getRhsBatchingDimensions,
                  &Dot::getLhsContractingDimensions, &Dot::getRhsContractingDimensions>,
       [](Members& m) -> Attribute { return Dot::get(m.context(), m.List(0), m.List(1), m.List(2), m.List(3)); }},
      {{"offset_dims", "collapsed_slice_dims", "operand_batching_dims", "start_indices_batching_dims",
        "start_index_map", "index_vector_dim"},
       Parameters<Gather, &Gather::getOffsetDims, &Gather::getCollapsedSliceDims, &Gather::getOperandBatchingDims,
                  &Gather::getStartIndicesBatchingDims, &Gather::getStartIndexMap, &Gather::getIndexVectorDim>,
       [](Members& m) -> Attribute {
         return Gather::get(m.context(), m.List(0), m.List(1), m.List(2), m.List(3), m.List(4), m.Integer(5));
       }},
      {{"update_window_dims", "inserted_window_dims", "input_batching_dims", "scatter_indices_batching_dims",
        "scatter_dims_to_operand_dims", "index_vector_dim"},
       Parameters<Scatter, &Scatter::getUpdateWindowDims, &Scatter::getInsertedWindowDims,
                  &Scatter::getInputBatchingDims, &Scatter::getScatterIndicesBatchingDims,
                  &Scatter::getScatterDimsToOperandDims, &Scatter::getIndexVectorDim>,
       [](Members& m) -> Attribute {
         return Scatter::get(m.context(), m.List(0), m.List(1), m.List(2), m.List(3), m.List(4), m.Integer(5));
       }},
  };
  return kCodecs[static_cast<int>(form)];
}

// How many dimensions the window of a verified convolution or windowed reduction has.
int64_t WindowRank(mlir::Operation* op) {
  const int64_t rank = mlir::cast<mlir::ShapedType>(op->getOperand(0).getType()).getRank();
  return op->getNumRegions() > 0 ? rank : rank - 2;
}

// `op` is needed only for the defaults that IsDefault handles by itself.
Attribute DefaultOf(Absent absent, Builder builder, mlir::Operation* op) {
  mlir::MLIRContext* context = builder.getContext();
  switch (absent) {
    case Absent::kNever:
      return nullptr;
    case Absent::kFalse:
      return builder.getBoolAttr(false);
    case Absent::kZero:
      return builder.getI64IntegerAttr(0);
    case Absent::kMinusOne:
      return builder.getI64IntegerAttr(-1);
    case Absent::kNone:
      return mlir::TypeAttr::get(builder.getNoneType());
    case Absent::kEmptyString:
      return builder.getStringAttr("");
    case Absent::kEmptyArray:
      return builder.getArrayAttr({});
    case Absent::kEmptyDictionary:
      return builder.getDictionaryAttr({});
    case Absent::kEmptyTensor:
      return builder.getI64TensorAttr({});
    case Absent::kEmptyConfig:
      return DefaultOf(UsesTypedFfi(op) ? Absent::kEmptyDictionary : Absent::kEmptyString, builder, op);
    case Absent::kOnes:
      return builder.getI64TensorAttr(llvm::SmallVector<int64_t>(WindowRank(op), 1));
    case Absent::kNoPadding:
      return builder.getI64TensorAttr(llvm::SmallVector<int64_t>(2 * WindowRank(op)))
          .reshape(mlir::RankedTensorType::get({WindowRank(op), 2}, builder.getI64Type()));
    case Absent::kNoReversal:
      return Field(builder, llvm::ArrayRef(llvm::SmallVector<bool>(WindowRank(op))));
    case Absent::kDefaultAccuracy:
      return stablehlo::ResultAccuracyAttr::get(
          context, llvm::APFloat(0.0), llvm::APFloat(0.0), 0,
          stablehlo::ResultAccuracyModeAttr::get(context, stablehlo::ResultAccuracyMode::DEFAULT));
    case Absent::kDefaultPrecisions:
      return builder.getArrayAttr(Attributes(2, stablehlo::PrecisionAttr::get(context, stablehlo::Precision::DEFAULT)));
    case Absent::kNoComparisonType:
      return stablehlo::ComparisonTypeAttr::get(context, stablehlo::ComparisonType::NOTYPE);
    case Absent::kOriginalApi:
      return stablehlo::CustomCallApiVersionAttr::get(context, stablehlo::CustomCallApiVersion::API_VERSION_ORIGINAL);
  }
  llvm_unreachable("unknown default");
}

bool IsFilledWith(Attribute field, int value) {
  auto tensor = mlir::dyn_cast<mlir::DenseIntElementsAttr>(field);
  return tensor && (tensor.empty() || (tensor.isSplat() && tensor.getSplatValue<llvm::APInt>() == value));
}

bool IsDefault(Attribute field, Absent absent) {
  switch (absent) {
    case Absent::kZero:
      return mlir::isa<mlir::IntegerAttr>(field) && mlir::cast<mlir::IntegerAttr>(field).getValue().isZero();
    case Absent::kEmptyTensor:
      return mlir::isa<mlir::DenseElementsAttr>(field) && mlir::cast<mlir::DenseElementsAttr>(field).empty();
    case Absent::kEmptyConfig:
      return IsDefault(field, Absent::kEmptyString) || IsDefault(field, Absent::kEmptyDictionary);
    case Absent::kOnes:
      return IsFilledWith(field, 1);
    case Absent::kNoPadding:
    case Absent::kNoReversal:
      return IsFilledWith(field, 0);
    case Absent::kDefaultPrecisions: {
      auto array = mlir::dyn_cast<mlir::ArrayAttr>(field);
      const Attribute usual = stablehlo::PrecisionAttr::get(field.getContext(), stablehlo::Precision::DEFAULT);
      return array && llvm::count(array, usual) == std::ssize(array);
    }
    default:
      return field == DefaultOf(absent, Builder(field.getContext()), nullptr);
  }
}

void AppendFields(const Property& property, mlir::Operation* op, Fields& fields) {
  const auto names = FieldsOf(property);
  // The field that a revision dropped is not an attribute any more.
  const Attribute attribute = op->getInherentAttr(property.name).value_or(nullptr);
  const Attributes values = attribute ? CodecOf(property.form).split(attribute)
                                      : Attributes(names.size(), DefaultOf(property.absent, Builder(op), op));
  for (auto [name, value] : llvm::zip_equal(names, values)) fields.emplace_back(name, value);
}

}  // namespace

llvm::SmallVector<llvm::StringRef> FieldsOf(const Property& property) {
  const std::vector<llvm::StringRef>& fields = CodecOf(property.form).fields;
  if (fields.empty()) return {property.name};
  return {fields.begin(), fields.end()};
}

Attribute Lookup(const Fields& fields, llvm::StringRef name) {
  const auto* found = llvm::find_if(fields, [&](const auto& field) { return field.first == name; });
  return found == fields.end() ? nullptr : found->second;
}

Fields ToFields(const OpSchema& schema, mlir::Operation* op) {
  Fields fields;
  for (const Property& property : schema.properties) AppendFields(property, op, fields);
  if (schema.dropped) AppendFields(*schema.dropped, op, fields);
  return fields;
}

mlir::LogicalResult SetFromFields(const OpSchema& schema, const Fields& fields, mlir::Operation* op) {
  // A custom call has layouts for both operands and results or for neither, so one list may rightly be empty.
  const bool has_layouts = llvm::any_of(fields, [](const auto& field) {
    return field.first.ends_with("_layouts") && field.second && !IsBlank(field.second);
  });
  for (const Property& property : schema.properties) {
    const Attributes values = llvm::map_to_vector(FieldsOf(property), [&](auto name) { return Lookup(fields, name); });
    const bool is_absent =
        property.absent != Absent::kNever && !(has_layouts && property.name.ends_with("_layouts")) &&
        llvm::all_of(values, [&](Attribute value) { return !value || IsDefault(value, property.absent); });
    Members members(values, op->getContext());
    const Attribute attribute = is_absent ? nullptr : CodecOf(property.form).join(members);
    if (!is_absent && !(attribute && members.ok())) return mlir::failure();
    op->setInherentAttr(mlir::StringAttr::get(op->getContext(), property.name), attribute);
    // An op refuses an attribute of the wrong class by staying without it.
    if (op->getInherentAttr(property.name) != attribute) return mlir::failure();
  }
  return mlir::success();
}

bool IsBlank(Attribute field) {
  constexpr Absent kBlanks[] = {Absent::kFalse, Absent::kNone, Absent::kEmptyArray, Absent::kEmptyTensor,
                                Absent::kDefaultAccuracy};
  return llvm::any_of(kBlanks, [&](Absent blank) { return IsDefault(field, blank); });
}

bool UsesTypedFfi(mlir::Operation* op) {
  auto version = op->getAttrOfType<stablehlo::CustomCallApiVersionAttr>("api_version");
  return version && version.getValue() == stablehlo::CustomCallApiVersion::API_VERSION_TYPED_FFI;
}

void DropDefaults(mlir::Operation* root) {
  root->walk([](mlir::Operation* op) {
    const OpSchema* schema = FindSchema(op->getName().getStringRef());
    if (schema) (void)SetFromFields(*schema, ToFields(*schema, op), op);
  });
}

}  // namespace ferry::vhlo
