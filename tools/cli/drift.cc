#include "tools/cli/drift.h"

#include <cmath>

#include <absl/strings/str_format.h>

#include "compiler/stored_program.h"
#include "runtime/executable/executable_file.h"
#include "runtime/io/print.h"
#include "runtime/os/status.h"
#include "runtime/platforms.h"
#include "tools/cli/inputs.h"

namespace ferry::cli {
namespace {

std::string Compare(const Tensor& exact, const Tensor& moved) {
  if (exact.shape() != moved.shape()) return "has become " + moved.shape().ToString();
  const ElementInfo& element = Info(exact.shape().type());
  const int64_t count = exact.shape().byte_size() / element.part_bytes();
  double squares = 0, error_squares = 0, most = 0;
  int64_t changed = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double want = NumberAt(exact, i), got = NumberAt(moved, i);
    if (std::isfinite(want)) squares += want * want;
    if (got == want || (std::isnan(got) && std::isnan(want))) continue;
    ++changed;
    error_squares += (got - want) * (got - want);
    most = std::max(most, std::abs(got - want));
  }
  if (changed == 0) return "is unchanged";
  if (element.kind != ElementKind::kFloat && element.kind != ElementKind::kComplex)
    return absl::StrCat("differs in ", changed, " of ", count, " elements");
  return absl::StrFormat("moved by %.2g%% of its norm, and by at most %.3g in an element",
                         100 * std::sqrt(error_squares / squares), most);
}

}  // namespace

absl::StatusOr<std::string> DescribeDrift(const std::string& program, const std::string& name,
                                          proto::CompileOptions options, const ShapeSource& shapes,
                                          const ModelFlags& model) {
  options = LastingOptions(options);
  options.clear_for_library();
  options.clear_weights_at_load();
  FERRY_ASSIGN_OR_RETURN(const std::vector<Input> inputs, ReadInputs(model.samples));
  FERRY_ASSIGN_OR_RETURN(const auto device, OpenDevice({}, {}));
  Signature signature;
  const auto run = [&]() -> absl::StatusOr<std::vector<Tensor>> {
    FERRY_ASSIGN_OR_RETURN(std::vector<StoredArray> weights, model.ReadAllWeights());
    FERRY_ASSIGN_OR_RETURN(proto::Executable compiled,
                           Compile(program, name, options, shapes, nullptr, {std::move(weights)}));
    FERRY_ASSIGN_OR_RETURN(const auto loaded, ExecutableFile::FromExecutable(std::move(compiled)).LoadOn(*device));
    signature = loaded->signature();
    FERRY_ASSIGN_OR_RETURN(const std::vector<Tensor> arguments, BindInputs(signature, inputs));
    return loaded->Run(arguments, {.seed = 0});
  };
  FERRY_ASSIGN_OR_RETURN(const std::vector<Tensor> moved, run());
  options.mutable_quantization()->set_weight_bits(0);
  FERRY_ASSIGN_OR_RETURN(const std::vector<Tensor> exact, run());
  std::string text;
  for (size_t i = 0; i < exact.size(); ++i) {
    const std::string& own = signature.results[i].name;
    absl::StrAppend(&text, own.empty() ? absl::StrCat("result ", i) : own, " ", Compare(exact[i], moved[i]), "\n");
  }
  return text;
}

}  // namespace ferry::cli
