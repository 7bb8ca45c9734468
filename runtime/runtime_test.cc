#include <sched.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <thread>
#include <vector>

#include "runtime/async/async_value.h"
#include "runtime/async/cancellation.h"
#include "runtime/core/host_allocator.h"
#include "runtime/core/shape.h"
#include "runtime/os/host_limits.h"
#include "tests/support/expect.h"

namespace ferry {
namespace {

using enum ElementType;
using std::chrono::milliseconds;

constexpr int64_t kMiB = 1 << 20;

TEST(ElementType, IsFoundByEachOfItsNames) {
  for (const ElementInfo& info : ElementTypes()) {
    for (auto column :
         {&ElementInfo::name, &ElementInfo::numpy_name, &ElementInfo::npy_code, &ElementInfo::safetensors}) {
      EXPECT_EQ(FindElementType(column, info.*column), *(info.*column) ? std::optional(info.type) : std::nullopt);
    }
  }
}

TEST(ElementType, DecodesTheExtremesOfEachFloat) {
  const struct {
    ElementType type;
    uint64_t largest_bits;
    double largest, smallest;
  } cases[] = {
      {kF4E2M1FN, 0x7, 6, 0.5},
      {kF6E2M3FN, 0x1f, 7.5, 0.125},
      {kF6E3M2FN, 0x1f, 28, 0.0625},
      {kF8E3M4, 0x6f, 15.5, 0x1p-6},
      {kF8E4M3, 0x77, 240, 0x1p-9},
      {kF8E4M3FN, 0x7e, 448, 0x1p-9},
      {kF8E4M3FNUZ, 0x7f, 240, 0x1p-10},
      {kF8E4M3B11FNUZ, 0x7f, 30, 0x1p-13},
      {kF8E5M2, 0x7b, 57344, 0x1p-16},
      {kF8E5M2FNUZ, 0x7f, 57344, 0x1p-17},
      {kF8E8M0FNU, 0xfe, 0x1p127, 0x1p-126},
      {kBF16, 0x7f7f, 0x1.fep127, 0x1p-133},
      {kF16, 0x7bff, 65504, 0x1p-24},
      {kF32, 0x7f7fffff, 0x1.fffffep127, 0x1p-149},
      {kF64, 0x7fefffffffffffff, 0x1.fffffffffffffp1023, 0x1p-1074},
  };
  for (const auto& [type, largest_bits, largest, smallest] : cases) {
    EXPECT_EQ(DecodeFloat(type, largest_bits), largest) << Info(type).name;
    EXPECT_EQ(DecodeFloat(type, 1), smallest) << Info(type).name;
  }
  EXPECT_EQ(DecodeFloat(kF8E5M2, 0xfc), -HUGE_VAL);
  EXPECT_EQ(DecodeFloat(kF8E8M0FNU, 0), 0x1p-127);
  EXPECT_TRUE(std::isnan(DecodeFloat(kF8E4M3FN, 0xff)) && std::isnan(DecodeFloat(kF8E4M3FNUZ, 0x80)));
}

TEST(Shape, KnowsItsSizeAndRefusesImpossibleOnes) {
  EXPECT_EQ(Shape(kC64, {2, 3}).byte_size(), 48);
  EXPECT_EQ(Shape(kI4, {5}).byte_size(), 5);
  EXPECT_EQ(Shape(kF32, {}).element_count(), 1);
  EXPECT_EQ(Shape(kU8, {0, 2}).ToString(), "ui8[0,2]");
  EXPECT_TRUE(FailsWith(Shape::Create(kF32, std::vector<int64_t>{2, -1}), "negative"));
  EXPECT_TRUE(FailsWith(Shape::Create(kF32, std::vector<int64_t>{0, INT64_MAX / 2}), "too large"));
}

TEST(HostAllocator, GivesAlignedMemoryOfEverySizeAndReusesIt) {
  HostAllocator allocator(64 * kMiB, 64 * kMiB);
  for (int64_t bytes = 0; bytes < 9 * kMiB; bytes += 1 + bytes / 7) {
    char* data = Buffer::Allocate(allocator, bytes)->data();
    const Buffer again = *Buffer::Allocate(allocator, bytes);
    ASSERT_EQ(again.data(), data);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(data) % 64, 0);
    EXPECT_EQ(allocator.use()->in_use, bytes);
    std::fill_n(data, bytes, 1);
  }
  EXPECT_EQ(allocator.use()->in_use, 0);
  EXPECT_GT(allocator.use()->cached, 0);
  allocator.Trim();
  EXPECT_EQ(allocator.use()->cached, 0);
}

TEST(HostAllocator, StaggersLargeBlocks) {
  HostAllocator allocator(64 * kMiB, 0);
  for (int64_t bytes : {kMiB / 16, 4 * kMiB}) {
    std::set<uintptr_t> page_offsets;
    for (int i = 0; i < 8; ++i)
      page_offsets.insert(reinterpret_cast<uintptr_t>(Buffer::Allocate(allocator, bytes)->data()) % 4096);
    EXPECT_EQ(page_offsets.size(), 8);
  }
}

TEST(HostAllocator, KeepsToItsLimits) {
  HostAllocator allocator(16 * kMiB, 6 * kMiB);
  for (int64_t bytes = kMiB; bytes < 8 * kMiB; bytes += kMiB / 2) {
    ASSERT_OK(Buffer::Allocate(allocator, bytes).status());
    EXPECT_LE(allocator.use()->cached, 6 * kMiB);
  }
  const Buffer most = *Buffer::Allocate(allocator, 15 * kMiB);
  EXPECT_LE(allocator.use()->cached, kMiB);
  EXPECT_TRUE(FailsWith(allocator.Allocate(2 * kMiB), "cannot allocate 2 MiB with 15 MiB of 16 MiB in use"));
  EXPECT_TRUE(FailsWith(allocator.Allocate(INT64_MAX), "RESOURCE_EXHAUSTED"));
}

CgroupLimits LimitsOf(const std::vector<std::pair<std::string, std::string>>& files) {
  const std::filesystem::path root = testing::TempDir() + "/cgroup_root";
  std::filesystem::remove_all(root);
  for (const auto& [path, text] : files) {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text << "\n";
  }
  return ReadCgroupLimits(root.c_str());
}

TEST(HostLimits, TakesTheTightestOfNestedVersion2Groups) {
  const CgroupLimits limits = LimitsOf({{"proc/self/cgroup", "0::/a/b"},
                                        {"sys/fs/cgroup/a/cpu.max", "150000 100000"},
                                        {"sys/fs/cgroup/a/memory.max", "max"},
                                        {"sys/fs/cgroup/a/b/cpu.max", "max 100000"},
                                        {"sys/fs/cgroup/a/b/memory.max", "4096"}});
  EXPECT_EQ(limits.cpus, 1.5);
  EXPECT_EQ(limits.memory_bytes, 4096);
}

TEST(HostLimits, ReadsAVersion1GroupThatIsMountedAtTheTop) {
  const auto cpus_with_quota = [](const char* quota) {
    return LimitsOf({{"proc/self/cgroup", "5:pids:/docker/x\n4:cpu,cpuacct:/docker/x"},
                     {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota},
                     {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"}})
        .cpus;
  };
  EXPECT_EQ(cpus_with_quota("300000"), 3);
  EXPECT_EQ(cpus_with_quota("-1"), std::nullopt);
}

TEST(HostLimits, ThreadCountFollowsTheEnvironmentAndThenTheAffinityMask) {
  setenv("FERRY_NUM_THREADS", "7", 1);
  EXPECT_EQ(*DefaultThreadCount(), 7);
  setenv("FERRY_NUM_THREADS", "many", 1);
  EXPECT_TRUE(FailsWith(DefaultThreadCount(), "FERRY_NUM_THREADS: 'many'"));
  unsetenv("FERRY_NUM_THREADS");
  std::jthread([] {
    cpu_set_t one = {};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(*DefaultThreadCount(), 1);
  }).join();
}

TEST(AsyncValue, IsSetOnceAndTellsEarlyAndLateListeners) {
  const AsyncValue<int> value;
  int sum = 0;
  const auto add = [&](const absl::StatusOr<int>& result) { sum += *result; };
  value.AndThen(add);
  EXPECT_FALSE(value.IsAvailable());
  std::jthread setter([value] { value.Set(5); });
  EXPECT_EQ(*value.Await(), 5);
  setter.join();
  value.Set(absl::InternalError("late"));
  value.AndThen(add);
  EXPECT_TRUE(value.IsConcrete());
  EXPECT_EQ(sum, 10);
}

TEST(Cancellation, RunsEachRegisteredCallbackOnceWithTheFirstCause) {
  CancellationManager manager;
  std::string log;
  const auto logger = [&](const char* name) {
    return [&log, name](const absl::Status& cause) { absl::StrAppend(&log, name, cause.message()); };
  };
  manager.RegisterCallback(logger("a"));
  manager.DeregisterCallback(manager.RegisterCallback(logger("b")));
  CancellationManager::Token own = 0;
  own = manager.RegisterCallback([&](const absl::Status&) { manager.DeregisterCallback(own); });
  manager.StartCancel(absl::AbortedError("1"));
  manager.StartCancel(absl::AbortedError("2"));
  manager.RegisterCallback(logger("c"));
  EXPECT_EQ(log, "a1c1");
  EXPECT_NE(*manager.stop_flag(), 0);
}

TEST(Cancellation, GoesFromParentsToChildrenOnly) {
  CancellationManager parent;
  CancellationManager(&parent).StartCancel();
  EXPECT_OK(parent.status());
  CancellationManager child(&parent), grandchild(&child);
  parent.StartCancel(absl::AbortedError("why"));
  EXPECT_TRUE(FailsWith(grandchild.status(), "why"));
  EXPECT_TRUE(CancellationManager(&parent).IsCancelled());
}

TEST(Cancellation, DeregisteringWaitsForARunningCallback) {
  CancellationManager manager;
  Event started;
  bool finished = false;
  const auto token = manager.RegisterCallback([&](const absl::Status&) {
    started.Resolve(absl::OkStatus());
    std::this_thread::sleep_for(milliseconds(10));
    finished = true;
  });
  const std::jthread canceller([&] { manager.StartCancel(); });
  EXPECT_OK(started.Await());
  manager.DeregisterCallback(token);
  EXPECT_TRUE(finished);
}

TEST(Cancellation, ADeadlineEndsAWaitButDoesNotHoldUpDestruction) {
  const Deadline now = std::chrono::steady_clock::now();
  Event never;
  EXPECT_TRUE(FailsWith(CancellationManager(nullptr, now + milliseconds(5)).Await(never), "DEADLINE_EXCEEDED"));
  EXPECT_TRUE(CancellationManager(nullptr, now).IsCancelled());
  EXPECT_FALSE(CancellationManager(nullptr, now + std::chrono::hours(1)).IsCancelled());
}

}  // namespace
}  // namespace ferry
