#include "compiler/cuda/commands.h"

#include <llvm/Support/SaveAndRestore.h>

#include "compiler/codegen/program_writer.h"
#include "compiler/cuda/libraries/library_calls.h"
#include "compiler/cuda/schedule/lower_op.h"
#include "compiler/cuda/schedule/resident.h"
#include "compiler/cuda/schedule/row_loop.h"
#include "compiler/cuda/target/tuning.h"
#include "compiler/report/steps.h"
#include "mlir/hlo/analysis/counted_loop.h"
#include "mlir/io/diagnostics.h"
#include "runtime/os/abi.h"

namespace ferry::cuda {
namespace {

using mlir::Operation;
using mlir::Value;
using proto::cuda::Sequence;
using proto::cuda::Slice;

Slice SliceAt(Slice::Space space, int64_t index, int64_t offset, int64_t bytes) {
  Slice slice;
  slice.set_space(space);
  slice.set_index(index);
  slice.set_offset(offset);
  slice.set_bytes(bytes);
  return slice;
}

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

class CommandWriter final : public ProgramWriter {
 public:
  CommandWriter(const BufferAssignment& buffers, KernelTable& kernels, proto::Executable& executable)
      : ProgramWriter(buffers, executable), kernels_(kernels), workspace_(buffers.arena_bytes) {
    for (const Slot& slot : buffers.slots) slices_.push_back(Locate(slot));
    executable_.set_arena_bytes(workspace_);
  }

  mlir::FailureOr<Modules> Write(mlir::func::FuncOp function) {
    WriteBlock(function.front(), *executable_.mutable_cuda()->mutable_main());
    if (failed_) return mlir::failure();
    return std::move(modules_);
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
        const auto end = workspace_ + static_cast<int64_t>(llvm::alignTo(slot.bytes, abi::kAlignment));
        return SliceAt(Slice::ARENA, 0, std::exchange(workspace_, end), slot.bytes);
    }
  }

  const Slice& SliceOf(Value value) const { return slices_[buffers_.SlotOf(value)]; }

  llvm::SmallVector<Slice, 4> SlicesOf(Operation* op) const {
    return llvm::map_to_vector<4>(llvm::concat<Value>(op->getOperands(), op->getResults()),
                                  [&](Value value) { return SliceOf(value); });
  }

  // The label is for the runtime's messages.
  proto::cuda::Command& Add(Operation* op, proto::cuda::Command command = {}) {
    const std::string place = PlaceOf(op->getLoc());
    command.set_label(Summarize(*op) + (place.empty() ? "" : " at ") + place);
    return *sequence_->add_commands() = std::move(command);
  }

  void WriteBlock(mlir::Block& block, Sequence& sequence, const OpSet& skipped = {}) {
    const llvm::SaveAndRestore outside(sequence_, &sequence);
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
  }

  void WriteComputation(Operation* op) override {
    if (IsGenerated(op)) return WriteLaunches(op, kernels_.CallOf(op));
    if (llvm::any_of(op->getResults(), hlo::SizeOf)) Add(op, LibraryCommand(op, SlicesOf(op)));
  }

  void WriteCopy(hlo::CopyOp copy) override {
    proto::cuda::Copy& command = *Add(copy).mutable_copy();
    *command.mutable_from() = SliceOf(copy.getInput());
    *command.mutable_to() = SliceOf(copy);
  }

  void WriteCase(hlo::CaseOp choice) override {
    proto::cuda::Case& command = *Add(choice).mutable_choice();
    *command.mutable_index() = SliceOf(choice.getIndex());
    for (mlir::Region& branch : choice.getBranches()) WriteBlock(branch.front(), *command.add_branches());
  }

  void WriteExchange(Operation* op, int64_t index) override {
    proto::cuda::Exchange& command = index < 0 ? *Add(op).mutable_collective() : *Add(op).mutable_exchange();
    command.set_transfer(index < 0 ? ~index : index);
    for (const Slice& slice : SlicesOf(op)) *command.add_values() = slice;
  }

  void WriteWhile(hlo::WhileOp loop) override {
    if (const int64_t rows = IndependentRows(loop))
      return WriteKernel(loop, [&](kernel::Kernel& kernel) { return LowerRowLoop(loop, rows, buffers_, kernel); });
    if (FitsInBlock(loop, buffers_)) return WriteResident(loop, loop);

    // A short counted loop becomes its trips in a row, which a graph runs without ever testing the condition.
    mlir::Block& body = loop.getBody().front();
    const std::optional<int64_t> trips = hlo::KnownTrips(loop);
    if (trips && *trips <= kMaxUnrolledOps / std::ssize(body.getOperations()) && IsStraight(loop)) {
      Sequence trip;
      WriteBlock(body, trip, OnlyForCondition(loop));
      for (int64_t i = 0; i < *trips; ++i) sequence_->MergeFrom(trip);
      return;
    }
    proto::cuda::While& command = *Add(loop).mutable_loop();
    WriteBlock(loop.getCondition().front(), *command.mutable_condition());
    *command.mutable_flag() = SliceOf(loop.getCondition().front().back().getOperand(0));
    WriteBlock(body, *command.mutable_body());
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
    WriteLaunches(op, call);
  }

  int ModuleOf(NamedKernel& named) {
    if (!std::exchange(named.needs_code, true)) {
      if (modules_.empty() || last_module_size_ > kModuleSize) {
        modules_.emplace_back();
        last_module_size_ = 0;
      }
      modules_.back().push_back(&named);
      last_module_size_ += named.code_size;
    }
    return module_of_.try_emplace(&named, modules_.size() - 1).first->second;
  }

  void WriteLaunches(Operation* op, const KernelCall& call) {
    const kernel::Kernel& kernel = call.named->kernel;
    executable_.set_arena_bytes(std::max(executable_.arena_bytes(), workspace_ + kernel.workspace_bytes));
    for (auto [number, phase] : llvm::enumerate(kernel.phases)) {
      proto::cuda::Launch& command = *Add(op).mutable_launch();
      command.set_module(ModuleOf(*call.named));
      command.set_kernel(call.named->SymbolOf(number));
      command.add_grid(phase.tasks);
      command.add_block(phase.threads());
      command.set_dynamic_shared_bytes(phase.private_bytes);
      for (const auto& [index, changes] : ParametersOf(phase, kernel)) {
        const kernel::Buffer& buffer = kernel.buffers[index];
        Slice& argument = *command.add_arguments();
        if (buffer.kind == kernel::Buffer::Kind::kWorkspace) {
          argument = SliceAt(Slice::ARENA, 0, workspace_ + buffer.offset, buffer.bytes);
        } else {
          const int slot = call.slots[index];
          argument = slot == kStopFlagSlot ? SliceAt(Slice::STOP_FLAG, 0, 0, buffer.bytes) : slices_[slot];
        }
      }
      if (command.arguments_size() > kMaxParameters) {
        mlir::emitError(op->getLoc()) << "this op needs a kernel that reads " << command.arguments_size()
                                      << " arrays, and the limit on a GPU is " << kMaxParameters;
        failed_ = true;
      }
    }
  }

  KernelTable& kernels_;
  int64_t workspace_;          // where in the arena the buffers start that last for one op
  std::vector<Slice> slices_;  // of each slot
  Sequence* sequence_ = nullptr;
  Modules modules_;
  llvm::DenseMap<const NamedKernel*, int> module_of_;
  int64_t last_module_size_ = 0;
  bool failed_ = false;
};

}  // namespace

mlir::FailureOr<Modules> WriteCommands(mlir::func::FuncOp function, const BufferAssignment& buffers,
                                       KernelTable& kernels, proto::Executable& executable) {
  return CommandWriter(buffers, kernels, executable).Write(function);
}

}  // namespace ferry::cuda
