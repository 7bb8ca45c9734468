#include "tools/cli/machine_limits.h"

#include <algorithm>
#include <chrono>

#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include "compiler/compiler.h"

namespace ferry::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kMeasuringTime(150);
constexpr int64_t kCachedElements = 1 << 18, kUncachedElements = 1 << 25;
// Enough independent chains to hide the latency of a multiply-add, and few enough for 16 registers.
constexpr int kChains = 12, kChainLength = 20;

// Leaves its result in %y.
std::string MultiplyAdds() {
  std::string text = "%sum0 = stablehlo.constant dense<0.0> : $T\n";
  for (int chain = 0; chain < kChains; ++chain) {
    absl::StrAppendFormat(&text, "%%v%d_0 = stablehlo.constant dense<%d.0> : $T\n", chain, chain + 2);
    for (int step = 0; step < kChainLength; ++step) {
      absl::StrAppendFormat(&text,
                            "%%p%1$d_%2$d = stablehlo.multiply %%v%1$d_%2$d, %%x : $T\n"
                            "%%v%1$d_%3$d = stablehlo.add %%p%1$d_%2$d, %%x : $T\n",
                            chain, step, step + 1);
    }
    absl::StrAppendFormat(&text, "%%sum%d = stablehlo.add %%sum%d, %%v%d_%d : $T\n", chain + 1, chain, chain,
                          kChainLength);
  }
  return text + absl::StrFormat("%%y = stablehlo.negate %%sum%d : $T\n", kChains);
}

// The cost of a function from %x to %y, over its shortest time.
absl::StatusOr<Cost> BestRate(Device& device, const std::string& body, int64_t elements) {
  const std::string program = absl::StrReplaceAll("func.func @main(%x: $T) -> $T {\n" + body + "return %y : $T\n}",
                                                  {{"$T", absl::StrCat("tensor<", elements, "xf32>")}});
  FERRY_ASSIGN_OR_RETURN(const auto compiled, Compile(program, "the test of the machine", {}));
  FERRY_ASSIGN_OR_RETURN(const auto executable, device.Load(compiled));
  FERRY_ASSIGN_OR_RETURN(const Tensor input, device.Allocate(executable->signature().parameters[0].shape));
  std::ranges::fill(input.elements<float>(), 0.5F);
  Clock::duration shortest = Clock::duration::max();
  const Clock::time_point end = Clock::now() + kMeasuringTime;
  // The first run takes the page faults.
  for (int runs = 0; runs < 3 || Clock::now() < end; ++runs) {
    const Clock::time_point start = Clock::now();
    FERRY_RETURN_IF_ERROR(executable->Run({&input, 1}).status());
    shortest = std::min(shortest, Clock::now() - start);
  }
  const double seconds = std::chrono::duration<double>(shortest).count();
  return Cost{compiled.cost().flops() / seconds, compiled.cost().bytes() / seconds};
}

}  // namespace

absl::StatusOr<MachineLimits> MeasureLimits(Device& device) {
  FERRY_ASSIGN_OR_RETURN(const Cost arithmetic, BestRate(device, MultiplyAdds(), kCachedElements));
  FERRY_ASSIGN_OR_RETURN(const Cost traffic, BestRate(device, "%y = stablehlo.negate %x : $T\n", kUncachedElements));
  return MachineLimits{arithmetic.flops, traffic.bytes};
}

}  // namespace ferry::cli
