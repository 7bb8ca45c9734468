#include "runtime/library/testing.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cfloat>
#include <deque>
#include <random>

#include "runtime/library/library.h"

namespace ferry::library {
namespace {

Isa tested_isa = Isa::baseline;

class GuardedBuffer {
 public:
  explicit GuardedBuffer(int64_t size) : size_(size), usable_(RoundUp(size, getpagesize())) {
    base_ =
        static_cast<char*>(mmap(nullptr, usable_ + 2 * getpagesize(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    Allow(PROT_READ | PROT_WRITE);
    std::memset(base_ + getpagesize(), 0xff, usable_);
  }
  GuardedBuffer(const GuardedBuffer&) = delete;
  ~GuardedBuffer() { munmap(base_, usable_ + 2 * getpagesize()); }

  void Allow(int protection) { mprotect(base_ + getpagesize(), usable_, protection); }
  char* data() const { return base_ + getpagesize() + usable_ - size_; }

 private:
  int64_t size_, usable_;
  char* base_;
};

struct TestContext : abi::Context {
  char* other_scratch;
};

void RunWhole(abi::Context* context, abi::Task task, void* const* arguments, int64_t count) {
  task(arguments, 0, count, context->scratch);
}

void RunBackwards(abi::Context* context, abi::Task task, void* const* arguments, int64_t count) {
  context->parallel_for = [](abi::Context*, abi::Task, void* const*, int64_t) { FAIL() << "a task forked"; };
  for (int64_t i = count - 1; i >= 0; --i) {
    task(arguments, i, i + 1, i % 2 ? context->scratch : static_cast<TestContext*>(context)->other_scratch);
  }
  context->parallel_for = RunBackwards;
}

template <typename T>
Bytes PlaneOf(const Numbers& numbers, int part) {
  Bytes plane(numbers.size() * sizeof(T));
  for (size_t i = 0; i < numbers.size(); ++i) {
    const T value = part == 0 ? numbers[i].real() : numbers[i].imag();
    std::memcpy(&plane[i * sizeof(T)], &value, sizeof(T));
  }
  return plane;
}

template <typename T>
double ElementOf(const Bytes& plane, size_t i) {
  T value;
  std::memcpy(&value, &plane[i * sizeof(T)], sizeof(T));
  return value;
}

}  // namespace

void IsaTest::SetUp() { tested_isa = GetParam(); }

std::vector<Isa> HostIsas() {
  std::vector<Isa> isas;
  for (const Isa isa : {Isa::baseline, Isa::avx2, Isa::avx512}) {
    if (isa <= HostIsa()) isas.push_back(isa);
  }
  return isas;
}

std::vector<Bytes> RunCall(const Call& call, const std::vector<Bytes>& operands,
                           const std::vector<int64_t>& result_bytes, Overwrites overwrites) {
  const abi::LibraryKernel routine = FindRoutine(call.symbol + SuffixOf(tested_isa));
  const auto run = [&](auto parallel_for, int64_t threads, size_t parts_in_place = 0) {
    std::deque<GuardedBuffer> memory;
    std::vector<void*> buffers;
    const auto allocate = [&](int64_t size) { return memory.emplace_back(size).data(); };
    for (const Bytes& operand : operands) {
      buffers.push_back(allocate(operand.size()));
      std::ranges::copy(operand, memory.back().data());
      if (!overwrites.spoils) memory.back().Allow(PROT_READ);
    }
    for (const int64_t bytes : result_bytes) buffers.push_back(allocate(bytes));
    for (size_t part = 0; part < parts_in_place; ++part) {
      memory[overwrites.operand + part].Allow(PROT_READ | PROT_WRITE);
      buffers[operands.size() + overwrites.result + part] = buffers[overwrites.operand + part];
    }
    buffers.push_back(allocate(RoundUp(call.workspace_bytes, abi::kAlignment)));
    TestContext context = {};
    context.scratch = allocate(RoundUp(call.worker_scratch_bytes, abi::kAlignment));
    context.other_scratch = allocate(RoundUp(call.worker_scratch_bytes, abi::kAlignment));
    context.parallel_for = parallel_for;
    context.threads = threads;
    routine(&context, buffers.data(), call.parameters.data());

    std::vector<Bytes> results;
    for (size_t i = 0; i < result_bytes.size(); ++i) {
      const char* result = static_cast<char*>(buffers[operands.size() + i]);
      results.emplace_back(result, result + result_bytes[i]);
    }
    return results;
  };
  std::vector<Bytes> results = run(RunWhole, 1);
  EXPECT_TRUE(results == run(RunBackwards, 256)) << "the results depend on how the work is shared";
  EXPECT_TRUE(overwrites.parts == 0 || results == run(RunBackwards, 256, overwrites.parts)) << "they differ in place";
  return results;
}

Numbers RandomNumbers(int64_t count, bool complex) {
  std::mt19937 random(count);
  std::uniform_real_distribution<float> uniform(-1, 1);
  Numbers numbers(count);
  for (auto& number : numbers) number = {uniform(random), complex ? uniform(random) : 0};
  return numbers;
}

void AppendPlanes(const Numbers& numbers, int part_bytes, bool complex, std::vector<Bytes>& planes) {
  for (int part = 0; part < (complex ? 2 : 1); ++part) {
    planes.push_back(part_bytes == 4 ? PlaneOf<float>(numbers, part) : PlaneOf<double>(numbers, part));
  }
}

Numbers FromPlanes(const std::vector<Bytes>& planes, int part_bytes) {
  const auto element = part_bytes == 4 ? ElementOf<float> : ElementOf<double>;
  Numbers numbers(planes[0].size() / part_bytes);
  for (size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = {element(planes[0], i), planes.size() == 2 ? element(planes[1], i) : 0};
  }
  return numbers;
}

double Epsilon(int part_bytes) { return part_bytes == 4 ? FLT_EPSILON : DBL_EPSILON; }

void ForEachType(int64_t batch, int64_t n, const std::function<void(const Matrices&)>& check) {
  for (const int part_bytes : {4, 8}) {
    for (const bool complex : {false, true}) {
      SCOPED_TRACE(testing::Message() << batch << " of size " << n << ", " << part_bytes << " bytes, complex "
                                      << complex);
      check({part_bytes, complex, batch, n});
    }
  }
}

}  // namespace ferry::library
