#include "runtime/executable/sizes.h"

#include <algorithm>

#include "runtime/executable/device.h"
#include "runtime/os/status.h"

namespace ferry {

class SizedExecutable final : public LoadedExecutable {
 public:
  explicit SizedExecutable(std::shared_ptr<LoadedExecutable> padded)
      : LoadedExecutable(padded->device(), padded->signature().ForHosts()), padded_(std::move(padded)) {}

 private:
  absl::Status Execute(std::span<const Tensor> arguments, std::span<const Tensor> results,
                       Execution& execution) const override {
    std::vector<int64_t>& sizes = execution.sizes();
    FERRY_ASSIGN_OR_RETURN(sizes, SizesOf(arguments));
    const size_t given = sizes.size(), count = signature().parameters.size();
    sizes.resize(signature().sizes.size() + 1);

    std::vector<Tensor> inputs(arguments.begin(), arguments.end()), outputs(results.begin(), results.end());
    for (size_t i = 0; i < count; ++i) {
      const TensorSpec& spec = signature().parameters[i];
      if (arguments[i].shape() == spec.shape) continue;
      FERRY_ASSIGN_OR_RETURN(inputs[i], device().Allocate(spec.shape));
      Copy(Padding::kAdd, spec, sizes, arguments[i], inputs[i]);
    }
    inputs.insert(inputs.begin() + count, Lend(std::span(sizes).first(given)));
    outputs.push_back(Lend(std::span(sizes).subspan(given)));
    FERRY_RETURN_IF_ERROR(padded_->Execute(inputs, outputs, execution));

    if (const size_t failed = sizes.back(); failed < signature().checks.size())
      return InvalidArgument(signature().checks[failed], DescribeGiven(sizes));
    for (size_t i = 0; i < results.size(); ++i) {
      if (!signature().results[i].dims.empty())
        Copy(Padding::kRemove, signature().results[i], sizes, results[i], results[i]);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<int64_t>> SizesOf(std::span<const Tensor> arguments) const {
    std::vector<int64_t> sizes(signature().given_sizes, -1);
    for (size_t i = 0; i < signature().parameters.size(); ++i) {
      for (size_t number = 0; const PaddedDim& dim : signature().parameters[i].dims) {
        const int64_t extent = arguments[i].shape().dims()[number++];
        if (dim.size < 0) continue;
        const Size& size = signature().sizes[dim.size];
        const int64_t earlier = std::exchange(sizes[dim.size], extent);
        if (extent >= size.min && extent <= size.max && (earlier < 0 || earlier == extent)) continue;
        return InvalidArgument("argument ", i, " of @", signature().entry, " is ", arguments[i].shape().ToString(),
                               ", so ", size.name, " is ", extent, ", but it ",
                               earlier < 0 ? absl::StrCat("must be from ", size.min, " to ", size.max)
                                           : absl::StrCat("was ", earlier, " before"));
      }
    }
    return sizes;
  }

  std::string DescribeGiven(const std::vector<int64_t>& sizes) const {
    std::string text;
    for (size_t i = 0; i < signature().given_sizes; ++i)
      absl::StrAppend(&text, i == 0 ? "; here " : ", ", signature().sizes[i].name, " is ", sizes[i]);
    return text;
  }

  Tensor Lend(std::span<int64_t> values) const {
    return {Shape(ElementType::kI64, {std::ssize(values)}), Buffer(values.data(), values.size_bytes()), &device()};
  }

  static void Copy(Padding padding, const TensorSpec& spec, const std::vector<int64_t>& sizes, const Tensor& from,
                   const Tensor& to) {
    CopyCorner(padding, spec.dims, sizes.data(), Info(spec.shape.type()).bytes(), from.buffer().data(),
               to.buffer().data());
  }

  const std::shared_ptr<LoadedExecutable> padded_;
};

std::shared_ptr<LoadedExecutable> AcceptAnySize(std::shared_ptr<LoadedExecutable> padded) {
  return std::make_shared<SizedExecutable>(std::move(padded));
}

}  // namespace ferry
