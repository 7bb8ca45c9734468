#include "tools/cli/machine_limits.h"

#include <algorithm>
#include <chrono>

#include <absl/functional/function_ref.h>
#include <absl/strings/str_format.h>

#include "compiler/compiler.h"
#include "runtime/library/plan.h"
#include "runtime/os/thread_pool.h"

namespace ferry::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kMeasuringTime(150);
constexpr int64_t kUncachedElements = 1 << 25, kStepsOfAThread = 1 << 19;
// Enough independent chains to hide the latency of a multiply-add, and few enough for 16 registers.
constexpr int kChains = 12;

absl::StatusOr<double> ShortestSeconds(absl::FunctionRef<absl::Status()> run) {
  Clock::duration shortest = Clock::duration::max();
  const Clock::time_point end = Clock::now() + kMeasuringTime;
  // The first run takes the page faults.
  for (int runs = 0; runs < 3 || Clock::now() < end; ++runs) {
    const Clock::time_point start = Clock::now();
    FERRY_RETURN_IF_ERROR(run());
    shortest = std::min(shortest, Clock::now() - start);
  }
  return std::chrono::duration<double>(shortest).count();
}

// Not a StableHLO program: the limit would then be only as high as the code that it is meant to judge.
template <int kLanes>
[[gnu::always_inline]] inline void MultiplyAdd(int64_t steps) {
#pragma clang fp contract(on)
  using Vector [[clang::ext_vector_type(kLanes)]] = float;
  volatile Vector opaque = 0.5F;
  const Vector factor = opaque;
  Vector chains[kChains];
#pragma unroll
  for (Vector& chain : chains) chain = opaque;
  for (int64_t step = 0; step < steps; ++step) {
#pragma unroll
    for (Vector& chain : chains) chain = chain * factor + factor;
  }
#pragma unroll
  for (const Vector& chain : chains) opaque = chain;
}

void OnBaseline(void* const*, int64_t begin, int64_t end, char*) { MultiplyAdd<4>(end - begin); }
#ifdef __x86_64__
[[gnu::target("fma")]] void OnAvx2(void* const*, int64_t begin, int64_t end, char*) { MultiplyAdd<8>(end - begin); }
[[gnu::target("avx512f"), clang::min_vector_width(512)]] void OnAvx512(void* const*, int64_t begin, int64_t end,
                                                                       char*) {
  MultiplyAdd<16>(end - begin);
}
#endif

struct MultiplyAdds {
  abi::Task task;
  int lanes;
};

MultiplyAdds WidestMultiplyAdds() {
#ifdef __x86_64__
  if (library::HostIsa() == library::Isa::avx512) return {OnAvx512, 16};
  if (library::HostIsa() == library::Isa::avx2) return {OnAvx2, 8};
#endif
  return {OnBaseline, 4};
}

absl::StatusOr<double> FlopsPerSecond(int threads) {
  const MultiplyAdds widest = WidestMultiplyAdds();
  const int64_t steps = kStepsOfAThread * threads;
  ThreadPool pool(threads);
  FERRY_ASSIGN_OR_RETURN(const double seconds, ShortestSeconds([&] {
                           pool.ParallelFor(widest.task, nullptr, steps, nullptr, 0);
                           return absl::OkStatus();
                         }));
  return 2.0 * widest.lanes * kChains * steps / seconds;
}

absl::StatusOr<double> BytesPerSecond(Device& device) {
  const std::string program =
      absl::StrFormat("func.func @main(%%x: %1$s) -> %1$s {\n%%y = stablehlo.negate %%x : %1$s\nreturn %%y : %1$s\n}",
                      absl::StrFormat("tensor<%dxf32>", kUncachedElements));
  FERRY_ASSIGN_OR_RETURN(const auto compiled, Compile(program, "the test of the machine", {}));
  FERRY_ASSIGN_OR_RETURN(const auto executable, device.Load(compiled));
  FERRY_ASSIGN_OR_RETURN(const Tensor input, device.Allocate(executable->signature().parameters[0].shape));
  std::ranges::fill(input.elements<float>(), 0.5F);
  FERRY_ASSIGN_OR_RETURN(const double seconds, ShortestSeconds([&] { return executable->Run({&input, 1}).status(); }));
  return compiled.cost().bytes() / seconds;
}

}  // namespace

absl::StatusOr<MachineLimits> MeasureLimits(Device& device) {
  FERRY_ASSIGN_OR_RETURN(const double flops, FlopsPerSecond(device.host_threads()));
  FERRY_ASSIGN_OR_RETURN(const double bytes, BytesPerSecond(device));
  return MachineLimits{flops, bytes};
}

}  // namespace ferry::cli
