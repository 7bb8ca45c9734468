#include "runtime/executable/weights.h"

#include <algorithm>

#include "runtime/executable/device.h"
#include "runtime/io/names.h"
#include "runtime/os/status.h"

namespace ferry {

class BoundExecutable final : public LoadedExecutable {
 public:
  BoundExecutable(Signature signature, std::shared_ptr<LoadedExecutable> unbound, std::map<size_t, Tensor> weights)
      : LoadedExecutable(unbound->device(), std::move(signature)),
        unbound_(std::move(unbound)),
        weights_(std::move(weights)) {}

 private:
  absl::Status Execute(std::span<const Tensor> arguments, std::span<const Tensor> results,
                       Execution& execution) const override {
    std::vector<Tensor> all(arguments.begin(), arguments.end());
    for (const auto& [number, weight] : weights_) all.insert(all.begin() + number, weight);
    return unbound_->Execute(all, results, execution);
  }

  const std::shared_ptr<LoadedExecutable> unbound_;
  const std::map<size_t, Tensor> weights_;
};

namespace {

absl::StatusOr<Tensor> CopyTo(Device& device, const Tensor& host) {
  if (device.CanRead(host)) return host;
  FERRY_ASSIGN_OR_RETURN(Tensor copy, device.Allocate(host.shape()));
  FERRY_RETURN_IF_ERROR(
      device.CreateStream()->Copy(CopyKind::kHostToDevice, host.buffer(), copy.buffer(), nullptr)->Await());
  return copy;
}

}  // namespace

absl::StatusOr<std::shared_ptr<LoadedExecutable>> BindWeights(std::shared_ptr<LoadedExecutable> executable,
                                                              std::vector<StoredArray> arrays) {
  Signature signature = executable->signature();
  std::vector<std::string> names(signature.parameters.size());
  std::ranges::transform(signature.parameters, names.begin(), &TensorSpec::name);
  FERRY_ASSIGN_OR_RETURN(const auto matched, ParameterNames(names).Match(std::move(arrays)));
  std::map<size_t, Tensor> weights;
  for (size_t i = 0; i < names.size(); ++i) {
    const TensorSpec& spec = signature.parameters[i];
    if (!spec.is_weight) continue;
    if (!matched.contains(i)) return InvalidArgument("the weights lack ", spec.name, ", ", spec.shape.ToString());
    FERRY_ASSIGN_OR_RETURN(const Tensor weight,
                           matched.at(i).As(spec.shape, "the weight " + spec.name, "the program takes"));
    FERRY_ASSIGN_OR_RETURN(weights[i], CopyTo(executable->device(), weight));
  }
  if (weights.empty()) return InvalidArgument("the program takes no weights; compile it with --weights-at-load");
  std::erase_if(signature.parameters, [](const TensorSpec& spec) { return spec.is_weight; });
  for (TensorSpec& result : signature.results) {
    if (result.aliased_parameter >= 0)
      result.aliased_parameter -= std::distance(weights.begin(), weights.lower_bound(result.aliased_parameter));
  }
  auto bound = std::make_shared<BoundExecutable>(std::move(signature), std::move(executable), std::move(weights));
  FERRY_RETURN_IF_ERROR(bound->BindCalls());
  return bound;
}

}  // namespace ferry
