#include "compiler/cuda/commands.h"

#include "compiler/cuda/library_calls.h"
#include "compiler/cuda/lower_op.h"
#include "compiler/cuda/resident.h"
#include "compiler/cuda/row_loop.h"
#include "compiler/cuda/tuning.h"
#include "compiler/describe.h"
#include "compiler/structure.h"
#include "mlir/fusion/counted_loop.h"
#include "runtime/abi.h"

namespace ferry::cuda {
namespace {

using mlir::Operation;
using mlir::Value;
using proto::cuda::Sequence;
using proto::cuda::Slice;

// In LLVM's instructions: enough to repay starting ptxas once more.
constexpr int64_t kModuleSize = 4000;

// What is left of a Routine once its kernels are written.
struct Launches {
  int module;
  std::vector<Launch> launches;
  std::vector<kernel::Buffer> buffers;
};

Slice SliceAt(Slice::Space space, int64_t index, int64_t offset, int64_t bytes) {
  Slice slice;
  slice.set_space(space);
  slice.set_index(index);
  slice.set_offset(offset);
  slice.set_bytes(bytes);
  return slice;
}

int64_t Take(int64_t& used, int64_t bytes) {
  return std::exchange(used, used + static_cast<int64_t>(llvm::alignTo(bytes, abi::kAlignment)));
}

bool IsStraight(hlo::WhileOp loop) {
  return llvm::none_of(llvm::concat<Operation>(loop.getCondition().front(), loop.getBody().front()), [](Operation& op) {
    return mlir::isa<hlo::WhileOp, hlo::CaseOp, hlo::SendOp, hlo::RecvOp, hlo::CollectiveOp>(op);
  });
}

using OpSet = llvm::SmallPtrSet<Operation*, 8>;

// The ops of a straight loop's body that none of its results depends on, such as the step of its counter.
OpSet OnlyForCondition(hlo::WhileOp loop) {
  mlir::Block& body = loop.getBody().front();
  OpSet unneeded(llvm::from_range, llvm::make_pointer_range(body));
  llvm::SetVector<Value> needed;
  for (auto [result, state] : llvm::zip(loop.getResults(), body.getArguments())) {
    if (!result.use_empty()) needed.insert(state);
  }
  for (size_t i = 0; i < needed.size(); ++i) {
    auto state = mlir::dyn_cast<mlir::BlockArgument>(needed[i]);
    if (state && state.getOwner() == &body) needed.insert(body.back().getOperand(state.getArgNumber()));
    if (Operation* maker = needed[i].getDefiningOp(); unneeded.erase(maker)) needed.insert_range(maker->getOperands());
  }
  return unneeded;
}

class CommandWriter {
 public:
  CommandWriter(const BufferAssignment& buffers, std::deque<KernelModule>& modules, proto::Executable& executable)
      : buffers_(buffers), modules_(modules), executable_(executable), workspace_(buffers.arena_bytes) {
    for (const Slot& slot : buffers.slots) slices_.push_back(Locate(slot));
    executable_.set_arena_bytes(workspace_);
  }

  mlir::LogicalResult Write(mlir::func::FuncOp function) {
    WriteBlock(function.front(), *executable_.mutable_cuda()->mutable_main());
    return mlir::failure(failed_);
  }

 private:
  Slice Locate(const Slot& slot) {
    switch (slot.kind) {
      case Slot::Kind::kParameter:
        return SliceAt(Slice::PARAMETER, slot.position, 0, slot.bytes);
      case Slot::Kind::kResult:
        return SliceAt(Slice::RESULT, slot.position, 0, slot.bytes);
      case Slot::Kind::kArena:
        return SliceAt(Slice::ARENA, 0, slot.position, slot.bytes);
      case Slot::Kind::kLocal:
        return SliceAt(Slice::ARENA, 0, Take(workspace_, slot.bytes), slot.bytes);
      case Slot::Kind::kConstant:
        std::string& constants = *executable_.mutable_constants();
        const auto offset = static_cast<int64_t>(llvm::alignTo(constants.size(), abi::kAlignment));
        constants.resize(offset);
        AppendElements(slot.data, constants);
        return SliceAt(Slice::CONSTANTS, 0, offset, slot.bytes);
    }
  }

  const Slice& SliceOf(Value value) const { return slices_[buffers_.SlotOf(value)]; }

  llvm::SmallVector<Slice, 4> SlicesOf(Operation* op) const {
    return llvm::map_to_vector<4>(llvm::concat<Value>(op->getOperands(), op->getResults()),
                                  [&](Value value) { return SliceOf(value); });
  }

  // Names the user's line, for the runtime's messages.
  static proto::cuda::Command& Add(Sequence& sequence, Operation* op, proto::cuda::Command command = {}) {
    command.set_label(op->getName().stripDialect().str());
    if (auto place = op->getLoc()->findInstanceOf<mlir::FileLineColLoc>()) {
      command.set_label(command.label() + " at line " + std::to_string(place.getLine()));
    }
    return *sequence.add_commands() = std::move(command);
  }

  // A run may give a donated parameter and its result the same memory, which only a copy command allows for.
  bool MayBeOneBuffer(Operation* op) const {
    return !buffers_.aliases.empty() && mlir::isa<hlo::CopyOp>(op) &&
           SliceOf(op->getOperand(0)).space() == Slice::PARAMETER && SliceOf(op->getResult(0)).space() == Slice::RESULT;
  }

  void WriteBlock(mlir::Block& block, Sequence& sequence, const OpSet& skipped = {}) {
    llvm::SmallVector<Operation*> run;  // small ops that will share a kernel, without the idle ones between them
    const auto end_run = [&] {
      if (run.size() == 1 && !mlir::isa<hlo::CaseOp>(run[0])) {
        WriteOp(run[0], sequence);
      } else if (!run.empty()) {
        WriteResident(run.front(), run.back(), sequence);
      }
      run.clear();
    };
    for (Operation& op : block) {
      if (IsIdle(&op, buffers_) || skipped.contains(&op)) continue;
      const bool joins = !mlir::isa<hlo::WhileOp>(op) && !MayBeOneBuffer(&op) && FitsInBlock(&op, buffers_);
      if (!joins || std::ssize(run) == kMaxOpsInRun) end_run();
      joins ? run.push_back(&op) : WriteOp(&op, sequence);
    }
    end_run();
  }

  void WriteOp(Operation* op, Sequence& sequence) {
    llvm::TypeSwitch<Operation*>(op)
        .Case([&](hlo::WhileOp loop) { WriteWhile(loop, sequence); })
        .Case([&](hlo::CaseOp choice) {
          proto::cuda::Case& command = *Add(sequence, op).mutable_choice();
          *command.mutable_index() = SliceOf(choice.getIndex());
          for (mlir::Region& branch : choice.getBranches()) WriteBlock(branch.front(), *command.add_branches());
        })
        .Case([&](hlo::CopyOp copy) {
          proto::cuda::Copy& command = *Add(sequence, op).mutable_copy();
          *command.mutable_from() = SliceOf(copy.getInput());
          *command.mutable_to() = SliceOf(copy);
        })
        .Case<hlo::SendOp, hlo::RecvOp>([&](auto transfer) {
          proto::cuda::Exchange& command = *Add(sequence, op).mutable_exchange();
          command.set_transfer(executable_.transfers_size());
          *executable_.add_transfers() = DescribeTransfer(transfer);
          for (const Slice& slice : SlicesOf(op)) *command.add_values() = slice;
        })
        .Case([&](hlo::CollectiveOp collective) {
          proto::cuda::Exchange& command = *Add(sequence, op).mutable_collective();
          command.set_transfer(executable_.collectives_size());
          *executable_.add_collectives() = DescribeCollective(collective);
          for (const Slice& slice : SlicesOf(op)) *command.add_values() = slice;
        })
        .Default([&](Operation*) {
          if (IsGenerated(op)) return WriteKernels(op, sequence);
          if (llvm::any_of(op->getResults(), hlo::SizeOf)) Add(sequence, op, LibraryCommand(op, SlicesOf(op)));
        });
  }

  void WriteWhile(hlo::WhileOp loop, Sequence& sequence) {
    if (const int64_t rows = IndependentRows(loop)) {
      std::vector<int> slots;
      const Launches launches = Lower([&](Routine& routine) { slots = LowerRowLoop(loop, rows, buffers_, routine); });
      return WriteLaunches(loop, launches, slots, sequence);
    }
    if (FitsInBlock(loop, buffers_)) return WriteResident(loop, loop, sequence);

    // A short counted loop becomes its trips in a row, which a graph runs without ever testing the condition.
    mlir::Block& body = loop.getBody().front();
    const std::optional<int64_t> trips = hlo::KnownTrips(loop);
    if (trips && *trips <= kMaxUnrolledOps / std::ssize(body.getOperations()) && IsStraight(loop)) {
      Sequence trip;
      WriteBlock(body, trip, OnlyForCondition(loop));
      for (int64_t i = 0; i < *trips; ++i) sequence.MergeFrom(trip);
      return;
    }
    proto::cuda::While& command = *Add(sequence, loop).mutable_loop();
    WriteBlock(loop.getCondition().front(), *command.mutable_condition());
    *command.mutable_flag() = SliceOf(loop.getCondition().front().back().getOperand(0));
    WriteBlock(body, *command.mutable_body());
  }

  Launches Lower(llvm::function_ref<void(Routine&)> lower) {
    if (modules_.empty() || modules_.back().module.getInstructionCount() > kModuleSize) {
      modules_.emplace_back().context.setDiscardValueNames(true);
    }
    Routine routine{.name = "ferry_kernel" + std::to_string(routines_++), .module = &modules_.back().module};
    lower(routine);
    return {static_cast<int>(modules_.size()) - 1, std::move(routine.launches), std::move(routine.kernel.buffers)};
  }

  void WriteKernels(Operation* op, Sequence& sequence) {
    llvm::SmallMapVector<int, int, 8> argument_of_slot;
    llvm::SmallVector<int> arguments;
    for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults())) {
      arguments.push_back(argument_of_slot.insert({buffers_.SlotOf(value), argument_of_slot.size()}).first->second);
    }
    const auto [entry, is_new] = by_structure_.try_emplace(StructureOf(op, arguments));
    if (is_new) entry->second = Lower([&](Routine& routine) { LowerOp(op, arguments, routine); });
    WriteLaunches(op, entry->second, llvm::to_vector(llvm::make_first_range(argument_of_slot)), sequence);
  }

  void WriteResident(Operation* first, Operation* last, Sequence& sequence) {
    const auto ops =
        llvm::to_vector(llvm::make_pointer_range(llvm::make_range(first->getIterator(), ++last->getIterator())));
    std::vector<int> slots;
    const Launches launches = Lower([&](Routine& routine) { slots = LowerResident(ops, buffers_, routine); });
    WriteLaunches(first, launches, slots, sequence);
  }

  void WriteLaunches(Operation* op, const Launches& launches, llvm::ArrayRef<int> slots, Sequence& sequence) {
    llvm::SmallDenseMap<int, Slice> slices;
    for (auto [buffer, slot] : llvm::enumerate(slots)) {
      slices[static_cast<int>(buffer)] =
          slot == kStopFlagSlot ? SliceAt(Slice::STOP_FLAG, 0, 0, sizeof(int32_t)) : slices_[slot];
    }
    int64_t end = workspace_;
    for (auto [number, buffer] : llvm::enumerate(launches.buffers)) {
      if (buffer.kind != kernel::Buffer::Kind::kShared) continue;
      slices[static_cast<int>(number)] = SliceAt(Slice::ARENA, 0, Take(end, buffer.bytes), buffer.bytes);
    }
    executable_.set_arena_bytes(std::max(executable_.arena_bytes(), end));

    for (const Launch& launch : launches.launches) {
      if (std::ssize(launch.buffers) > kMaxParameters) {
        mlir::emitError(op->getLoc()) << "this op needs a kernel that reads " << launch.buffers.size()
                                      << " arrays, and the limit on a GPU is " << kMaxParameters;
        failed_ = true;
      }
      proto::cuda::Launch& command = *Add(sequence, op).mutable_launch();
      command.set_module(launches.module);
      command.set_kernel(launch.kernel);
      command.add_grid(launch.blocks);
      command.add_block(launch.threads);
      command.set_dynamic_shared_bytes(launch.shared_bytes);
      for (int buffer : launch.buffers) *command.add_arguments() = slices.at(buffer);
    }
  }

  const BufferAssignment& buffers_;
  std::deque<KernelModule>& modules_;
  proto::Executable& executable_;
  int64_t workspace_;          // where in the arena the buffers start that last for one op
  std::vector<Slice> slices_;  // of each slot
  std::map<Structure, Launches> by_structure_;
  int routines_ = 0;
  bool failed_ = false;
};

}  // namespace

mlir::LogicalResult WriteCommands(mlir::func::FuncOp function, const BufferAssignment& buffers,
                                  std::deque<KernelModule>& modules, proto::Executable& executable) {
  return CommandWriter(buffers, modules, executable).Write(function);
}

}  // namespace ferry::cuda
