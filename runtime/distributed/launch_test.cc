#include "runtime/distributed/launch.h"

#include <algorithm>
#include <thread>

#include <gtest/gtest.h>

#include "runtime/cpu/cpu_device.h"
#include "tests/support/expect.h"

namespace ferry {
namespace {

using Kind = Collective::Kind;
using namespace std::chrono_literals;

constexpr int kMembers = 4;
constexpr int64_t kSize = 1000;

// Plays the runs of a program by calling its collectives directly.
class LaunchTest : public testing::Test {
 protected:
  struct Member {
    absl::Status Do(int64_t collective) {
      void* buffers[] = {input.data(), result.data()};
      return peers.Exchange(collective, stream, buffers + (collective == kRecv ? 1 : 0), run);
    }

    int number;
    Peers& peers;
    Stream& stream;
    CancellationManager& run;
    std::vector<int32_t> input = std::vector<int32_t>(kSize), result = std::vector<int32_t>(kSize);
  };

  enum : uint8_t { kSum, kOtherSum, kShift, kSend, kRecv };

  LaunchTest() {
    const std::vector<TensorSpec> array = {{Shape(ElementType::kI32, {kSize})}};
    const std::vector<std::vector<int>> all = {{0, 1, 2, 3}}, ring = {{0, 1}, {1, 2}, {2, 3}, {3, 0}};
    signature_.replicas = kMembers;
    signature_.collectives = {{Kind::kSum, all, 0, array, array},
                              {Kind::kSum, all, 0, array, array},
                              {Kind::kPermute, ring, 0, array, array},
                              {Kind::kSend, ring, 7, array, {}},
                              {Kind::kRecv, ring, 7, {}, array}};
  }

  std::vector<absl::Status> Run(const std::function<absl::Status(Member&)>& program,
                                std::chrono::milliseconds timeout = 60s) {
    Launch launch(signature_, std::vector(kMembers, Launch::Member{0, true}), nullptr, timeout);
    std::vector<absl::Status> outcomes(kMembers);
    std::vector<std::jthread> threads;
    threads.reserve(kMembers);
    for (int number = 0; number < kMembers; ++number) {
      threads.emplace_back([&, number] {
        const std::unique_ptr<Stream> stream = device_->CreateStream();
        Member member{number, launch.PeersOf(number), *stream, runs_[number]};
        outcomes[number] = member.peers.End(program(member), member.run);
      });
    }
    threads.clear();
    return outcomes;
  }

  const std::unique_ptr<Device> device_ = *cpu::CpuPlatform().OpenDevice(0, {.threads = 1});
  Signature signature_;
  CancellationManager runs_[kMembers];
};

TEST_F(LaunchTest, MembersOverwriteTheirMemoryRightAfterEachCollective) {
  const auto outcomes = Run([](Member& member) {
    const int before = (member.number + kMembers - 1) % kMembers;
    for (int round = 0; round < 300; ++round) {
      std::ranges::fill(member.input, round + member.number);
      FERRY_RETURN_IF_ERROR(member.Do(kSum));
      EXPECT_EQ(member.result, std::vector(kSize, kMembers * round + 6));
      FERRY_RETURN_IF_ERROR(member.Do(kShift));
      EXPECT_EQ(member.result, std::vector(kSize, round + before));
      std::ranges::fill(member.input, -member.number);
      FERRY_RETURN_IF_ERROR(member.Do(kSend));
      std::ranges::fill(member.input, 99);
      FERRY_RETURN_IF_ERROR(member.Do(kRecv));
      EXPECT_EQ(member.result, std::vector(kSize, -before));
    }
    return absl::OkStatus();
  });
  EXPECT_EQ(outcomes, std::vector(kMembers, absl::OkStatus()));
}

TEST_F(LaunchTest, OneFailureEndsAll) {
  for (const absl::Status& outcome :
       Run([](Member& m) { return m.number == 2 ? absl::DataLossError("broken") : m.Do(kSum); }))
    EXPECT_TRUE(FailsWith(outcome, "broken"));
}

TEST_F(LaunchTest, DifferentCollectivesDoNotMatch) {
  for (const absl::Status& outcome : Run([](Member& m) { return m.Do(m.number == 1 ? kOtherSum : kSum); }))
    EXPECT_TRUE(FailsWith(outcome, "a different collective"));
}

TEST_F(LaunchTest, AMemberThatEndsEarlyIsNoticedAtOnce) {
  const auto outcomes = Run([](Member& m) { return m.number == 0 ? absl::OkStatus() : m.Do(kSum); });
  for (int number = 1; number < kMembers; ++number)
    EXPECT_TRUE(FailsWith(outcomes[number], "ended without taking part"));
}

TEST_F(LaunchTest, ADeadlockEndsAtTheTimeOut) {
  for (const absl::Status& outcome : Run([](Member& m) { return m.Do(kRecv); }, 20ms))
    EXPECT_TRUE(FailsWith(outcome, "FERRY_COLLECTIVE_TIMEOUT"));
}

TEST_F(LaunchTest, CancellingOneRunEndsAll) {
  const std::jthread canceller([&] {
    std::this_thread::sleep_for(10ms);
    runs_[3].StartCancel();
  });
  for (const absl::Status& outcome : Run([](Member& m) { return m.Do(kRecv); }))
    EXPECT_TRUE(FailsWith(outcome, "cancelled"));
}

}  // namespace
}  // namespace ferry
