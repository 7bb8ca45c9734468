#include "runtime/io/gradient_check.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "runtime/io/print.h"

namespace ferry {
namespace {

// In units of the input's size. The others are tried only if the first disagrees: the small one steps over fewer kinks,
// and the large one rises above more rounding.
constexpr double kSteps[] = {1e-5, 1e-7, 1e-3};
// An element is not held to more digits than this part of its gradient's largest has.
constexpr double kSmallestPart = 1e-3;
// Of the value, relative to itself.
constexpr double kRounding = 1e-14;

struct WorstElement {
  size_t input = 0;
  int64_t position = 0;  // Row-major, counting each part of a complex element
  double gradient = 0, difference = 0, error = 0;
};

bool IsComplex(const Tensor& tensor) { return Info(tensor.shape().type()).kind == ElementKind::kComplex; }

// The one of the greatest size is always among them.
std::set<int64_t> Sample(std::span<const double> gradient, int count) {
  std::set<int64_t> positions;
  if (gradient.empty()) return positions;
  positions.insert(
      std::ranges::max_element(gradient, {}, [](double x) { return std::isnan(x) ? INFINITY : std::abs(x); }) -
      gradient.begin());
  std::mt19937_64 random(gradient.size());
  const bool takes_all = std::ssize(gradient) <= count;
  for (int64_t i = 0; std::ssize(positions) < std::min<int64_t>(count, std::ssize(gradient)); ++i)
    positions.insert(takes_all ? i : static_cast<int64_t>(random() % gradient.size()));
  return positions;
}

double TypicalSize(const Tensor& input, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += std::isfinite(NumberAt(input, i)) ? std::abs(NumberAt(input, i)) : 0;
  return sum > 0 ? sum / static_cast<double>(count) : 1;
}

std::string Describe(const WorstElement& worst, const CheckedInput& input) {
  const bool is_complex = IsComplex(input.tensor);
  std::vector<int64_t> index(input.tensor.shape().rank());
  int64_t rest = worst.position / (1 + is_complex);
  for (size_t dim = index.size(); dim-- > 0; rest /= input.tensor.shape().dims()[dim])
    index[dim] = rest % input.tensor.shape().dims()[dim];
  return absl::StrFormat("%s[%s]%s: the gradient is %.10g, and central differences give %.10g (error %.2g)", input.name,
                         absl::StrJoin(index, ","),
                         !is_complex          ? ""
                         : worst.position % 2 ? ".imag"
                                              : ".real",
                         worst.gradient, worst.difference, worst.error);
}

}  // namespace

absl::StatusOr<std::string> CheckGradient(const ValueAndGradients& function, std::span<const CheckedInput> inputs,
                                          const GradientCheckOptions& options) {
  std::vector<Tensor> offsets;
  for (const CheckedInput& input : inputs) {
    FERRY_ASSIGN_OR_RETURN(
        const Shape shape,
        Shape::Create(IsComplex(input.tensor) ? ElementType::kC128 : ElementType::kF64, input.tensor.shape().dims()));
    FERRY_ASSIGN_OR_RETURN(offsets.emplace_back(), Tensor::Allocate(shape));
    std::ranges::fill(offsets.back().elements<double>(), 0);
  }
  FERRY_ASSIGN_OR_RETURN(const std::vector<Tensor> exact, function(offsets));
  const double value = NumberAt(exact[0], 0);
  if (!std::isfinite(value))
    return InvalidArgument("the value is ", value, " at these inputs, so it has no differences");

  WorstElement worst;
  int64_t checked = 0;
  for (size_t input = 0; input < inputs.size(); ++input) {
    const std::span<const double> gradient = exact[1 + input].elements<double>();
    const double typical = TypicalSize(inputs[input].tensor, std::ssize(gradient));
    double largest = 0;
    for (double element : gradient) largest = std::isfinite(element) ? std::max(largest, std::abs(element)) : largest;
    for (int64_t position : Sample(gradient, options.elements)) {
      WorstElement best{
          .input = input, .position = position, .gradient = gradient[position], .difference = NAN, .error = INFINITY};
      for (double step : kSteps) {
        const double element = std::abs(NumberAt(inputs[input].tensor, position));
        step *= std::isfinite(element) ? std::max(typical, element) : typical;
        double rise = 0;
        for (double side : {1, -1}) {
          offsets[input].elements<double>()[position] = side * step;
          FERRY_ASSIGN_OR_RETURN(const std::vector<Tensor> moved, function(offsets));
          rise += side * NumberAt(moved[0], 0);
        }
        // As in JAX, a complex gradient is the conjugate of the steepest ascent.
        const double difference = rise / (2 * step) * (IsComplex(inputs[input].tensor) && position % 2 ? -1 : 1);
        const double gap = std::max(std::abs(difference - best.gradient) - kRounding * std::abs(value) / step, 0.0);
        const double error =
            gap == 0 ? 0 : gap / std::max({std::abs(difference), std::abs(best.gradient), kSmallestPart * largest});
        if (error < best.error || std::isnan(best.difference)) best.difference = difference;
        best.error = std::min(best.error, error);
        if (best.error <= options.tolerance) break;
      }
      offsets[input].elements<double>()[position] = 0;
      if (checked++ == 0 || best.error > worst.error) worst = best;
    }
  }
  if (checked == 0) return InvalidArgument("the inputs have no elements to check");
  std::string outcome = absl::StrCat("of ", checked, " elements, the worst is ", Describe(worst, inputs[worst.input]));
  if (worst.error > options.tolerance) return absl::FailedPreconditionError("the gradient is off: " + outcome);
  return outcome;
}

}  // namespace ferry
