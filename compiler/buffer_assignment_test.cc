#include "compiler/buffers/buffer_assignment.h"

#include <random>

#include <absl/strings/str_replace.h>
#include <gtest/gtest.h>
#include <mlir/Pass/PassManager.h>

#include "compiler/buffers/arena.h"
#include "compiler/cpu/backend.h"
#include "mlir/hlo/ir/ops.h"
#include "mlir/io/read.h"
#include "mlir/phases.h"

namespace ferry {
namespace {

constexpr int64_t kArrayBytes = 4000;

struct Outcome {
  int copies_in_loops = 0;  // of arrays
  int copies_outside = 0;
  int64_t arena_bytes = 0;
  std::map<int64_t, int64_t> result_of_parameter;
};

// In `program`, $A is an array of kArrayBytes, $E a slice of one element, and $I an index.
Outcome Assign(const std::string& program, llvm::ArrayRef<int64_t> donated = {}) {
  mlir::MLIRContext context;
  const auto module = ReadProgram(
      absl::StrReplaceAll(program, {{"$A", "tensor<1000xf32>"}, {"$E", "tensor<1xf32>"}, {"$I", "tensor<i32>"}}),
      "test", context);
  EXPECT_TRUE(module.ok()) << module.status();
  mlir::PassManager passes(&context);
  for (const Phase& phase : kPhases) {
    for (const PassInfo* pass : phase.passes()) passes.addPass(CreatePass(*pass, cpu::FusionTarget()));
  }
  EXPECT_TRUE(mlir::succeeded(passes.run(module->get())));
  mlir::func::FuncOp function = *module->get().getOps<mlir::func::FuncOp>().begin();
  const BufferAssignment buffers = *AssignBuffers(function, /*alignment=*/64, donated, /*lodges_in_results=*/true);
  Outcome outcome{.arena_bytes = buffers.arena_bytes};
  for (const Alias& alias : buffers.aliases) outcome.result_of_parameter[alias.parameter] = alias.result;
  function.walk([&](hlo::CopyOp copy) {
    if (hlo::BytesOf(copy) < kArrayBytes || buffers.SlotOf(copy) == buffers.SlotOf(copy.getInput())) return;
    ++(copy->getParentOfType<hlo::WhileOp>() ? outcome.copies_in_loops : outcome.copies_outside);
  });
  return outcome;
}

// Two arrays of state, %a and %b; `body` makes %next_a and %next_b.
Outcome AssignLoop(const std::string& body) {
  return Assign(R"(
    func.func @main(%x: $A, %y: $A, %n: $I, %j: $I) -> ($A, $A) {
      %one = stablehlo.constant dense<1> : $I
      %r:3 = stablehlo.while(%i = %one, %a = %x, %b = %y) : $I, $A, $A
      cond {
        %more = stablehlo.compare LT, %i, %n : ($I, $I) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      } do {)" + body +
                R"(
        %next_i = stablehlo.add %i, %one : $I
        stablehlo.return %next_i, %next_a, %next_b : $I, $A, $A
      }
      return %r#1, %r#2 : $A, $A
    })");
}

TEST(AssignBuffers, ElementwiseStateIsUpdatedInTheResultsBuffers) {
  const Outcome outcome = AssignLoop(R"(
    %next_a = stablehlo.add %a, %b : $A
    %next_b = stablehlo.multiply %a, %b : $A)");
  EXPECT_EQ(outcome.copies_in_loops, 0);
  EXPECT_EQ(outcome.copies_outside, 2);  // parameters are never written
  EXPECT_EQ(outcome.arena_bytes, 0);
}

TEST(AssignBuffers, SwappingTwoElementsCopiesNoArray) {
  const Outcome outcome = AssignLoop(R"(
    %at_i = stablehlo.dynamic_slice %a, %i, sizes = [1] : ($A, $I) -> $E
    %at_j = stablehlo.dynamic_slice %a, %j, sizes = [1] : ($A, $I) -> $E
    %half = stablehlo.dynamic_update_slice %a, %at_j, %i : ($A, $E, $I) -> $A
    %next_a = stablehlo.dynamic_update_slice %half, %at_i, %j : ($A, $E, $I) -> $A
    %next_b = stablehlo.add %b, %a : $A)");
  EXPECT_EQ(outcome.copies_in_loops, 0);
}

TEST(AssignBuffers, APartThatIsReadAroundAnUpdateCopiesNoArray) {
  const Outcome outcome = AssignLoop(R"(
    %early = stablehlo.dynamic_slice %a, %i, sizes = [1] : ($A, $I) -> $E
    %half = "stablehlo.case"(%i) ({
      %item = stablehlo.slice %b [0:1] : ($A) -> $E
      %updated = stablehlo.dynamic_update_slice %a, %item, %i : ($A, $E, $I) -> $A
      stablehlo.return %updated : $A
    }, {
      stablehlo.return %a : $A
    }) : ($I) -> $A
    %more = stablehlo.dynamic_update_slice %half, %early, %j : ($A, $E, $I) -> $A
    %late = stablehlo.dynamic_slice %half, %n, sizes = [1] : ($A, $I) -> $E
    %next_a = stablehlo.dynamic_update_slice %more, %late, %i : ($A, $E, $I) -> $A
    %next_b = stablehlo.add %b, %b : $A)");
  EXPECT_EQ(outcome.copies_in_loops, 0);
}

TEST(AssignBuffers, AnUpdateInOneBranchIsInPlace) {
  const Outcome outcome = AssignLoop(R"(
    %item = stablehlo.dynamic_slice %b, %i, sizes = [1] : ($A, $I) -> $E
    %next_a = "stablehlo.case"(%i) ({
      stablehlo.return %a : $A
    }, {
      %updated = stablehlo.dynamic_update_slice %a, %item, %i : ($A, $E, $I) -> $A
      stablehlo.return %updated : $A
    }, {
      stablehlo.return %a : $A
    }) : ($I) -> $A
    %next_b = stablehlo.add %b, %b : $A)");
  EXPECT_EQ(outcome.copies_in_loops, 0);
}

TEST(AssignBuffers, StateThatIsReadOutOfOrderIsNotOverwritten) {
  const Outcome outcome = AssignLoop(R"(
    %next_a = stablehlo.reverse %a, dims = [0] : $A
    %next_b = stablehlo.add %b, %b : $A)");
  EXPECT_EQ(outcome.copies_in_loops, 1);
}

TEST(AssignBuffers, SwappedStateGoesThroughATemporary) {
  const Outcome outcome = AssignLoop(R"(
    %next_a = stablehlo.reshape %b : ($A) -> $A
    %next_b = stablehlo.reshape %a : ($A) -> $A)");
  EXPECT_EQ(outcome.copies_in_loops, 3);
}

TEST(AssignBuffers, AChainOfTemporariesTakesTurnsInTwoBuffers) {
  std::string program = "func.func @main(%v0: $A, %m: tensor<1000x1000xf32>) -> $A {\n";
  for (int i = 0; i < 10; ++i) {
    program += "%v" + std::to_string(i + 1) + " = stablehlo.dot_general %m, %v" + std::to_string(i) +
               ", contracting_dims = [1] x [0] : (tensor<1000x1000xf32>, $A) -> $A\n";
  }
  const Outcome outcome = Assign(program + "return %v10 : $A }");
  EXPECT_EQ(outcome.copies_outside, 0);
  EXPECT_EQ(outcome.arena_bytes / kArrayBytes, 2);
}

using Aliases = std::map<int64_t, int64_t>;

TEST(AssignBuffers, ADonatedParameterIsUpdatedInPlace) {
  const Outcome outcome = Assign(R"(
    func.func @main(%x: $A, %y: $A, %item: $E, %i: $I) -> ($A, $A) {
      %sum = stablehlo.add %x, %x : $A
      %updated = stablehlo.dynamic_update_slice %y, %item, %i : ($A, $E, $I) -> $A
      return %updated, %sum : $A, $A
    })",
                                 {0, 1});
  EXPECT_EQ(outcome.result_of_parameter, (Aliases{{0, 1}, {1, 0}}));
  EXPECT_EQ(outcome.copies_outside, 2);  // into the results, for a caller that keeps its arguments
  EXPECT_EQ(outcome.arena_bytes, 0);
}

TEST(AssignBuffers, DonatedStateKeepsItsOrder) {
  const Outcome outcome = Assign(R"(
    func.func @main(%weights: $A, %moment: $A, %gradient: $A) -> ($A, $A) {
      %next = stablehlo.add %moment, %gradient : $A
      %moved = stablehlo.subtract %weights, %next : $A
      return %moved, %next : $A, $A
    })",
                                 {0, 1});
  EXPECT_EQ(outcome.result_of_parameter, (Aliases{{0, 0}, {1, 1}}));
}

TEST(AssignBuffers, ADonationThatWouldCostACopyIsNotUsed) {
  const Outcome outcome = Assign(R"(
    func.func @main(%x: $A, %unused: $A) -> $A {
      %reversed = stablehlo.reverse %x, dims = [0] : $A
      return %reversed : $A
    })",
                                 {0, 1});
  EXPECT_EQ(outcome.result_of_parameter, Aliases());
  EXPECT_EQ(outcome.copies_outside, 0);
}

TEST(AssignBuffers, ATemporaryLiesInAResultThatIsWrittenLater) {
  const Outcome outcome = Assign(R"(
    func.func @main(%x: $A, %m: tensor<1000x1000xf32>) -> $A {
      %a = stablehlo.dot_general %m, %x, contracting_dims = [1] x [0] : (tensor<1000x1000xf32>, $A) -> $A
      %b = stablehlo.dot_general %m, %a, contracting_dims = [1] x [0] : (tensor<1000x1000xf32>, $A) -> $A
      %c = stablehlo.dot_general %m, %b, contracting_dims = [1] x [0] : (tensor<1000x1000xf32>, $A) -> $A
      return %c : $A
    })");
  EXPECT_EQ(outcome.arena_bytes / kArrayBytes, 1);
}

TEST(FindHosts, GuestsFitAndLeaveInTime) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto some_blocks = [&] {
    std::vector<ArenaBlock> blocks(8);
    for (ArenaBlock& block : blocks) {
      const int first = static_cast<int>(random() % 20);
      block = {.first_use = first,
               .last_use = first + static_cast<int>(random() % 5),
               .bytes = 8 * static_cast<int64_t>(1 + random() % 100),
               .element_bytes = 4 << random() % 2};
    }
    return blocks;
  };
  int guests = 0;
  for (int round = 0; round < 200; ++round) {
    const std::vector<ArenaBlock> blocks = some_blocks(), hosts = some_blocks();
    const std::vector<int> host_of = FindHosts(blocks, hosts);
    for (size_t i = 0; i < blocks.size(); ++i) {
      if (host_of[i] < 0) continue;
      ++guests;
      const ArenaBlock &guest = blocks[i], &host = hosts[host_of[i]];
      EXPECT_LT(guest.last_use, host.first_use);
      EXPECT_LE(guest.bytes, host.bytes);
      EXPECT_LE(guest.element_bytes, host.element_bytes);
      for (size_t j = 0; j < i; ++j) {
        EXPECT_TRUE(host_of[j] != host_of[i] || blocks[j].last_use < guest.first_use ||
                    guest.last_use < blocks[j].first_use);
      }
    }
  }
  EXPECT_GT(guests, 200);
}

TEST(PackArena, BlocksThatAreLiveTogetherNeverOverlap) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<ArenaBlock> blocks(500);
  for (int i = 0; i < 500; ++i) {
    blocks[i] = {i, i + static_cast<int>(random() % 20), static_cast<int64_t>(random() % 9000)};
  }
  const int64_t size = PackArena(blocks, /*alignment=*/64);
  EXPECT_LT(size, 20 * 9000);
  const std::vector<FreeRoom> rooms = FindFreeRoom(blocks, size, /*alignment=*/64);
  for (const ArenaBlock& a : blocks) {
    EXPECT_EQ(a.offset % 64, 0);
    EXPECT_LE(a.offset + a.bytes, size);
    for (int time = a.first_use; time <= a.last_use; ++time) {
      const FreeRoom& room = rooms.at(time);
      ASSERT_LE(a.offset + a.bytes, room.top);
      ASSERT_TRUE(a.offset + a.bytes <= room.gap || room.gap + room.gap_bytes <= a.offset);
    }
    for (const ArenaBlock& b : blocks) {
      if (&a < &b && b.first_use <= a.last_use)
        ASSERT_TRUE(a.offset + a.bytes <= b.offset || b.offset + b.bytes <= a.offset);
    }
  }
}

TEST(PackArena, ASmallBlockDoesNotSplitTheRoomOfLargeOnes) {
  std::vector<ArenaBlock> blocks = {{0, 1, 6400}, {1, 4, 64}, {2, 3, 9600}};
  EXPECT_EQ(PackArena(blocks, /*alignment=*/64), 9664);
  EXPECT_EQ(blocks[1].offset, 9600);
  const std::vector<FreeRoom> rooms = FindFreeRoom(blocks, 9664, /*alignment=*/64);
  EXPECT_EQ(rooms.at(0).OffsetFor(9000), 6400);
  EXPECT_EQ(rooms.at(3).OffsetFor(9000), 9664);
  EXPECT_EQ(rooms.at(4).OffsetFor(9000), 0);
}

}  // namespace
}  // namespace ferry
