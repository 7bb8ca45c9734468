#include "tools/cli/model_flags.h"

#include <absl/strings/str_split.h>

#include "runtime/io/tensor_file.h"
#include "runtime/os/status.h"

namespace ferry::cli {
namespace {

using Parts = std::pair<std::string, std::string>;

absl::Status ParseSize(const std::string& text, proto::CompileOptions& options) {
  const size_t equals = text.rfind('=');
  const Parts range = absl::StrSplit(text.substr(equals + 1), absl::MaxSplits("..", 1));
  int64_t min = 0, max = 0;
  if (equals == 0 || equals == std::string::npos || !absl::SimpleAtoi(range.first, &min) ||
      !absl::SimpleAtoi(range.second, &max) || min < 0 || max < std::max<int64_t>(min, 1) || max > INT32_MAX) {
    return InvalidArgument("expected a name and bounds, as in length=1..512, not ", text);
  }
  proto::Size& size = *options.add_sizes();
  size.set_name(text.substr(0, equals));
  size.set_min(min);
  size.set_max(max);
  return absl::OkStatus();
}

absl::Status ParseDimensions(const std::string& text, proto::CompileOptions& options) {
  const Parts parts = absl::StrSplit(text, absl::MaxSplits('=', 1));
  int32_t number = 0;
  if (!absl::SimpleAtoi(parts.first, &number) || number < 0 || parts.second.empty())
    return InvalidArgument("expected an input's number and sizes, as in 0=batch,128, not ", text);
  proto::Dimensions& dimensions = (*options.mutable_dimensions())[number];
  dimensions.Clear();
  for (const absl::string_view size : absl::StrSplit(parts.second, ',')) dimensions.add_sizes(std::string(size));
  return absl::OkStatus();
}

absl::Status ParseQuantization(const std::string& text, proto::CompileOptions& options) {
  if (text != "int8" && text != "int4") return InvalidArgument("'", text, "' is not int8 or int4");
  options.mutable_quantization()->set_weight_bits(text.back() - '0');
  return absl::OkStatus();
}

auto AppendTo(std::vector<std::string>& list) {
  return [&list](const std::string& text) { return StoreIn(list.emplace_back())(text); };
}

auto Do(std::function<void(const std::string&)> action) {
  return [action = std::move(action)](const std::string& text) {
    action(text);
    return absl::OkStatus();
  };
}

}  // namespace

void ModelFlags::AddTo(std::vector<Option>& list, proto::CompileOptions& options) {
  constexpr bool kRepeatable = true;
  const auto with_options = [&options](auto parse) {
    return [&options, parse](const std::string& text) { return parse(text, options); };
  };
  list.insert(list.end(),
              {{"--weights", "FILE",
                "Bind the arrays of a .safetensors or .npz file to the inputs of their names; may be repeated",
                AppendTo(weights), kRepeatable},
               {"--weights-at-load", "", "Leave those weights out of a .ferry file, for the host to bind",
                Do([&options](const std::string&) { options.set_weights_at_load(true); })},
               {"--size", "NAME=1..512", "The bounds of a dynamic size, which then stays dynamic; may be repeated",
                with_options(ParseSize), kRepeatable},
               {"--dims", "N=batch,128", "Name the dynamic sizes of input N, if the program does not; may be repeated",
                with_options(ParseDimensions), kRepeatable},
               {"--input-name", "NAME", "Name the next input; may be repeated",
                Do([&options](const std::string& name) { options.add_parameter_names(name); }), kRepeatable},
               {"--result-name", "NAME", "Name the next result; may be repeated",
                Do([&options](const std::string& name) { options.add_result_names(name); }), kRepeatable},
               {"--quantize", "int8|int4", "Keep the weights of matrix products in blocks of integers with scales",
                with_options(ParseQuantization)},
               {"--quantize-activations", "", "Also round what they are multiplied with to 8 bits, in each run",
                Do([&options](const std::string&) { options.mutable_quantization()->set_activations(true); })},
               {"--sample", "FILE", "Inputs on which to report how far quantizing moves the results; may be repeated",
                AppendTo(samples), kRepeatable}});
}

absl::Status ModelFlags::Check(const proto::CompileOptions& options) const {
  if (options.quantization().weight_bits() == 0 && (options.quantization().activations() || !samples.empty()))
    return InvalidArgument("--quantize-activations and --sample need --quantize");
  if (options.weights_at_load() && weights.empty()) return InvalidArgument("--weights-at-load needs --weights");
  if (options.weights_at_load() && (options.for_library() || options.carry_prepared()))
    return InvalidArgument("--weights-at-load is for a .ferry file, without --carry-prepared");
  return absl::OkStatus();
}

absl::StatusOr<std::vector<StoredArray>> ModelFlags::ReadAllWeights() const {
  std::vector<StoredArray> all;
  for (const std::string& path : weights) {
    FERRY_ASSIGN_OR_RETURN(std::vector<StoredArray> arrays, ReadWeights(path));
    std::ranges::move(arrays, std::back_inserter(all));
  }
  return all;
}

}  // namespace ferry::cli
