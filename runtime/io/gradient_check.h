// Compares a gradient with central differences.

#ifndef FERRY_RUNTIME_IO_GRADIENT_CHECK_H_
#define FERRY_RUNTIME_IO_GRADIENT_CHECK_H_

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "runtime/core/tensor.h"

namespace ferry {

struct GradientCheckOptions {
  double tolerance = 1e-5;
  int elements = 100;  // Of each input; a larger one is sampled
};

struct CheckedInput {
  std::string name;
  Tensor tensor;  // On the host
};

// Given an f64 or c128 offset for each input, gives a value and then a gradient for each, in those types on the host.
using ValueAndGradients = std::function<absl::StatusOr<std::vector<Tensor>>(std::span<const Tensor> offsets)>;

// Gives "of 12 elements, the worst is x[2,3]: the gradient is 1.5, and central differences give 1.25 (error 0.17)". If
// that is past the tolerance, fails with kFailedPrecondition and those words.
absl::StatusOr<std::string> CheckGradient(const ValueAndGradients& function, std::span<const CheckedInput> inputs,
                                          const GradientCheckOptions& options);

}  // namespace ferry

#endif  // FERRY_RUNTIME_IO_GRADIENT_CHECK_H_
