// The CUDA device beyond the contract suite. It runs on the simulator, and on a GPU as it stands.

#include <chrono>
#include <complex>
#include <numbers>
#include <numeric>
#include <random>
#include <thread>

#include "device_context/general_device_context.h"
#include "device_context/rendezvous.h"
#include "runtime/cuda/cuda_platform.h"
#include "runtime/cuda/driver/host_linalg.h"
#include "runtime/cuda/gpu.h"
#include "runtime/testing/gpu_commands.h"
#include "runtime/testing/test_program.h"
#include "tests/support/expect.h"

namespace ferry::gpu {
namespace {

using proto::cuda::Linalg;
using Integers = std::vector<int64_t>;
using Numbers = std::vector<double>;

const TensorSpec kScalar = {Shape(ElementType::kI64, {})};

class Cuda : public testing::Test {
 protected:
  void SetUp() override {
    absl::StatusOr<std::unique_ptr<Device>> device = cuda::CudaPlatform().OpenDevice(0, {});
    ASSERT_OK(device.status());
    device_ = *std::move(device);
    context_.emplace(*device_);
  }

  template <typename T>
  Tensor Upload(std::vector<T> values, ElementType type) {
    const Shape shape(type, {std::ssize(values)});
    return context_->CopyCPUTensorToDeviceSync(Tensor(shape, Buffer(values.data(), shape.byte_size()))).value();
  }
  Tensor Scalar(int64_t value) {
    return Tensor(kScalar.shape, Upload(Integers{value}, ElementType::kI64).buffer(), device_.get());
  }

  template <typename T>
  std::vector<T> Download(const Tensor& tensor) {
    const Tensor host = context_->CopyDeviceTensorToCPUSync(tensor).value();
    return {host.elements<T>().begin(), host.elements<T>().end()};
  }

  // Of scalars.
  absl::StatusOr<std::shared_ptr<LoadedExecutable>> Load(int parameters, Texts commands,
                                                         std::vector<Transfer> transfers = {}) {
    return TestProgram{.parameters = std::vector(parameters, kScalar),
                       .results = {kScalar},
                       .transfers = std::move(transfers),
                       .arena_bytes = 64,
                       .gpu_commands = Sequence(commands)}
        .LoadOn(*device_);
  }
  int64_t Call(const LoadedExecutable& program, const std::vector<Tensor>& arguments, const RunOptions& options = {}) {
    return Download<int64_t>(program.Run(arguments, options).value()[0])[0];
  }

  // Runs one command on vectors of f32 or f64, often enough to replay it as a graph if it can be.
  std::vector<Numbers> Compute(ElementType type, const std::vector<Numbers>& inputs, const std::vector<Shape>& results,
                               const std::string& command) {
    const std::string padding = Fill(Arena(0), 0);
    TestProgram program{.arena_bytes = 8, .gpu_commands = Sequence({padding, command, padding})};
    std::vector<Tensor> arguments;
    for (const Numbers& input : inputs) {
      arguments.push_back(type == ElementType::kF64 ? Upload(input, type)
                                                    : Upload(std::vector<float>(input.begin(), input.end()), type));
      program.parameters.push_back({arguments.back().shape()});
    }
    for (const Shape& shape : results) program.results.push_back({shape});
    const auto loaded = program.LoadOn(*device_);
    EXPECT_OK(loaded.status());
    std::vector<Numbers> values;
    for (int run = 0; run < 3 && loaded.ok(); ++run) {
      const auto tensors = (*loaded)->Run(arguments);
      EXPECT_OK(tensors.status());
      values.clear();
      for (const Tensor& tensor : tensors.value_or(std::vector<Tensor>()))
        values.push_back(ToNumbers(context_->CopyDeviceTensorToCPUSync(tensor).value()));
    }
    values.resize(results.size());
    return values;
  }

  static Numbers ToNumbers(const Tensor& host) {
    const auto convert = [](auto elements) { return Numbers(elements.begin(), elements.end()); };
    const ElementType type = host.shape().type();
    return type == ElementType::kF64   ? convert(host.elements<double>())
           : type == ElementType::kF32 ? convert(host.elements<float>())
                                       : convert(host.elements<int32_t>());
  }

  // Exact in f32.
  Numbers Random(int64_t count) {
    Numbers numbers(count);
    for (double& number : numbers) number = std::uniform_real_distribution<float>(-1, 1)(random_);
    return numbers;
  }

  const cuda::GraphCounts& graphs() { return cuda::GraphCountsOf(*device_); }

  std::unique_ptr<Device> device_;
  std::optional<GeneralDeviceContext> context_;
  std::mt19937 random_;
};

testing::AssertionResult AreNear(const Numbers& got, const Numbers& want, ElementType type) {
  const double tolerance = type == ElementType::kF64 ? 1e-10 : 1e-4;
  if (got.size() != want.size())
    return testing::AssertionFailure() << got.size() << " elements in place of " << want.size();
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::abs(got[i] - want[i]) <= tolerance * (1 + std::abs(want[i])) ||
        (std::isnan(got[i]) && std::isnan(want[i])))
      continue;
    return testing::AssertionFailure() << "element " << i << " is " << got[i] << ", not " << want[i];
  }
  return testing::AssertionSuccess();
}

TEST(SharedLibrary, NamesWhatIsMissing) {
  EXPECT_TRUE(FailsWith(cuda::SharedLibrary("cuNothing", std::array{"libcunothing.so.2", "libcunothing.so.1"}).status(),
                        "cuNothing is not installed (libcunothing.so.2: "));
  cuda::SharedLibrary library("libm", std::array{"libm.so.6"});
  cuda::Function<int()> function;
  library.Bind("cuAbsent_v2", function);
  EXPECT_TRUE(FailsWith(library.status(), "libm has no cuAbsent_v2"));
}

TEST_F(Cuda, PageableMemoryCrossesInChunks) {
  for (int64_t count : {1 << 18, (1 << 19) + 1, 5 << 18}) {
    Integers sent(count), received(count);
    std::iota(sent.begin(), sent.end(), count);
    const Tensor on_device = Upload(sent, ElementType::kI64);
    const Buffer target(received.data(), count * 8);
    EXPECT_OK(
        context_->device_to_host_stream().Copy(CopyKind::kDeviceToHost, on_device.buffer(), target, nullptr)->Await());
    EXPECT_TRUE(sent == received);
  }
}

TEST_F(Cuda, ASequenceBecomesAGraphWhenItsAddressesComeAgain) {
  const std::string add = Launch("add", {Parameter(0), Result(0)});
  const auto triple = Load(1, {Fill(Result(0), 0), add, add, add}).value();
  const Tensor five = Scalar(5), seven = Scalar(7);
  EXPECT_EQ(Call(*triple, {five}), 15);
  EXPECT_EQ(graphs().recorded, 0);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(Call(*triple, {five}) + 100 * Call(*triple, {seven}), 2115);
  EXPECT_EQ(graphs().recorded, 2);
  EXPECT_EQ(graphs().launched, 5);
}

TEST_F(Cuda, NestedLoopsAndBranchesAreOneGraph) {
  // For i from n - 1 down to 0: adds i * n if i is 0 or 1, nothing if it is 2, and else n. The branch spoils its index.
  const std::string i = Arena(0), j = Arena(8), flag = Arena(16, 1), index = Arena(24),
                    add = Launch("add", {Parameter(0), Result(0)});
  const std::string loop = Sequence({Copy(i, j), Repeat(j, flag, {add}), Fill(index, 0x7f)});
  const std::string choice =
      absl::StrCat("{choice {index ", index, " branches: ", List({loop, loop, "{}", Sequence({add})}), "}}");
  const auto program =
      Load(1, {Fill(Result(0), 0), Copy(Parameter(0), i), Repeat(i, flag, {Copy(i, index), choice})}).value();
  EXPECT_EQ(Call(*program, {Scalar(6)}), 6 + 3 * 6);
  EXPECT_EQ(graphs().launched, 1);
  EXPECT_EQ(Call(*program, {Scalar(0)}), 0);
  EXPECT_EQ(graphs().refused, 0);
}

TEST_F(Cuda, TheHostTakesTheLastBranchForAnIndexOutOfRange) {
  const std::string choice =
      absl::StrCat("{choice {index ", Parameter(0),
                   " branches: ", List({Sequence({Fill(Result(0), 0)}), Sequence({Fill(Result(0), 0xff)})}), "}}");
  const auto program = Load(1, {choice}).value();
  for (int index : {0, 1, 2, -1}) EXPECT_EQ(Call(*program, {Scalar(index)}), index == 0 ? 0 : -1);
}

TEST_F(Cuda, TransfersPassAKernelThatIsRunning) {
  const std::vector<Transfer> transfers = {{Direction::kToHost, 1, "", {kScalar}},
                                           {Direction::kFromHost, 2, "", {kScalar}}};
  // Its kernel ends only when the run is cancelled, and that happens only once both transfers have begun.
  const auto program =
      Load(1,
           {Exchange(0, {Parameter(0)}), Launch("wait_for", {Slice("STOP_FLAG", 0, 0, 4)}), Exchange(1, {Result(0)})},
           transfers)
          .value();
  CancellationManager cancellation;
  Rendezvous rendezvous;
  ChannelQueue& sent = rendezvous.ToHostQueue(1);
  const auto asked = std::make_shared<Event>();
  rendezvous.OnRecv(2, [&](std::span<const Tensor>) { return asked->Resolve(absl::OkStatus()), absl::OkStatus(); });
  const PendingRun run = program
                             ->Enqueue(context_->compute_stream(), {Scalar(9)},
                                       {.channels = &rendezvous,
                                        .cancellation = &cancellation,
                                        .deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20)})
                             .value();
  EXPECT_EQ(sent.Pop().value()[0].elements<int64_t>()[0], 9);
  run.done->AndThen([asked](const absl::Status& status) { asked->Resolve(status); });
  EXPECT_OK(asked->Await());
  EXPECT_EQ(Download<int64_t>(Scalar(4)), Integers{4});
  EXPECT_FALSE(run.done->IsReady());
  cancellation.StartCancel();
  EXPECT_TRUE(FailsWith(run.done->Await(), "CANCELLED"));
}

TEST_F(Cuda, ADeadlineEndsNestedLoopsOnTheDeviceAndLaterLoopsRunInFull) {
  const std::string forever = Arena(0, 1), flag = Arena(1, 1), counter = Arena(8);
  const auto endless = Load(0, {Fill(forever, 1), While({}, forever, {While({}, forever, {})})}).value();
  EXPECT_TRUE(
      FailsWith(endless->Run({}, {.deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(50)}),
                "DEADLINE_EXCEEDED"));
  const auto square = Load(1, {Fill(Result(0), 0), Copy(Parameter(0), counter),
                               Repeat(counter, flag, {Launch("add", {Parameter(0), Result(0)})})})
                          .value();
  EXPECT_EQ(Call(*square, {Scalar(300)}), 90'000);
}

TEST_F(Cuda, AnArgumentMayBeASliceOfAnotherBuffer) {
  const Tensor middle(kScalar.shape, Upload(Integers{1, 2, 3}, ElementType::kI64).buffer().Slice(8, 8), device_.get());
  EXPECT_EQ(Call(*Load(1, {Copy(Parameter(0), Result(0))}).value(), {middle}), 2);
}

TEST_F(Cuda, AnExecutableThatContradictsItselfIsRefused) {
  EXPECT_TRUE(FailsWith(Load(1, {Copy(Parameter(1), Result(0))}), "out of bounds"));
  EXPECT_TRUE(FailsWith(Load(1, {Fill(Arena(60), 0)}), "out of bounds"));
  EXPECT_TRUE(FailsWith(Load(1, {Copy(Arena(0, 16), Result(0))}), "must hold 16 bytes"));
  EXPECT_TRUE(FailsWith(Load(1, {Exchange(0, {})}), "does not fit its transfer"));
  EXPECT_TRUE(FailsWith(Load(1, {"{label: 'step 3'}"}),
                        "FAILED_PRECONDITION: step 3: the executable has a command that needs a later"));
}

TEST_F(Cuda, ABadLaunchIsAStatusAndTheDeviceGoesOn) {
  EXPECT_TRUE(FailsWith(Load(0, {Launch("absent", {})}), "kernel absent: cuModuleGetFunction"));
  const std::string too_wide = Launch("add", {Arena(0), Result(0)}, 1, 2048);
  EXPECT_TRUE(FailsWith(Load(0, {too_wide}).value()->Run({}), "kernel add: cuLaunchKernel"));
  EXPECT_TRUE(FailsWith(Load(0, {Fill(Arena(0), 1), While({}, Arena(0), {too_wide})}).value()->Run({}),
                        "kernel add: cuLaunchKernel"));
  EXPECT_EQ(graphs().refused, 1);
  EXPECT_EQ(Call(*Load(0, {Fill(Result(0), 0xff)}).value(), {}), -1);
}

TEST_F(Cuda, RunningOutOfMemoryIsAStatusAndTheMemoryComesBack) {
  const int64_t total = std::stoll(device_->description().substr(device_->description().find("multiprocessors, ") + 17))
                        << 20;
  const Tensor small = Scalar(1);
  EXPECT_TRUE(FailsWith(device_->Allocate(Shape(ElementType::kI8, {total})),
                        "RESOURCE_EXHAUSTED: out of memory: cannot allocate"));
  EXPECT_EQ(Download<int64_t>(Scalar(2)), Integers{2});
}

TEST_F(Cuda, AnIdleDeviceGivesItsFreeMemoryBack) {
  constexpr int64_t kBytes = 256 << 20;
  const auto free_bytes = [&] {
    const cuda::ScopedContext scope(static_cast<cuda::Gpu&>(*device_).context());
    size_t free = 0, total = 0;
    EXPECT_OK(cuda::Cu().cuMemGetInfo(&free, &total));
    return free;
  };
  std::optional large = device_->Allocate(Shape(ElementType::kI8, {kBytes})).value();
  const size_t wanted = free_bytes() + kBytes / 2;
  EXPECT_GE(device_->allocator().use()->in_use, kBytes);
  large.reset();
  for (int tries = 0; tries < 600 && free_bytes() < wanted; ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  EXPECT_GE(free_bytes(), wanted);
  EXPECT_EQ(device_->allocator().use()->cached, 0);
  EXPECT_GE(device_->allocator().use()->peak, kBytes);
}

TEST_F(Cuda, AKernelsFaultIsAStatus) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  // In a process of its own, which CUDA then shuts out.
  const auto fault = [&] {
    const absl::Status status = Load(0, {Launch("add", {Arena(1), Result(0)})}).value()->Run({}).status();
    std::cerr << status;
    std::_Exit(0);
  };
  EXPECT_EXIT(fault(), testing::ExitedWithCode(0), "CUDA_ERROR_MISALIGNED_ADDRESS.*no further use");
}

class Libraries : public Cuda, public testing::WithParamInterface<ElementType> {
 protected:
  const ElementType type_ = GetParam();
  const int64_t width_ = Info(type_).bytes();

  Shape Flat(int64_t count) const { return Shape(type_, {count}); }

  // It starts `skip` elements into a buffer of `count`.
  std::string Array(const char* space, int index, int64_t count, const Integers& dims, const Integers& strides,
                    int skip = 0) const {
    return absl::StrFormat("{slice %s element_type: '%s' dims: [%s] strides: [%s]}",
                           Slice(space, index, skip * width_, (count - skip) * width_), Info(type_).name,
                           absl::StrJoin(dims, ","), absl::StrJoin(strides, ","));
  }
};
INSTANTIATE_TEST_SUITE_P(, Libraries, testing::Values(ElementType::kF32, ElementType::kF64),
                         [](const auto& info) { return Info(info.param).name; });

TEST_P(Libraries, MatrixProductsOfEveryLayout) {
  constexpr int64_t kBatch = 2, kRoom = 200;
  for (const auto [m, k, n] : {std::array<int64_t, 3>{5, 7, 3}, {1, 7, 3}, {5, 1, 1}, {8, 8, 8}}) {
    for (int form = 0; form < 8; ++form) {
      const Integers lhs = form & 1 ? Integers{90, 1, m + 2} : Integers{90, k, 1};
      const Integers rhs = form & 2 ? Integers{0, 1, k} : Integers{80, n + 1, 1};
      const bool extras = form & 4, epilogue = extras && type_ == ElementType::kF32;
      const int64_t count = kBatch * m * n;
      const std::vector<Numbers> in = {Random(kRoom), Random(kRoom), Random(count), Random(n)};
      Numbers want(count);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t item = i / (m * n), row = i / n % m, column = i % n;
        for (int64_t j = 0; j < k; ++j) {
          want[i] += in[0][extras + item * lhs[0] + row * lhs[1] + j * lhs[2]] *
                     in[1][item * rhs[0] + j * rhs[1] + column * rhs[2]];
        }
        if (extras) want[i] = want[i] / 2 + in[2][i];
        if (epilogue) want[i] = std::max(want[i] + in[3][column], 0.0);
      }
      const std::string command =
          absl::StrCat("{matmul {lhs ", Array("PARAMETER", 0, kRoom, {kBatch, m, k}, lhs, extras), " rhs ",
                       Array("PARAMETER", 1, kRoom, {kBatch, k, n}, rhs), " result ",
                       Array("RESULT", 0, count, {kBatch, m, n}, {m * n, n, 1}),
                       extras ? " alpha: 0.5 addend " + Parameter(2, count * width_) : "",
                       epilogue ? " activation: RELU bias " + Parameter(3, n * width_) : "", "}}");
      EXPECT_TRUE(AreNear(Compute(type_, in, {Flat(count)}, command)[0], want, type_)) << command;
    }
  }
  EXPECT_EQ(graphs().refused, 0);
}

TEST_P(Libraries, ABatchOfProductsMayBeLargerThanAGrid) {
  constexpr int64_t kBatch = 70'000;
  const std::vector<Numbers> in = {Random(2 * kBatch), Random(2), Random(kBatch)};
  Numbers want = in[2];
  for (int64_t i = 0; i < kBatch; ++i) want[i] += in[0][2 * i] * in[1][0] + in[0][2 * i + 1] * in[1][1];
  const std::string command = absl::StrCat(
      "{matmul {lhs ", Array("PARAMETER", 0, 2 * kBatch, {kBatch, 1, 2}, {2, 2, 1}), " rhs ",
      Array("PARAMETER", 1, 2, {kBatch, 2, 1}, {0, 1, 1}), " result ",
      Array("RESULT", 0, kBatch, {kBatch, 1, 1}, {1, 1, 1}), " addend ", Parameter(2, kBatch * width_), "}}");
  EXPECT_TRUE(AreNear(Compute(type_, in, {Flat(kBatch)}, command)[0], want, type_));
}

TEST_P(Libraries, ConvolutionsOfEveryLayoutAndPadding) {
  struct Case {
    Integers input, filter, result;
    Integers order;  // Of the input's and the result's dimensions in memory, from the fastest
    int stride, low, dilation;
  };
  for (const Case& c :
       std::vector<Case>{{{2, 4, 6, 5}, {6, 4, 3, 3}, {2, 6, 6, 5}, {1, 3, 2, 0}, 1, 1, 1},
                         {{2, 4, 6, 6}, {6, 2, 3, 3}, {2, 6, 3, 3}, {3, 2, 1, 0}, 2, 0, 1},
                         {{1, 3, 9}, {2, 3, 2}, {1, 2, 4}, {0, 2, 1}, 1, -1, 3},
                         {{1, 2, 3, 4, 3}, {2, 2, 2, 2, 2}, {1, 2, 4, 5, 4}, {1, 4, 3, 2, 0}, 1, 1, 1}}) {
    const int rank = std::ssize(c.input);
    const auto count = [](const Integers& dims) {
      return std::reduce(dims.begin(), dims.end(), int64_t{1}, std::multiplies());
    };
    const auto strides_of = [&](const Integers& dims, const Integers& order) {
      Integers strides(rank);
      int64_t stride = 1;
      for (int64_t d : order) strides[d] = std::exchange(stride, stride * dims[d]);
      return strides;
    };
    Integers ascending(rank);
    std::iota(ascending.begin(), ascending.end(), 0);
    const Integers x = strides_of(c.input, c.order), w = strides_of(c.filter, ascending),
                   y = strides_of(c.result, c.order);
    const int64_t groups = c.input[1] / c.filter[1];
    const std::vector<Numbers> in = {Random(count(c.input)), Random(count(c.filter))};
    Numbers want(count(c.result));
    for (int64_t out = 0; out < std::ssize(want); ++out) {
      for (int64_t tap = 0; tap < std::ssize(in[1]); ++tap) {
        const auto at = [&](int d) { return out / y[d] % c.result[d]; };
        const auto of_tap = [&](int d) { return tap / w[d] % c.filter[d]; };
        int64_t offset = at(0) * x[0] + (at(1) / (c.result[1] / groups) * c.filter[1] + of_tap(1)) * x[1];
        bool counts = of_tap(0) == at(1);
        for (int d = 2; d < rank; ++d) {
          const int64_t position = at(d) * c.stride + of_tap(d) * c.dilation - c.low;
          counts = counts && position >= 0 && position < c.input[d];
          offset += position * x[d];
        }
        if (counts) want[out] += in[0][offset] * in[1][tap];
      }
    }
    std::string command =
        absl::StrCat("{convolution {groups: ", groups, " input ", Array("PARAMETER", 0, count(c.input), c.input, x),
                     " filter ", Array("PARAMETER", 1, count(c.filter), c.filter, w), " result ",
                     Array("RESULT", 0, count(c.result), c.result, y));
    for (int d = 2; d < rank; ++d)
      absl::StrAppend(&command, " window_strides: ", c.stride, " low_padding: ", c.low,
                      " filter_dilations: ", c.dilation);
    EXPECT_TRUE(AreNear(Compute(type_, in, {Flat(count(c.result))}, command + "}}")[0], want, type_)) << command;
  }
  EXPECT_EQ(graphs().refused, 0);
}

TEST_P(Libraries, FourierTransformsAgreeWithTheirDefinition) {
  constexpr int64_t kBatch = 2;
  for (const auto [rows, n] : {std::array<int64_t, 2>{1, 8}, {3, 5}, {4, 6}, {2, 1}}) {
    for (const std::string kind : {"FORWARD", "INVERSE", "REAL_FORWARD", "REAL_INVERSE"}) {
      const bool from_real = kind == "REAL_FORWARD", to_real = kind == "REAL_INVERSE",
                 inverse = kind.ends_with("INVERSE");
      const int64_t in_n = to_real ? n / 2 + 1 : n, out_n = from_real ? n / 2 + 1 : n;
      const int64_t in_count = kBatch * rows * in_n, out_count = kBatch * rows * out_n;
      // The input has split parts, and the result has pairs. No real inverse's input is Hermitian.
      const std::vector<Numbers> in = {Random(in_count), from_real ? Numbers(in_count) : Random(in_count)};
      Numbers want;
      for (int64_t out = 0; out < out_count; ++out) {
        std::complex<double> sum;
        for (int64_t j = 0, first = out / (rows * out_n) * rows * in_n; j < rows * in_n; ++j) {
          const int64_t out_row = out / out_n % rows, in_row = j / in_n;
          const double turns = 1.0 * out_row * in_row / rows + 1.0 * (out % out_n) * (j % in_n) / n;
          const double weight = to_real && 2 * (j % in_n) % n != 0 ? 2 : 1;
          sum += std::complex(in[0][first + j], in[1][first + j]) *
                 std::polar(weight, (inverse ? 2 : -2) * std::numbers::pi * turns);
        }
        if (inverse) sum /= rows * n;
        want.push_back(sum.real());
        if (!to_real) want.push_back(sum.imag());
      }
      const std::string command =
          absl::StrFormat("{fft {kind: %s part_type: '%s' batch: %d lengths: [%d, %d] input %s %s result %s}}", kind,
                          Info(type_).name, kBatch, rows, n, Parameter(0, in_count * width_),
                          from_real ? "" : "input " + Parameter(1, in_count * width_), Result(0, want.size() * width_));
      EXPECT_TRUE(AreNear(Compute(type_, in, {Flat(std::ssize(want))}, command)[0], want, type_)) << command;
    }
  }
  EXPECT_EQ(graphs().refused, 0);
}

// Eigenvectors and singular vectors are fixed only up to a phase.
void DropPhases(const std::vector<cuda::LinalgArray>& arrays, std::vector<Numbers>& parts) {
  auto part = parts.begin();
  for (const cuda::LinalgArray& array : arrays) {
    for (size_t i = 0; i < part->size() && i < part[array.parts - 1].size(); ++i) {
      part[0][i] = array.parts == 1 ? std::abs(part[0][i]) : std::hypot(part[0][i], std::exchange(part[1][i], 0));
    }
    part += array.parts;
  }
}

TEST_P(Libraries, FactorizationsAgreeWithTheHost) {
  const auto check = [&](cuda::LinalgSpec spec, bool spoil_first = false) {
    const cuda::LinalgArrays arrays(spec);
    std::string command = absl::StrFormat(
        "{linalg {routine: %d part_type: '%s' complex: %d batch: %d rows: %d columns: %d reflectors: %d lower: %d "
        "transpose: %d unit_diagonal: %d",
        spec.routine, Info(type_).name, spec.complex, spec.batch, spec.rows, spec.columns, spec.reflectors, spec.lower,
        spec.transpose, spec.unit_diagonal);
    std::vector<Numbers> in;
    std::vector<Shape> shapes;
    std::vector<Tensor> host;
    for (const cuda::LinalgArray& array : arrays.operands) {
      for (int part = 0; part < array.parts; ++part) {
        const int64_t size = array.rows * array.columns;
        Numbers& values = in.emplace_back(Random(spec.batch * size));
        // A heavy, real diagonal of distinct values keeps each problem well conditioned.
        for (int64_t i = 0; i < std::ssize(values); ++i) {
          const int64_t row = i % size / array.columns;
          values[i] = row != i % array.columns ? values[i] / 16 : part == 0 ? 2 + row / 8.0 : 0;
        }
        if (spoil_first) values[0] = -values[0];
        const Tensor& tensor = host.emplace_back(*Tensor::Allocate(Flat(std::ssize(values))));
        width_ == 4 ? (void)std::ranges::copy(values, tensor.elements<float>().begin())
                    : (void)std::ranges::copy(values, tensor.elements<double>().begin());
        absl::StrAppend(&command, " operands ", Parameter(in.size() - 1, tensor.buffer().size()));
      }
    }
    for (const cuda::LinalgArray& array : arrays.results) {
      for (int part = 0; part < array.parts; ++part) {
        shapes.push_back(
            Shape(array.is_integer ? ElementType::kI32 : type_, {spec.batch * array.rows * array.columns}));
        host.push_back(*Tensor::Allocate(shapes.back()));
        absl::StrAppend(&command, " results ", Result(shapes.size() - 1, shapes.back().byte_size()));
      }
    }
    std::vector<void*> buffers;
    buffers.reserve(host.size());
    for (const Tensor& tensor : host) buffers.push_back(tensor.buffer().data());
    cuda::RunOnHost(spec, buffers);
    std::vector<Numbers> want, got = Compute(type_, in, shapes, command + "}}");
    for (size_t i = in.size(); i < host.size(); ++i) want.push_back(ToNumbers(host[i]));
    if (spec.routine >= Linalg::EIGH) {
      DropPhases(arrays.results, got);
      DropPhases(arrays.results, want);
    }
    for (size_t i = 0; i < want.size(); ++i)
      EXPECT_TRUE(AreNear(got[i], want[i], type_)) << "result " << i << " of " << command;
  };

  const int width = static_cast<int>(width_);
  for (bool complex : {false, true}) {
    for (int batch : {1, 3}) {
      for (bool spoil : {false, true}) check({Linalg::CHOLESKY, width, complex, batch, 5, 5}, spoil);
      for (int form = 0; form < 8; ++form) {
        check({Linalg::TRIANGULAR_SOLVE, width, complex, batch, 5, 3, 0, (form & 1) != 0, (form & 2) != 0,
               (form & 4) != 0});
      }
      for (int columns : {3, 5, 7}) check({Linalg::LU, width, complex, batch, 5, columns});
    }
    // Small ones have routines of their own.
    for (auto [rows, columns] : {std::pair(33, 4), {4, 33}, {4, 4}, {7, 4}, {4, 7}}) {
      check({Linalg::QR, width, complex, 2, rows, columns});
      if (rows >= columns) check({Linalg::HOUSEHOLDER_PRODUCT, width, complex, 2, rows, columns, 3});
      if (width == 8) check({Linalg::SVD_THIN, width, complex, 2, rows, columns});
      if (width == 8) check({Linalg::SVD_VALUES, width, complex, 2, rows, columns});
    }
    check({Linalg::TRIDIAGONAL_SOLVE, width, complex, 2, 4, 2});
    if (width == 4) continue;
    for (auto [rows, columns] : {std::pair(33, 32), {32, 33}, {5, 4}, {4, 5}})
      check({Linalg::SVD_FULL, width, complex, 1, rows, columns});
    for (int order : {5, 33}) check({Linalg::EIGH, width, complex, 2, order, order});
    check({Linalg::EIG_BOTH, width, complex, 2, 4, 4});
  }
}

}  // namespace
}  // namespace ferry::gpu
