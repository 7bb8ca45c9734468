#include "runtime/os/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <latch>
#include <numeric>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

namespace ferry {
namespace {

template <typename Body>
void ParallelFor(ThreadPool& pool, int64_t count, Body body, char* scratch = nullptr, int64_t scratch_stride = 0) {
  void* arguments[] = {&body};
  const abi::Task task = [](void* const* arguments, int64_t begin, int64_t end, char* scratch) {
    (*static_cast<Body*>(arguments[0]))(begin, end, scratch);
  };
  pool.ParallelFor(task, arguments, count, scratch, scratch_stride);
}

void ExpectEachIterationOnce(ThreadPool& pool, int64_t count, int rounds) {
  std::vector<int> visits(count);
  for (int round = 0; round < rounds; ++round) {
    ParallelFor(pool, count, [&](int64_t begin, int64_t end, char*) {
      EXPECT_LT(begin, end);
      for (int64_t i = begin; i < end; ++i) ++visits[i];
    });
  }
  EXPECT_EQ(std::ranges::count(visits, rounds), count) << pool.threads() << " threads";
}

TEST(ThreadPool, CoversEachIterationOnce) {
  for (int threads : {1, 2, 3, 8}) {
    ThreadPool pool(threads);
    for (int count = 0; count < 140; ++count) ExpectEachIterationOnce(pool, count, 30);
    ExpectEachIterationOnce(pool, 1'000'003, 2);
  }
}

TEST(ThreadPool, CoversEachIterationOnceWith256Threads) {
  ThreadPool pool(256);
  for (int count : {2, 5, 6, 21, 22, 255, 256, 257, 100'003}) ExpectEachIterationOnce(pool, count, 5);
}

TEST(ThreadPool, CoversCountsBeyond32Bits) {
  ThreadPool pool(3);
  constexpr int64_t kCount = (int64_t{1} << 45) + 7;
  std::atomic<int64_t> covered = 0;
  ParallelFor(pool, kCount, [&](int64_t begin, int64_t end, char*) { covered += end - begin; });
  EXPECT_EQ(covered, kCount);
}

TEST(ThreadPool, ServesConcurrentCallers) {
  ThreadPool pool(3);
  std::vector<std::jthread> callers;
  for (int count : {2, 17, 64, 1000})
    callers.emplace_back([&pool, count] { ExpectEachIterationOnce(pool, count, 2000); });
}

// Each iteration waits for all the others, so each must have a thread, and that is the owner of its share.
TEST(ThreadPool, WakesSleepingWorkersAndGivesEachItsOwnScratchAndALargeStack) {
  ThreadPool pool(100);
  for (const int count : {4, 100, 6, 22, 86}) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    std::string scratch(pool.threads(), 0), numbers = scratch;
    std::iota(numbers.begin(), numbers.begin() + count, 1);
    std::latch all_arrived(count);
    const auto meet = [&](int64_t begin, int64_t, char* own) {
      char stack[2 << 20];
      std::memset(stack, 1, sizeof(stack));
      all_arrived.arrive_and_wait();
      *own = static_cast<char>(begin + stack[begin]);
    };
    ParallelFor(pool, count, meet, scratch.data(), 1);
    EXPECT_EQ(scratch, numbers);
  }
}

TEST(ThreadPool, LeavesOutTheThreadsThatThereIsNoWorkFor) {
  ThreadPool pool(16);
  for (const int useful : {16, 4, 1, 3}) {
    std::vector<char> scratch(pool.threads());
    std::atomic<int64_t> done = 0;
    void* const arguments[] = {&done};
    const abi::Task task = [](void* const* given, int64_t begin, int64_t end, char* own) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      *own = 1, *static_cast<std::atomic<int64_t>*>(given[0]) += end - begin;
    };
    pool.ParallelFor(task, arguments, 1001, scratch.data(), 1, useful);
    EXPECT_EQ(done, 1001);
    EXPECT_EQ(std::count(scratch.begin() + useful, scratch.end(), 1), 0);
  }
}

TEST(ThreadPool, TakesOverTheShareOfAThreadThatIsStuck) {
  ThreadPool pool(2);
  std::atomic<int64_t> done = 0;
  ParallelFor(pool, 1000, [&](int64_t begin, int64_t end, char*) {
    while (begin == 0 && done != 1000 - end) std::this_thread::yield();
    done += end - begin;
  });
  EXPECT_EQ(done, 1000);
}

}  // namespace
}  // namespace ferry
