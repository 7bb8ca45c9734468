#include "compiler/cuda/planner.h"

#include <llvm/Support/SaveAndRestore.h>

#include "compiler/codegen/program_writer.h"
#include "compiler/cuda/launches.h"
#include "compiler/cuda/libraries/library_calls.h"
#include "compiler/cuda/schedule/lower_op.h"
#include "compiler/cuda/schedule/resident.h"
#include "compiler/cuda/schedule/row_loop.h"
#include "compiler/cuda/target/tuning.h"
#include "compiler/report/steps.h"
#include "mlir/hlo/analysis/counted_loop.h"
#include "mlir/io/diagnostics.h"

namespace ferry::cuda {
namespace {

using mlir::Operation;
using mlir::Value;
using proto::cuda::Slice;

bool IsStraight(hlo::WhileOp loop) {
  return llvm::none_of(llvm::concat<Operation>(loop.getCondition().front(), loop.getBody().front()), [](Operation& op) {
    return mlir::isa<hlo::WhileOp, hlo::CaseOp, hlo::SendOp, hlo::RecvOp, hlo::CustomCallOp, hlo::CollectiveOp>(op);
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

class Planner final : public ProgramWriter {
 public:
  Planner(const BufferAssignment& buffers, KernelTable& kernels, proto::Executable& executable)
      : ProgramWriter(buffers, executable), kernels_(kernels), workspace_(buffers.arena_bytes) {
    for (const Slot& slot : buffers.slots) slices_.push_back(Locate(slot));
    executable_.set_arena_bytes(workspace_);
  }

  mlir::FailureOr<Plan> Write(mlir::func::FuncOp function) {
    Plan plan = PlanOf(function.front());
    if (failed_) return mlir::failure();
    return plan;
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
      case Slot::Kind::kConstant:
        return SliceAt(Slice::CONSTANTS, 0, slot.position, slot.bytes);
      case Slot::Kind::kLocal:
        const auto end = workspace_ + static_cast<int64_t>(llvm::alignTo(slot.bytes, kBufferAlignment));
        return SliceAt(Slice::ARENA, 0, std::exchange(workspace_, end), slot.bytes);
    }
  }

  const Slice& SliceOf(Value value) const { return slices_[buffers_.SlotOf(value)]; }

  llvm::SmallVector<Slice, 4> SlicesOf(Operation* op) const {
    return llvm::map_to_vector<4>(llvm::concat<Value>(op->getOperands(), op->getResults()),
                                  [&](Value value) { return SliceOf(value); });
  }

  // The label is for the runtime's messages.
  static Step StepFor(Operation* op, proto::cuda::Command command = {}) {
    const std::string place = PlaceOf(op->getLoc());
    command.set_label(Summarize(*op) + (place.empty() ? "" : " at ") + place);
    return {std::move(command)};
  }

  Step& Add(Operation* op, proto::cuda::Command command = {}) {
    return plan_->emplace_back(StepFor(op, std::move(command)));
  }

  Plan PlanOf(mlir::Block& block, const OpSet& skipped = {}) {
    Plan plan;
    const llvm::SaveAndRestore outside(plan_, &plan);
    llvm::SmallVector<Operation*> run;  // small ops that will share a kernel, without the idle ones between them
    const auto end_run = [&] {
      if (run.size() == 1 && !mlir::isa<hlo::CaseOp>(run[0])) {
        WriteOp(run[0]);
      } else if (!run.empty()) {
        WriteResident(run.front(), run.back());
      }
      run.clear();
    };
    for (Operation& op : block) {
      if (buffers_.IsIdle(&op) || skipped.contains(&op)) continue;
      // Only a copy command allows for two sides that are the same memory.
      const bool joins = !mlir::isa<hlo::WhileOp>(op) && !buffers_.MayBeOneBuffer(&op) && FitsInBlock(&op, buffers_);
      if (!joins || std::ssize(run) == kMaxOpsInRun) end_run();
      joins ? run.push_back(&op) : WriteOp(&op);
    }
    end_run();
    return plan;
  }

  void WriteComputation(Operation* op) override {
    if (IsGenerated(op)) return WritePhases(op, kernels_.CallOf(op));
    if (llvm::any_of(op->getResults(), hlo::SizeOf)) Add(op, LibraryCommand(op, SlicesOf(op)));
  }

  void WriteCopy(hlo::CopyOp copy) override {
    buffers_.MayBeOneBuffer(copy) ? static_cast<void>(Add(copy)) : WritePhases(copy, kernels_.CallOf(copy));
    proto::cuda::Copy& command = *plan_->back().command.mutable_copy();
    *command.mutable_from() = SliceOf(copy.getInput());
    *command.mutable_to() = SliceOf(copy);
  }

  void WriteCase(hlo::CaseOp choice) override {
    Step& step = Add(choice);
    *step.command.mutable_choice()->mutable_index() = SliceOf(choice.getIndex());
    for (mlir::Region& branch : choice.getBranches()) step.inner.push_back(PlanOf(branch.front()));
  }

  void WriteExchange(Operation* op, int64_t index) override {
    proto::cuda::Command& command = Add(op).command;
    proto::cuda::Exchange& exchange = index < 0 ? *command.mutable_collective() : *command.mutable_exchange();
    exchange.set_transfer(index < 0 ? ~index : index);
    for (const Slice& slice : SlicesOf(op)) *exchange.add_values() = slice;
  }

  void WriteWhile(hlo::WhileOp loop) override {
    if (const int64_t rows = IndependentRows(loop))
      return WriteKernel(loop, [&](kernel::Kernel& kernel) { return LowerRowLoop(loop, rows, buffers_, kernel); });
    if (FitsInBlock(loop, buffers_)) return WriteResident(loop, loop);

    mlir::Block &condition = loop.getCondition().front(), &body = loop.getBody().front();
    Step step = StepFor(loop);
    *step.command.mutable_loop()->mutable_flag() = SliceOf(condition.back().getOperand(0));
    step.inner = {PlanOf(condition), PlanOf(body)};
    // Another short counted loop becomes its trips in a row, which a graph runs without ever testing the condition.
    const std::optional<int64_t> trips = hlo::KnownTrips(loop);
    if (!trips || *trips > kMaxUnrolledOps / std::ssize(body.getOperations()) || !IsStraight(loop) ||
        CanBeBundled(step)) {
      return plan_->push_back(std::move(step));
    }
    const Plan trip = PlanOf(body, OnlyForCondition(loop));
    for (int64_t i = 0; i < *trips; ++i) llvm::append_range(*plan_, trip);
  }

  void WriteResident(Operation* first, Operation* last) {
    const auto ops =
        llvm::to_vector(llvm::make_pointer_range(llvm::make_range(first->getIterator(), ++last->getIterator())));
    WriteKernel(first, [&](kernel::Kernel& kernel) { return LowerResident(ops, buffers_, kernel); });
  }

  // `lower` returns the slot of each argument.
  void WriteKernel(Operation* op, llvm::function_ref<std::vector<int>(kernel::Kernel&)> lower) {
    KernelCall call;
    call.named = &kernels_.Add(op, [&](kernel::Kernel& kernel) { call.slots = lower(kernel); });
    WritePhases(op, call);
  }

  // Ops that follow each other get different workspaces, so that they can share launches.
  int64_t TakeWorkspace(int64_t bytes) {
    if (workspace_in_use_ + bytes > kMaxSharedWorkspaceBytes) workspace_in_use_ = 0;
    const int64_t start = workspace_ + std::exchange(workspace_in_use_, workspace_in_use_ + bytes);
    executable_.set_arena_bytes(std::max(executable_.arena_bytes(), start + bytes));
    return start;
  }

  void WritePhases(Operation* op, const KernelCall& call) {
    call.named->needs_code = true;
    const kernel::Kernel& kernel = call.named->kernel;
    const int64_t workspace = TakeWorkspace(kernel.workspace_bytes);
    for (auto [number, phase] : llvm::enumerate(kernel.phases)) {
      Step& step = Add(op);
      step.phase = {call.named, number};
      for (const auto& [index, changes] : ParametersOf(phase, kernel)) {
        const kernel::Buffer& buffer = kernel.buffers[index];
        if (buffer.kind == kernel::Buffer::Kind::kWorkspace) {
          step.arguments.push_back({SliceAt(Slice::ARENA, 0, workspace + buffer.offset, buffer.bytes), changes});
        } else if (const int slot = call.slots[index]; slot == kStopFlagSlot) {
          step.arguments.push_back({SliceAt(Slice::STOP_FLAG, 0, 0, buffer.bytes)});
        } else {
          step.arguments.push_back({slices_[slot], changes});
        }
      }
      if (step.arguments.size() > kMaxParameters) {
        mlir::emitError(op->getLoc()) << "this op needs a kernel that reads " << step.arguments.size()
                                      << " arrays, and the limit on a GPU is " << kMaxParameters;
        failed_ = true;
      }
    }
  }

  KernelTable& kernels_;
  int64_t workspace_;  // where in the arena the buffers start that last for one op
  int64_t workspace_in_use_ = 0;
  std::vector<Slice> slices_;  // of each slot
  Plan* plan_ = nullptr;
  bool failed_ = false;
};

}  // namespace

mlir::FailureOr<Plan> MakePlan(mlir::func::FuncOp function, const BufferAssignment& buffers, KernelTable& kernels,
                               proto::Executable& executable) {
  return Planner(buffers, kernels, executable).Write(function);
}

}  // namespace ferry::cuda
