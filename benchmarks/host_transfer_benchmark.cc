// What it costs to move values between a compiled program and its host, on the CPU device.

#include <chrono>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include <absl/strings/str_replace.h>
#include <benchmark/benchmark.h>

#include "compiler/compiler.h"
#include "device_context/general_device_context.h"
#include "device_context/rendezvous.h"
#include "runtime/platforms.h"

namespace ferry {
namespace {

// Runs $BODY `%count` times. It makes %next and the token %done from %state and %token.
constexpr char kLoop[] = R"(
func.func @main(%count: tensor<i64>, %start: $TYPE) -> $TYPE {
  %zero = stablehlo.constant dense<0> : tensor<i64>
  %one = stablehlo.constant dense<1> : tensor<i64>
  %first = stablehlo.create_token : !stablehlo.token
  %last:3 = stablehlo.while(%i = %zero, %state = %start, %token = %first) : tensor<i64>, $TYPE, !stablehlo.token
  cond {
    %more = stablehlo.compare LT, %i, %count : (tensor<i64>, tensor<i64>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    $BODY
    %j = stablehlo.add %i, %one : tensor<i64>
    stablehlo.return %j, %next, %done : tensor<i64>, $TYPE, !stablehlo.token
  }
  return %last#1 : $TYPE
})";

constexpr char kSendAndRecv[] = R"(
    %sent = "stablehlo.send"(%state, %token) {channel_handle = #stablehlo.channel_handle<handle = 1, type = 2>,
        is_host_transfer = true} : ($TYPE, !stablehlo.token) -> !stablehlo.token
    %next, %done = "stablehlo.recv"(%sent) {channel_handle = #stablehlo.channel_handle<handle = 2, type = 3>,
        is_host_transfer = true} : (!stablehlo.token) -> ($TYPE, !stablehlo.token))";

constexpr char kRecvAndCompute[] = R"(
    %batch, %done = "stablehlo.recv"(%token) {channel_handle = #stablehlo.channel_handle<handle = 2, type = 3>,
        is_host_transfer = true} : (!stablehlo.token) -> ($TYPE, !stablehlo.token)
    %steps = stablehlo.constant dense<100> : tensor<i64>
    %k, %next = stablehlo.while(%step = %zero, %x = %state) : tensor<i64>, $TYPE
    cond {
      %again = stablehlo.compare LT, %step, %steps : (tensor<i64>, tensor<i64>) -> tensor<i1>
      stablehlo.return %again : tensor<i1>
    } do {
      %sum = stablehlo.add %x, %batch : $TYPE
      %y = stablehlo.tanh %sum : $TYPE
      %following = stablehlo.add %step, %one : tensor<i64>
      stablehlo.return %following, %y : tensor<i64>, $TYPE
    })";

constexpr int64_t kToHost = 1, kFromHost = 2;
constexpr int64_t kRoundsPerRun = 20'000;
constexpr int64_t kLargeFloats = (64 << 20) / sizeof(float);

void Check(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << status << "\n";
  std::exit(1);
}

template <typename T>
T Check(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

template <typename Work>
double Seconds(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Device& OneThreadCpu() {
  static const std::unique_ptr<Device> device = Check(OpenDevice({}, {.threads = 1}));
  return *device;
}

Tensor Ones(int64_t size) {
  Tensor tensor = Check(Tensor::Allocate(Shape(ElementType::kF32, {size})));
  std::ranges::fill(tensor.elements<float>(), 1);
  return tensor;
}

// kLoop on `size` floats, compiled.
class Loop {
 public:
  Loop(const char* body, int64_t size) : start_(Ones(size)) {
    std::string text = absl::StrReplaceAll(kLoop, {{"$BODY", body}});
    text = absl::StrReplaceAll(text, {{"$TYPE", absl::StrCat("tensor<", size, "xf32>")}});
    executable_ = Check(OneThreadCpu().Load(Check(Compile(text, "loop", {}))));
  }

  void Run(int64_t count, Rendezvous& rendezvous) const {
    const Tensor arguments[] = {Tensor(Shape(ElementType::kI64, {}), Buffer(&count, sizeof(count))), start_};
    Check(executable_->Run(arguments, {.channels = &rendezvous}));
  }

 private:
  Tensor start_;
  std::shared_ptr<LoadedExecutable> executable_;
};

// One iteration is a send of 16 bytes and the recv of the answer.
void RoundTripThroughHandlers(benchmark::State& state) {
  const Loop loop(kSendAndRecv, 4);
  while (state.KeepRunningBatch(kRoundsPerRun)) {
    float held[4];
    Rendezvous rendezvous;
    rendezvous.OnSend(kToHost, [&](std::span<const Tensor> values) {
      std::ranges::copy(values[0].elements<float>(), held);
      return absl::OkStatus();
    });
    rendezvous.OnRecv(kFromHost, [&](std::span<const Tensor> values) {
      std::ranges::copy(held, values[0].elements<float>().begin());
      return absl::OkStatus();
    });
    loop.Run(kRoundsPerRun, rendezvous);
  }
}
BENCHMARK(RoundTripThroughHandlers)->UseRealTime();

// The same, but another thread answers, so nothing overlaps.
void RoundTripThroughQueues(benchmark::State& state) {
  const Loop loop(kSendAndRecv, 4);
  while (state.KeepRunningBatch(kRoundsPerRun)) {
    Rendezvous rendezvous;
    ChannelQueue &questions = rendezvous.ToHostQueue(kToHost), &answers = rendezvous.FromHostQueue(kFromHost);
    const std::jthread echo([&] {
      for (absl::StatusOr<Message> message; (message = questions.Pop()).ok();) Check(answers.Push(*std::move(message)));
    });
    loop.Run(kRoundsPerRun, rendezvous);
  }
}
BENCHMARK(RoundTripThroughQueues)->UseRealTime();

// Times `transfer`, which copies 64 MiB `copies` times, in turns with memcpy between buffers that are already mapped.
template <typename Transfer>
void CompareWithMemcpy(benchmark::State& state, int copies, Transfer transfer) {
  const Tensor from = Ones(kLargeFloats), to = Ones(kLargeFloats);
  transfer();
  double memcpy_seconds = 0, transfer_seconds = 0;
  while (state.KeepRunningBatch(copies)) {
    memcpy_seconds += Seconds([&] {
      for (int i = 0; i < copies; ++i) {
        std::memcpy(to.buffer().data(), from.buffer().data(), from.buffer().size());
        benchmark::ClobberMemory();
      }
    });
    const double seconds = Seconds(transfer);
    transfer_seconds += seconds;
    state.SetIterationTime(seconds);
  }
  state.SetBytesProcessed(state.iterations() * from.buffer().size());
  state.counters["speed_vs_memcpy"] = memcpy_seconds / transfer_seconds;
}

// One iteration is a send or a recv of 64 MiB by a compiled loop.
void LargeTransferThroughQueues(benchmark::State& state) {
  constexpr int kRounds = 16;
  const Loop loop(kSendAndRecv, kLargeFloats);
  CompareWithMemcpy(state, 2 * kRounds, [&] {
    Rendezvous rendezvous;
    ChannelQueue &sent = rendezvous.ToHostQueue(kToHost), &answers = rendezvous.FromHostQueue(kFromHost);
    const std::jthread echo([&] {
      for (int i = 0; i < kRounds; ++i) Check(answers.Push(Check(sent.Pop())));
    });
    loop.Run(kRounds, rendezvous);
  });
}
BENCHMARK(LargeTransferThroughQueues)->UseManualTime()->Unit(benchmark::kMillisecond);

// One iteration is an upload or a download of 64 MiB, with the allocation of its target.
void LargeTransferThroughContext(benchmark::State& state) {
  GeneralDeviceContext context(OneThreadCpu());
  const Tensor host = Ones(kLargeFloats);
  CompareWithMemcpy(state, 2,
                    [&] { Check(context.CopyDeviceTensorToCPUSync(Check(context.CopyCPUTensorToDeviceSync(host)))); });
}
BENCHMARK(LargeTransferThroughContext)->UseManualTime()->Unit(benchmark::kMillisecond);

// A fixed amount of work for each unit of `effort`.
Tensor MakeBatch(int64_t size, int64_t effort) {
  Tensor batch = Ones(size);
  float& value = batch.elements<float>()[0];
  for (int64_t i = 0; i < effort; ++i) value = 3.9f / 4 * value * (1 - value) + 0.25f;
  return batch;
}

// A producer thread feeds a one-thread program, and its effort is tuned until the two cost the same.
void ProducerOverlapsWithProgram(benchmark::State& state) {
  constexpr int64_t kSize = 4096, kBatches = 500, kTrialEffort = 10'000;
  const Loop loop(kRecvAndCompute, kSize);
  const auto program_alone = [&] {
    Rendezvous rendezvous;
    ChannelQueue& queue = rendezvous.FromHostQueue(kFromHost, kBatches);
    const Tensor batch = MakeBatch(kSize, kTrialEffort);
    for (int i = 0; i < kBatches; ++i) Check(queue.Push({batch}));
    return Seconds([&] { loop.Run(kBatches, rendezvous); });
  };
  const auto producer_alone = [&](int64_t effort) {
    return Seconds([&] {
      for (int i = 0; i < kBatches; ++i) benchmark::DoNotOptimize(MakeBatch(kSize, effort));
    });
  };
  const int64_t effort =
      std::llround(kTrialEffort * std::min(program_alone(), program_alone()) / producer_alone(kTrialEffort));

  double program = 0, producer = 0, together = 0;
  while (state.KeepRunning()) {
    program += program_alone();
    producer += producer_alone(effort);
    const double seconds = Seconds([&] {
      Rendezvous rendezvous;
      ChannelQueue& queue = rendezvous.FromHostQueue(kFromHost);
      const std::jthread thread([&] {
        for (int i = 0; i < kBatches; ++i) Check(queue.Push({MakeBatch(kSize, effort)}));
      });
      loop.Run(kBatches, rendezvous);
    });
    together += seconds;
    state.SetIterationTime(seconds);
  }
  state.counters["time_vs_program_alone"] = together / program;
  state.counters["time_vs_producer_alone"] = together / producer;
}
BENCHMARK(ProducerOverlapsWithProgram)->UseManualTime()->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace ferry

BENCHMARK_MAIN();
