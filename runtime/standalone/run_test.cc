// Runs entries that are written in C++, so that the sanitizers see all of a run.

#include "runtime/standalone/run.h"

#include <algorithm>
#include <cfenv>
#include <numeric>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

namespace ferry::standalone {
namespace {

constexpr int kCount = 1000;
constexpr size_t kBytes = kCount * sizeof(float);

// Adds a little less than half of the last place, by way of the arena and each thread's scratch.
int32_t AddLittle(abi::Context* context) {
  void* const arguments[] = {context->parameters[0], context->arena};
  const abi::Task task = [](void* const* arguments, int64_t begin, int64_t end, char* scratch) {
    EXPECT_EQ(reinterpret_cast<uintptr_t>(scratch) % abi::kAlignment, 0u);
    volatile float* little = reinterpret_cast<float*>(scratch + 124);
    *little = 1e-9f;
    for (int64_t i = begin; i < end; ++i)
      static_cast<float*>(arguments[1])[i] = static_cast<float*>(arguments[0])[i] + *little;
  };
  context->parallel_for(context, task, arguments, kCount);
  std::copy_n(context->arena, kBytes, static_cast<char*>(context->results[0]));
  return 0;
}

constexpr Array kArrays[] = {{kBytes, 4, -1}, {0, 8, -1}, {kBytes, 4, -1}};
constexpr Level kAnyCpu = {AddLittle};
constexpr Model kAdder = {.levels = &kAnyCpu,
                          .level_count = 1,
                          .scratch = {4096, 128},
                          .arrays = kArrays,
                          .input_count = 2,
                          .output_count = 1};

int RunAdder(const ferry_run_options& options) {
  std::vector<float> input(kCount), output(kCount);
  std::iota(input.begin(), input.end(), 1);
  const void* inputs[] = {input.data(), nullptr};
  void* outputs[] = {output.data()};
  const int code = Run(kAdder, inputs, outputs, options);
  if (code == FERRY_RUN_OK) EXPECT_EQ(output, input);
  return code;
}

TEST(Standalone, ServesConcurrentCallersWithItsOwnThreadsAndMemory) {
  std::vector<std::jthread> callers;
  for (const int threads : {0, 1, 3, 3, 4}) {
    callers.emplace_back([threads] {
      for (int i = 0; i < 100; ++i) EXPECT_EQ(RunAdder({.threads = threads}), FERRY_RUN_OK);
    });
  }
}

TEST(Standalone, StaysInsideScratchOfAnyAlignment) {
  for (const int threads : {1, 3}) {
    const size_t bytes = kAdder.scratch.BytesFor(threads);
    for (size_t offset = 0; offset < 128; offset += 15) {
      std::vector<char> memory(offset + bytes);
      EXPECT_EQ(RunAdder({&memory[offset], bytes, threads}), FERRY_RUN_OK);
      EXPECT_EQ(RunAdder({&memory[offset], bytes}), FERRY_RUN_OK);
      EXPECT_EQ(RunAdder({&memory[offset], bytes - 1, threads}), FERRY_RUN_SCRATCH_TOO_SMALL);
    }
  }
}

TEST(Standalone, StartsALargeArenaFarFromTheOutputsPlaceInAPage) {
  constexpr size_t kPage = Scratch::kPageBytes;
  Model model = kAdder;
  model.scratch = {8 * kPage, 0};
  Level level = {};
  model.levels = &level;
  level.entry = [](abi::Context* context) {
    const auto arena = reinterpret_cast<uintptr_t>(context->arena);
    EXPECT_EQ(arena % abi::kAlignment, 0u);
    EXPECT_NEAR((reinterpret_cast<uintptr_t>(context->results[0]) - arena) % kPage, kPage / 2.0, kPage / 8.0);
    std::fill_n(context->arena, 8 * kPage, 1);
    return 0;
  };
  std::vector<float> input(kCount), output(kCount + kPage);
  const void* inputs[] = {input.data(), nullptr};
  for (size_t offset = 0; offset < kPage; offset += 37) {
    std::vector<char> memory(model.scratch.BytesFor(1) + 1);
    void* outputs[] = {&output[offset]};
    EXPECT_EQ(standalone::Run(model, inputs, outputs, {memory.data(), memory.size() - 1}), FERRY_RUN_OK);
    EXPECT_EQ(memory.back(), 0);
    EXPECT_EQ(standalone::Run(model, inputs, outputs, {}), FERRY_RUN_OK);
  }
}

TEST(Standalone, RoundsToNearestOnLentThreadsAndRestoresTheCallersMode) {
  const ferry_run_parallel_for on_new_threads = [](void* calls, ferry_run_task task, void* job, int count) {
    *static_cast<int*>(calls) += count;
    std::vector<std::jthread> threads(count - 1);
    for (int index = 1; std::jthread& thread : threads) {
      thread = std::jthread([=, index = index++] {
        std::fesetround(FE_UPWARD);
        task(job, index);
      });
    }
    threads.clear();
    task(job, 0);
  };
  int calls = 0;
  std::fesetround(FE_UPWARD);
  EXPECT_EQ(RunAdder({.threads = 5, .parallel_for = on_new_threads, .pool = &calls}), FERRY_RUN_OK);
  EXPECT_EQ(RunAdder({.threads = 1}), FERRY_RUN_OK);
  const volatile float little = 1e-9f;
  EXPECT_GT(1 + little, 1);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(calls, 5);
}

TEST(Standalone, RefusesBadArraysAndOptions) {
  std::vector<float> memory(2 * kCount);
  float* const first = memory.data();
  const auto run = [](const Model& model, const void* input, void* output) {
    const void* inputs[] = {input, nullptr};
    return standalone::Run(model, inputs, &output, {});
  };
  EXPECT_EQ(standalone::Run(kAdder, nullptr, nullptr, {}), FERRY_RUN_NULL_POINTER);
  EXPECT_EQ(run(kAdder, nullptr, first), FERRY_RUN_NULL_POINTER);
  EXPECT_EQ(run(kAdder, first, nullptr), FERRY_RUN_NULL_POINTER);
  EXPECT_EQ(run(kAdder, reinterpret_cast<char*>(first) + 1, first + kCount), FERRY_RUN_MISALIGNED);
  EXPECT_EQ(run(kAdder, first, first), FERRY_RUN_OVERLAP);
  EXPECT_EQ(run(kAdder, first + kCount - 1, first), FERRY_RUN_OVERLAP);
  EXPECT_EQ(run(kAdder, first + kCount, first), FERRY_RUN_OK);

  Model model = kAdder;
  const Array aliased[] = {kArrays[0], kArrays[1], {kBytes, 4, 0}};
  model.arrays = aliased;
  EXPECT_EQ(run(model, first, first), FERRY_RUN_OK);
  EXPECT_EQ(run(model, first, first + 1), FERRY_RUN_OVERLAP);
  const Level levels[] = {{nullptr, ~uint64_t{0}}, kAnyCpu};
  model.levels = levels;
  model.level_count = 2;
  EXPECT_EQ(run(model, first, first), FERRY_RUN_OK);
  model.level_count = 1;
  EXPECT_EQ(run(model, first, first), FERRY_RUN_UNSUPPORTED_CPU);

  EXPECT_EQ(RunAdder({.threads = -1}), FERRY_RUN_BAD_OPTION);
  EXPECT_EQ(RunAdder({.threads = 1025}), FERRY_RUN_BAD_OPTION);
  EXPECT_EQ(RunAdder({.reserved = {nullptr, first}}), FERRY_RUN_BAD_OPTION);
  EXPECT_EQ(RunAdder({.scratch_bytes = 1 << 20}), FERRY_RUN_NULL_POINTER);
  EXPECT_EQ(RunAdder({.channel_count = 1}), FERRY_RUN_NULL_POINTER);
}

// Sends back twice what it receives, for ever.
int32_t Double(abi::Context* context) {
  int32_t value = 0;
  void* const buffers[] = {&value};
  while (*context->stop == 0) {
    if (const int32_t code = context->transfer(context, 0, buffers)) return code;
    value *= 2;
    if (const int32_t code = context->transfer(context, 1, buffers)) return code;
  }
  return abi::kStopped;
}

TEST(Standalone, FindsChannelsByNameOrNumberAndDirection) {
  static constexpr size_t kSizes[] = {sizeof(int32_t)};
  const Transfer transfers[] = {{"x", "7", kSizes, 1, /*is_send=*/0}, {"x", "8", kSizes, 1, /*is_send=*/1}};
  const Level level = {Double};
  const Model model = {.levels = &level, .level_count = 1, .transfers = transfers, .transfer_count = 2};
  int32_t value = 1, cancel = 0;
  struct Host {
    int32_t &value, &cancel;
  } host = {value, cancel};
  const ferry_run_callback fill = [](void* host, const ferry_run_transfer* transfer) {
    EXPECT_STREQ(transfer->channel, "x");
    EXPECT_EQ(transfer->count * transfer->bytes[0], sizeof(int32_t));
    *static_cast<int32_t*>(transfer->values[0]) = static_cast<Host*>(host)->value;
    return static_cast<Host*>(host)->value > 100 ? -1 : 0;
  };
  const ferry_run_callback read = [](void* data, const ferry_run_transfer* transfer) {
    const Host& host = *static_cast<Host*>(data);
    host.value = *static_cast<int32_t*>(transfer->values[0]);
    host.cancel = host.value == 16;
    return 0;
  };
  const auto run = [&](std::vector<ferry_run_channel> channels) {
    return standalone::Run(model, nullptr, nullptr,
                           {.channels = channels.data(), .channel_count = channels.size(), .cancel = &cancel});
  };
  EXPECT_EQ(run({{"x", nullptr, fill, &host}, {"7", read, nullptr, &host}}), FERRY_RUN_MISSING_CHANNEL);
  EXPECT_EQ(value, 1);
  EXPECT_EQ(run({{}, {"other", fill, fill}, {"x", read, fill, &host}}), FERRY_RUN_CANCELLED);
  EXPECT_EQ(value, 16);
  cancel = 0;
  EXPECT_EQ(run({{"7", nullptr, fill, &host}, {"8", read, nullptr, &host}}), FERRY_RUN_CHANNEL_FAILED);
  EXPECT_EQ(value, 128);
}

TEST(Standalone, EachCodeHasItsOwnSentence) {
  std::set<std::string> sentences;
  for (int code = -1; code <= FERRY_RUN_CANCELLED; ++code) EXPECT_TRUE(sentences.insert(DescribeError(code)).second);
}

}  // namespace
}  // namespace ferry::standalone
