// What a call of a generated library costs, beside next to no work.

#include <benchmark/benchmark.h>

#include "tiny.h"

namespace {

void Call(benchmark::State& state, const ferry_run_options* options) {
  float x[TINY_INPUT_X_ELEMENTS] = {1, 2, 3, 4}, y[TINY_INPUT_Y_ELEMENTS] = {5, 6, 7, 8}, sum[TINY_OUTPUT_0_ELEMENTS];
  const void* inputs[] = {x, y};
  void* outputs[] = {sum};
  while (state.KeepRunning()) {
    if (const int code = tiny_run(inputs, outputs, options)) state.SkipWithError(tiny_error(code));
  }
}

constexpr ferry_run_options kOneThread = {.threads = 1};
BENCHMARK_CAPTURE(Call, no_options, nullptr);
BENCHMARK_CAPTURE(Call, one_thread, &kOneThread);

}  // namespace

BENCHMARK_MAIN();
