// The table of ops. A new op, or a new revision of one, is a row here.

#include "mlir/dialects/vhlo/schema.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Support/FormatVariadic.h>

namespace ferry::vhlo {
namespace {

using enum Absent;
using enum Form;

// The ops that have had one revision and no attribute since the oldest version.
constexpr llvm::StringRef kPlainOps =
    "abs add after_all and atan2 bitcast_convert case ceil clamp complex convert count_leading_zeros create_token "
    "divide dynamic_pad dynamic_reshape dynamic_update_slice floor if imag is_finite maximum minimum multiply "
    "negate not optimization_barrier or partition_id popcnt power real real_dynamic_slice remainder replica_id "
    "reshape return round_nearest_afz round_nearest_even select shift_left shift_right_arithmetic "
    "shift_right_logical sign subtract tuple uniform_dequantize uniform_quantize while xor ";

constexpr Property Dims(llvm::StringRef name, Absent absent = kNever) { return {name, kDims, absent}; }
constexpr Property Flag(llvm::StringRef name) { return {name, kSame, kFalse}; }
constexpr Property List(llvm::StringRef name) { return {name, kSame, kEmptyArray}; }

constexpr Property kAccuracy = {"result_accuracy", kSame, kDefaultAccuracy};
constexpr Property kChannelIfAny = {"channel_handle", kChannelId, kZero};
constexpr Property kDynamicRoot = {"has_dynamic_root", kUnit, kFalse};
constexpr Property kGatherNumbers = {"dimension_numbers", kGatherDimensions};
constexpr Property kGlobalIds = {"use_global_device_ids", kUnit, kFalse};
constexpr Property kGroups = {"replica_groups"};
constexpr Property kPadding = {"padding", kSame, kNoPadding};
constexpr Property kPrecisions = {"precision_config", kSame, kDefaultPrecisions};
constexpr Property kStrides = Dims("window_strides", kOnes);

std::vector<OpSchema> MakeSchemas() {
  constexpr Version kOldest = kOldestVersion;
  const std::vector<Property> batch_norm = {{"epsilon"}, {"feature_index"}};
  const std::vector<Property> transfer = {
      {"channel_handle", kChannel}, Flag("is_host_transfer"), {"source_target_pairs", kSame, kEmptyTensor}};
  const std::vector<Property> dynamic_conv = {kStrides,
                                              Dims("lhs_dilation", kOnes),
                                              Dims("rhs_dilation", kOnes),
                                              {"window_reversal", kBools, kNoReversal},
                                              {"dimension_numbers", kConvDimensions},
                                              {"feature_group_count"},
                                              {"batch_group_count"},
                                              kPrecisions};
  std::vector<Property> convolution = dynamic_conv;
  convolution.push_back(kPadding);
  const Property algorithm = {"algorithm", kDotAlgorithm, kNone};
  const Property scaling = {"block_scaling_config", kBlockScaling, kNone};
  const Property sparsity = {"sparsity_config", kSparsity, kNone};
  const auto algorithm_fields = FieldsOf(algorithm);
  const std::vector<llvm::StringRef> gather_batching = {"operand_batching_dims", "start_indices_batching_dims"};

  // clang-format off
  std::vector<OpSchema> schemas = {
      {"all_gather", {{"all_gather_dim"}, kGroups, kChannelIfAny, kGlobalIds}, kOldest, {{{1, 5}}}},
      {"all_reduce", {kGroups, kChannelIfAny, kGlobalIds}, kOldest, {{{1, 5}}}},
      {"all_to_all", {{"split_dimension"}, {"concat_dimension"}, {"split_count"}, kGroups, kChannelIfAny},
       kOldest, {{{1, 5}}}},
      {"async_done", {}, {1, 15}},
      {"async_start", {}, {1, 15}},
      {"batch_norm_grad", batch_norm},
      {"batch_norm_inference", batch_norm},
      {"batch_norm_training", batch_norm},
      {"broadcast", {Dims("broadcast_sizes")}},
      {"broadcast_in_dim", {Dims("broadcast_dimensions")}},
      {"call", {{"callee", kSymbol}}},
      {"cholesky", {Flag("lower")}},
      {"collective_broadcast", {kGroups, kChannelIfAny, kDynamicRoot}, {0, 16}, {{{1, 20}, {kDynamicRoot.name}}}},
      {"collective_permute", {{"source_target_pairs"}, kChannelIfAny}},
      {"collective_reduce", {kGroups, kChannelIfAny, kGlobalIds, kDynamicRoot}, {1, 19}},
      {"compare", {{"comparison_direction"}, {"compare_type", kSame, kNoComparisonType}}},
      {"composite", {{"name"}, {"composite_attributes", kSame, kEmptyDictionary}, {"decomposition", kSymbol},
                     {"version", kSame, kZero}},
       {0, 19}, {{{1, 14}}}},
      {"concatenate", {{"dimension"}}},
      {"constant", {{"value"}}},
      {"convolution", convolution},
      {"cross-replica-sum", {kGroups}},
      {"custom_call", {{"call_target_name"}, Flag("has_side_effect"), {"backend_config", kSame, kEmptyConfig},
                       {"api_version", kSame, kOriginalApi}, {"called_computations", kSymbols, kEmptyArray},
                       List("operand_layouts"), List("result_layouts"), List("output_operand_aliases"),
                       List("result_tilings")},
       kOldest, {{{1, 18}, {"result_tilings"}}}},
      {"dot", {kPrecisions}},
      {"dot_general", {{"dot_dimension_numbers", kDotDimensions}, kPrecisions, algorithm, scaling, sparsity},
       kOldest, {{{1, 6}, {algorithm_fields.begin(), algorithm_fields.end()}},
                 {{1, 26}, {scaling.name, sparsity.name}}}},
      {"dynamic_broadcast_in_dim", {Dims("broadcast_dimensions"), Dims("known_expanding_dimensions", kEmptyTensor),
                                    Dims("known_nonexpanding_dimensions", kEmptyTensor)}},
      {"dynamic_conv", dynamic_conv, kOldest, {{{0, 20}}}, kPadding},
      {"dynamic_gather", {kGatherNumbers, Flag("indices_are_sorted")}, kOldest, {{{1, 1}, gather_batching}}},
      {"dynamic_iota", {{"iota_dimension"}}},
      {"dynamic_slice", {Dims("slice_sizes")}},
      {"einsum", {{"einsum_config"}}},
      {"exp2", {kAccuracy}, {1, 23}},
      {"exponential", {kAccuracy}, kOldest, {{{1, 9}, {kAccuracy.name}}}},
      {"fft", {{"fft_type"}, Dims("fft_length")}},
      {"fma", {}, {1, 24}},
      {"func", {{"sym_name"}, {"function_type"}, {"sym_visibility", kSame, kEmptyString}, List("arg_attrs"),
                List("res_attrs")}},
      {"gather", {kGatherNumbers, Dims("slice_sizes"), Flag("indices_are_sorted")},
       kOldest, {{{1, 1}, gather_batching}}},
      {"get_dimension_size", {{"dimension"}}},
      {"get_tuple_element", {{"index"}}},
      {"infeed", {{"infeed_config", kSame, kEmptyString}, List("layout")}},
      {"iota", {{"iota_dimension"}}},
      {"log2", {kAccuracy}, {1, 23}},
      {"map", {Dims("dimensions")}},
      {"outfeed", {{"outfeed_config", kSame, kEmptyString}}},
      {"pad", {Dims("edge_padding_low"), Dims("edge_padding_high"), Dims("interior_padding")}},
      {"recv", transfer, kOldest, {{{1, 12}, {"source_target_pairs"}}}},
      {"reduce", {Dims("dimensions")}},
      {"reduce_precision", {{"exponent_bits"}, {"mantissa_bits"}}},
      {"reduce_scatter", {{"scatter_dimension"}, kGroups, kChannelIfAny, kGlobalIds}},
      {"reduce_window", {Dims("window_dimensions"), kStrides, Dims("base_dilations", kOnes),
                         Dims("window_dilations", kOnes), kPadding}},
      {"reverse", {Dims("dimensions")}},
      {"rng", {{"rng_distribution"}}},
      {"rng_bit_generator", {{"rng_algorithm"}}},
      {"scatter", {{"scatter_dimension_numbers", kScatterDimensions}, Flag("indices_are_sorted"),
                   Flag("unique_indices")},
       kOldest, {{{1, 1}, {"input_batching_dims", "scatter_indices_batching_dims"}}}},
      {"select_and_scatter", {Dims("window_dimensions", kEmptyTensor), kStrides, kPadding}},
      {"send", transfer, kOldest, {{{1, 12}, {"source_target_pairs"}}}},
      {"set_dimension_size", {{"dimension"}}},
      {"slice", {Dims("start_indices"), Dims("limit_indices"), Dims("strides")}},
      {"sort", {{"dimension", kSame, kMinusOne}, Flag("is_stable")}},
      {"tan", {kAccuracy}, {1, 4}, {{{1, 10}, {kAccuracy.name}}}},
      {"torch_index_select", {{"dim"}, {"batch_dims"}}},
      {"transpose", {Dims("permutation")}},
      {"triangular_solve", {{"left_side"}, {"lower"}, {"unit_diagonal"}, {"transpose_a"}}},
      {"unary_einsum", {{"einsum_config"}}},
  };
  // clang-format on
  for (const char* name : {"cbrt", "cosine", "exponential_minus_one", "log", "log_plus_one", "logistic", "rsqrt",
                           "sine", "sqrt", "tanh"}) {
    schemas.push_back({name, {kAccuracy}, kOldest, {{{1, 10}, {kAccuracy.name}}}});
  }
  for (const llvm::StringRef name : llvm::split(kPlainOps.rtrim(), ' ')) schemas.push_back({name});
  return schemas;
}

}  // namespace

std::string OpSchema::SourceName() const {
  return (name == "func" || name == "call" ? "func." : "stablehlo.") + name.str();
}

std::string OpSchema::NameIn(int revision) const { return llvm::formatv("{0}_v{1}", name, revision); }

llvm::SmallVector<llvm::StringRef> OpSchema::FieldsIn(int revision) const {
  llvm::SmallVector<llvm::StringRef> fields;
  for (const Property& property : properties) fields.append(FieldsOf(property));
  for (const Revision& next : llvm::drop_begin(later, revision - 1))
    llvm::erase_if(fields, [&](llvm::StringRef field) { return llvm::is_contained(next.added, field); });
  if (revision == 1 && dropped) fields.push_back(dropped->name);
  llvm::sort(fields);
  return fields;
}

llvm::ArrayRef<OpSchema> AllSchemas() {
  static const std::vector<OpSchema> schemas = MakeSchemas();
  return schemas;
}

const OpSchema* FindSchema(llvm::StringRef source_name) {
  static const llvm::StringMap<const OpSchema*> by_name = [] {
    llvm::StringMap<const OpSchema*> map;
    for (const OpSchema& schema : AllSchemas()) map[schema.SourceName()] = &schema;
    map["func.return"] = map["stablehlo.return"];
    return map;
  }();
  return by_name.lookup(source_name);
}

}  // namespace ferry::vhlo
