// Streams, device contexts and executables, on every device.

#include <bit>
#include <cfenv>
#include <thread>

#include "device_context/device_test.h"
#include "device_context/xla_host_device_context.h"

namespace ferry {
namespace {

// Large enough for every device to copy it asynchronously.
constexpr int64_t kSize = 10'000;

// A `done` callback that fails the test unless it is called exactly once.
class Done {
 public:
  ~Done() { EXPECT_EQ(*calls_, 1); }

  StatusCallback Callback() {
    return [event = event_, calls = calls_](const absl::Status& status) {
      ++*calls;
      event->Resolve(status);
    };
  }
  bool IsCalled() const { return event_->IsReady(); }
  absl::Status Await() const { return event_->Await(); }

 private:
  const EventRef event_ = std::make_shared<Event>();
  const std::shared_ptr<std::atomic<int>> calls_ = std::make_shared<std::atomic<int>>();
};

// Holds a stream up until it is opened.
class Gate {
 public:
  explicit Gate(Stream& stream) {
    stream.Call([open = open_] { return open->Await(); });
  }
  void Open() { open_->Resolve(absl::OkStatus()); }

 private:
  const EventRef open_ = std::make_shared<Event>();
};

// result[i] = parameter[i] * constant, in parallel, by way of the scratch and the arena.
TestProgram Scale(int64_t factor) {
  const abi::Entry entry = [](abi::Context* context) {
    const abi::Task task = [](void* const* arguments, int64_t begin, int64_t end, char* scratch) {
      auto* product = reinterpret_cast<int64_t*>(scratch);
      for (int64_t i = begin; i < end; ++i) {
        *product = static_cast<int64_t*>(arguments[0])[i] * *static_cast<int64_t*>(arguments[1]);
        static_cast<int64_t*>(arguments[2])[i] = *product;
      }
    };
    void* arguments[] = {context->parameters[0], const_cast<char*>(context->constants), context->arena};
    context->parallel_for(context, task, arguments, kSize);
    std::copy_n(context->arena, kSize * 8, static_cast<char*>(context->results[0]));
    return 0;
  };
  using namespace gpu;
  const int64_t constants[] = {factor, kSize};
  return {.entry = entry,
          .parameters = {{Vector(kSize)}},
          .results = {{Vector(kSize)}},
          .arena_bytes = kSize * 8,
          .worker_scratch_bytes = 8,
          .constants = std::string(reinterpret_cast<const char*>(constants), sizeof(constants)),
          .gpu_commands = Sequence({Launch("scale", {Constant(8), Parameter(0), Constant(0), Arena(0)}, 3, 100),
                                    Copy(Arena(0, kSize * 8), Result(0, kSize * 8))})};
}

Values Scaled(int64_t factor) {
  Values values = Iota(kSize);
  for (int64_t& value : values) value *= factor;
  return values;
}

using DeviceContract = DeviceTest;
INSTANTIATE_TEST_SUITE_P(, DeviceContract, testing::ValuesIn(kDevices), testing::PrintToStringParamName());

TEST_P(DeviceContract, CopiesOfEverySizeComeBack) {
  for (int64_t size : {0, 1, 2049, 300'000}) EXPECT_EQ(Download(OnDevice(Iota(size))), Iota(size));
}

TEST_P(DeviceContract, AStreamKeepsItsOrderAndOutlivesAFailure) {
  const std::unique_ptr<Stream> stream = device_->CreateStream();
  const Tensor target = *device_->Allocate(Vector(1));
  Gate gate(*stream);
  const EventRef failed = stream->Call([] { return absl::InternalError("broken"); });
  stream->Copy(CopyKind::kHostToDevice, OnHost({1}).buffer(), target.buffer(), nullptr);
  gate.Open();
  stream->Copy(CopyKind::kHostToDevice, OnHost({2}).buffer(), target.buffer(), nullptr);
  const EventRef skipped = stream->Copy(CopyKind::kHostToDevice, OnHost({3}).buffer(), target.buffer(), failed);
  EXPECT_TRUE(FailsWith(skipped->Await(), "broken"));
  EXPECT_EQ(Download(target), Values{2});
}

TEST_P(DeviceContract, AChainAcrossStreamsNeedsNoWaitOnTheHost) {
  Gate gate(context_->host_to_device_stream());
  Done uploaded, copied, downloaded;
  Tensor result;
  {
    // Nothing but the streams keeps these.
    Tensor argument, copy;
    context_->CopyCPUTensorToDevice(OnHost(Iota(kSize)), &argument, uploaded.Callback());
    context_->CopyTensorInSameDevice(argument, &copy, copied.Callback());
    const PendingRun run = Load(Scale(3))->Enqueue(context_->compute_stream(), {copy}).value();
    context_->CopyDeviceTensorToCPU(run.results[0], &result, downloaded.Callback());
  }
  EXPECT_FALSE(uploaded.IsCalled() || copied.IsCalled() || downloaded.IsCalled());
  gate.Open();
  for (const Done* done : {&uploaded, &copied, &downloaded}) EXPECT_OK(done->Await());
  EXPECT_EQ(ValuesOf(result), Scaled(3));
}

TEST_P(DeviceContract, UploadsAndDownloadsPassABusyComputeStream) {
  Gate gate(context_->compute_stream());
  EXPECT_EQ(Download(OnDevice(Iota(kSize))), Iota(kSize));
  gate.Open();
}

TEST_P(DeviceContract, AFailedDefinitionReachesEveryReader) {
  const Tensor bad = *device_->Allocate(Vector(kSize), ResolvedEvent(absl::InternalError("never made")));
  const auto scale = Load(Scale(2));
  EXPECT_TRUE(FailsWith(scale->Run({&bad, 1}), "never made"));
  const PendingRun run = scale->Enqueue(context_->compute_stream(), {bad}).value();
  EXPECT_TRUE(FailsWith(context_->CopyDeviceTensorToCPUSync(run.results[0]), "never made"));
}

TEST_P(DeviceContract, AResultTakesOverDonatedMemoryThatNothingElseShares) {
  TestProgram program = Scale(2);
  program.results[0].aliased_parameter = 0;
  const auto scale = Load(program);
  const Tensor argument = device_->Allocate(Vector(kSize)).value();
  auto takes_over = [&](bool donate) {
    return scale->Run({&argument, 1}, {.donate = donate})->at(0).buffer().data() == argument.buffer().data();
  };
  EXPECT_TRUE(takes_over(true));
  EXPECT_FALSE(takes_over(false));
  const std::vector<Tensor> kept = {argument};
  EXPECT_FALSE(takes_over(true));
}

TEST_P(DeviceContract, ACallbackMayDestroyItsContext) {
  auto context = std::make_unique<GeneralDeviceContext>(*device_);
  Gate gate(context->host_to_device_stream());
  Tensor uploaded;
  Done done;
  context->CopyCPUTensorToDevice(OnHost({1}), &uploaded,
                                 [&context, callback = done.Callback()](const absl::Status& status) {
                                   context.reset();
                                   callback(status);
                                 });
  gate.Open();
  EXPECT_OK(done.Await());
}

TEST_P(DeviceContract, SendAndRecvContextsResolveTheirEventsWhenTheDataHasArrived) {
  Stream& stream = context_->host_to_device_stream();
  const Buffer memory = *Buffer::Allocate(device_->allocator(), kSize * 8);
  const AsyncValue<EventRef> sent, received;
  Done send_done, recv_done;
  Tensor on_device, on_host;
  Gate gate(stream);
  XlaHostSendDeviceContext(stream, memory, Vector(kSize), sent)
      .CopyCPUTensorToDevice(OnHost(Iota(kSize)), &on_device, send_done.Callback());
  XlaHostRecvDeviceContext(context_->device_to_host_stream(), memory, Vector(kSize), received)
      .CopyDeviceTensorToCPU(on_device, &on_host, recv_done.Callback());
  EXPECT_FALSE(sent.IsAvailable() || received.IsAvailable() || send_done.IsCalled() || recv_done.IsCalled());
  gate.Open();
  EXPECT_OK(recv_done.Await());
  EXPECT_OK(send_done.Await());
  EXPECT_TRUE(sent.IsConcrete() && received.IsConcrete());
  EXPECT_EQ(*received.Await(), on_host.definition_event());
  EXPECT_EQ(on_host.shape(), Vector(kSize));
  EXPECT_EQ(ValuesOf(on_host), Iota(kSize));
}

TEST_P(DeviceContract, SendAndRecvContextsRefuseWhatDoesNotMatch) {
  using Send = XlaHostSendDeviceContext;
  using Recv = XlaHostRecvDeviceContext;
  const Buffer memory = *Buffer::Allocate(device_->allocator(), 16);
  const auto expect_refusal = [&]<typename Context>(std::type_identity<Context>, int64_t size, auto copy,
                                                    const Tensor& source, const char* message) {
    const AsyncValue<EventRef> done_event;
    Context context(context_->compute_stream(), memory, Vector(size), done_event);
    Done done;
    Tensor target;
    (context.*copy)(source, &target, done.Callback());
    EXPECT_TRUE(FailsWith(done.Await(), message));
    EXPECT_TRUE(done_event.IsError());
  };
  const std::type_identity<Send> send;
  const std::type_identity<Recv> recv;
  const Tensor two = OnHost({1, 2}), doubles(Shape(ElementType::kF64, {2}), two.buffer());
  expect_refusal(send, 2, &Send::CopyDeviceTensorToCPU, two, "only from the host");
  expect_refusal(recv, 2, &Recv::CopyCPUTensorToDevice, two, "only from the device");
  expect_refusal(send, 2, &Send::CopyTensorInSameDevice, two, "within the device");
  expect_refusal(send, 2, &Send::CopyCPUTensorToDevice, OnHost({1}), "got i64[1] in place of i64[2]");
  expect_refusal(send, 2, &Send::CopyCPUTensorToDevice, doubles, "got f64[2] in place of i64[2]");
  expect_refusal(recv, 2, &Recv::CopyDeviceTensorToCPU, doubles, "got f64[2] in place of i64[2]");
  expect_refusal(send, 3, &Send::CopyCPUTensorToDevice, OnHost({1, 2, 3}), "the device memory has 16");
  expect_refusal(recv, 3, &Recv::CopyDeviceTensorToCPU, Tensor(), "the device memory has 16");
}

TEST_P(DeviceContract, ASendContextMakesOneCopyOrReportsThatItMadeNone) {
  const Buffer memory = *Buffer::Allocate(device_->allocator(), 8);
  const AsyncValue<EventRef> used, unused;
  XlaHostSendDeviceContext context(context_->compute_stream(), memory, Vector(1), used);
  const Tensor first = context.CopyCPUTensorToDeviceSync(OnHost({1})).value();
  EXPECT_TRUE(FailsWith(context.CopyCPUTensorToDeviceSync(OnHost({2})), "its one copy"));
  EXPECT_EQ(Download(first), Values{1});
  {
    const XlaHostSendDeviceContext abandoned(context_->compute_stream(), memory, Vector(1), unused);
  }
  EXPECT_TRUE(used.IsConcrete() && unused.IsError());
}

TEST_P(DeviceContract, ConcurrentRunsHaveTheirOwnTemporaries) {
  const auto scale = Load(Scale(2));
  std::vector<std::jthread> threads;
  for (int factor : {1, 2, 3}) {
    threads.emplace_back([&, factor] {
      const Tensor argument = OnDevice(Scaled(factor));
      for (int i = 0; i < 20; ++i) EXPECT_EQ(Download(scale->Run({&argument, 1})->at(0)), Scaled(2 * factor));
    });
  }
}

TEST_P(DeviceContract, BadArgumentsAndLackOfMemoryAreErrors) {
  TestProgram program = Scale(2);
  const Tensor small = OnDevice({1}), good = OnDevice(Iota(kSize)), cut(Vector(kSize), small.buffer(), device_.get());
  EXPECT_TRUE(FailsWith(Load(program)->Run({}), "takes 1 arguments, but got 0"));
  EXPECT_TRUE(FailsWith(Load(program)->Run({&small, 1}), "argument 0 of @main: got i64[1]"));
  EXPECT_TRUE(FailsWith(Load(program)->Enqueue(context_->compute_stream(), {cut}), "its memory has 8"));
  const Tensor on_host = OnHost(Iota(kSize));
  EXPECT_EQ(Load(program)->Run({&on_host, 1}).ok(), device_->shares_host_memory());
  program.arena_bytes = int64_t{1} << 45;
  EXPECT_TRUE(FailsWith(Load(program)->Run({&good, 1}), "out of memory"));
  program.results = {{Vector(int64_t{1} << 45)}};
  EXPECT_TRUE(FailsWith(Load(program)->Run({&good, 1}), "result 0, i64[35184372088832]: out of memory"));
}

TEST_P(DeviceContract, ArithmeticIsIeeeWhateverModeTheCallerIsIn) {
  const abi::Entry entry = [](abi::Context* context) {
    const abi::Task task = [](void* const* results, int64_t begin, int64_t end, char*) {
      const volatile double subnormal = 0x1p-1070;
      for (int64_t i = begin; i < end; ++i) static_cast<double*>(results[0])[i] = subnormal / 3;
    };
    context->parallel_for(context, task, context->results, kSize);
    return 0;
  };
  const int64_t constants[] = {kSize, std::bit_cast<int64_t>(0x1p-1070)};
  const TestProgram program{
      .entry = entry,
      .results = {{Vector(kSize)}},
      .constants = std::string(reinterpret_cast<const char*>(constants), sizeof(constants)),
      .gpu_commands =
          gpu::Sequence({gpu::Launch("divide_by_three", {gpu::Constant(0), gpu::Constant(8), gpu::Result(0)}, 1, 64)})};
  std::jthread([&] {
    std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
    constexpr unsigned kFlushSubnormals = 0x8040;
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | kFlushSubnormals);
#endif
    // Its threads inherit the mode.
    const std::unique_ptr<Device> device = GetParam().open(memory_);
    const auto results = (*program.LoadOn(*device))->Run({});
    EXPECT_EQ(ValuesOf(*GeneralDeviceContext(*device).CopyDeviceTensorToCPUSync(results->at(0))),
              Values(kSize, 16 / 3));
    const volatile double one = 1;
    EXPECT_GT(one + 0x1p-60, 1) << "the caller's mode is restored";
  }).join();
}

}  // namespace
}  // namespace ferry
