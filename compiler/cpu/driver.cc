// Small values are stack slots and small kernels are inlined, so LLVM keeps a loop's small state in registers.

#include "compiler/cpu/driver.h"

#include <cstddef>

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/TypeSwitch.h>
#include <llvm/IR/MDBuilder.h>

#include "compiler/cpu/emit_kernel.h"
#include "compiler/cpu/library_calls.h"
#include "compiler/describe.h"
#include "mlir/fusion/storage.h"
#include "mlir/hlo/ops.h"
#include "runtime/abi.h"

namespace ferry::cpu {
namespace {

using abi::Context;
using llvm::BasicBlock;
using mlir::Operation;

// The largest loop-free kernels that are inlined. Outside a loop a call costs nothing, and shares the code.
constexpr int64_t kMaxInlineInLoop = 2000, kMaxInline = 24;

constexpr int64_t kMaxScalarBytes = 8;  // inputs that a call gets a copy of, so that the original stays in a register
constexpr int64_t kMinKernelCopy = 256 << 10;  // copies that are spread over threads

class Driver {
 public:
  Driver(const BufferAssignment& buffers, const StepNumbers* steps, KernelTable& kernels, llvm::Module& module,
         proto::Executable& executable)
      : buffers_(buffers),
        steps_(steps),
        kernels_(kernels),
        module_(module),
        executable_(executable),
        ir_(module.getContext()),
        prologue_(module.getContext()),
        pointers_(buffers.slots.size()) {}

  void Emit(mlir::func::FuncOp function) {
    entry_ = llvm::cast<llvm::Function>(
        module_.getOrInsertFunction(abi::kEntrySymbol, ir_.getInt32Ty(), ir_.getPtrTy()).getCallee());
    entry_->setDoesNotThrow();
    prologue_.SetInsertPoint(NewBlock());
    BasicBlock* start = NewBlock();
    prologue_.SetInsertPoint(prologue_.CreateBr(start));
    arguments_ = prologue_.CreateAlloca(ir_.getPtrTy(), ir_.getInt64(1));
    ir_.SetInsertPoint(start);
    EmitBlock(function.front());
    ir_.CreateRet(ir_.getInt32(0));
    executable_.set_arena_bytes(buffers_.arena_bytes + workspace_bytes_);
  }

 private:
  BasicBlock* NewBlock() { return BasicBlock::Create(ir_.getContext(), "", entry_); }
  llvm::Value* Offset(llvm::Value* base, int64_t bytes) { return ir_.CreateConstGEP1_64(ir_.getInt8Ty(), base, bytes); }

  llvm::Value* LoadPointer(llvm::Value* base, int64_t offset) {
    return prologue_.CreateLoad(ir_.getPtrTy(), prologue_.CreateConstGEP1_64(ir_.getInt8Ty(), base, offset));
  }
  llvm::Value* Field(size_t offset) {
    llvm::Value*& field = fields_[offset];
    if (!field) field = LoadPointer(entry_->getArg(0), static_cast<int64_t>(offset));
    return field;
  }

  llvm::Value* NewLocal(int64_t bytes) {
    llvm::AllocaInst* local = prologue_.CreateAlloca(llvm::ArrayType::get(ir_.getInt8Ty(), bytes));
    local->setAlignment(llvm::Align(std::clamp<int64_t>(llvm::PowerOf2Ceil(bytes), 8, abi::kAlignment)));
    return local;
  }

  llvm::Value* NewLiteral(llvm::StringRef bytes) {
    llvm::Constant* data = llvm::ConstantDataArray::getString(ir_.getContext(), bytes, /*AddNull=*/false);
    auto* literal = new llvm::GlobalVariable(module_, data->getType(), true, llvm::GlobalValue::PrivateLinkage, data);
    literal->setAlignment(llvm::Align(abi::kAlignment));
    return literal;
  }

  llvm::Value* NewConstant(const Slot& slot) {
    if (slot.bytes <= hlo::kMaxSmallBytes) {
      std::string bytes;
      AppendElements(slot.data, bytes);
      return NewLiteral(bytes);
    }
    std::string& constants = *executable_.mutable_constants();
    constants.resize(llvm::alignTo(constants.size(), abi::kAlignment));
    llvm::Value* pointer =
        prologue_.CreateConstGEP1_64(ir_.getInt8Ty(), Field(offsetof(Context, constants)), constants.size());
    AppendElements(slot.data, constants);
    return pointer;
  }

  llvm::Value* PointerTo(int number) {
    const Slot& slot = buffers_.slots[number];
    if (slot.kind == Slot::Kind::kArena) return Offset(Field(offsetof(Context, arena)), slot.position);
    llvm::Value*& pointer = pointers_[number];
    if (pointer) return pointer;
    if (slot.kind == Slot::Kind::kLocal) return pointer = NewLocal(slot.bytes);
    if (slot.kind == Slot::Kind::kConstant) return pointer = NewConstant(slot);
    const size_t list =
        slot.kind == Slot::Kind::kParameter ? offsetof(Context, parameters) : offsetof(Context, results);
    return pointer = LoadPointer(Field(list), slot.position * static_cast<int64_t>(sizeof(void*)));
  }
  llvm::Value* PointerTo(mlir::Value value) { return PointerTo(buffers_.SlotOf(value)); }

  // Lies past the arena's buffers, and lasts for one op.
  llvm::Value* Workspace(int64_t bytes, int64_t scratch_bytes) {
    workspace_bytes_ = std::max(workspace_bytes_, bytes);
    executable_.set_worker_scratch_bytes(std::max(executable_.worker_scratch_bytes(), scratch_bytes));
    return Offset(Field(offsetof(Context, arena)), buffers_.arena_bytes);
  }

  llvm::Value* PassArguments(llvm::ArrayRef<llvm::Value*> pointers) {
    if (pointers.size() > llvm::cast<llvm::ConstantInt>(arguments_->getArraySize())->getZExtValue()) {
      arguments_->setOperand(0, ir_.getInt64(pointers.size()));
    }
    for (auto [number, pointer] : llvm::enumerate(pointers))
      ir_.CreateStore(pointer, Offset(arguments_, number * sizeof(void*)));
    return arguments_;
  }

  llvm::SmallVector<llvm::Value*> PointersOf(Operation* op) {
    return llvm::map_to_vector(llvm::concat<mlir::Value>(op->getOperands(), op->getResults()),
                               [&](mlir::Value value) { return PointerTo(value); });
  }

  llvm::Value* Call(llvm::Type* result, llvm::Value* callee, llvm::ArrayRef<llvm::Value*> arguments) {
    const auto types = llvm::map_to_vector(arguments, [](llvm::Value* argument) { return argument->getType(); });
    return ir_.CreateCall(llvm::FunctionType::get(result, types, false), callee, arguments);
  }

  void ReturnIfNotZero(llvm::Value* flag, llvm::Value* code) {
    BasicBlock *leave = NewBlock(), *go_on = NewBlock();
    ir_.CreateCondBr(ir_.CreateIsNotNull(flag), leave, go_on,
                     llvm::MDBuilder(ir_.getContext()).createUnlikelyBranchWeights());
    llvm::IRBuilder<>(leave).CreateRet(code);
    ir_.SetInsertPoint(go_on);
  }

  void PollStop() {
    llvm::LoadInst* stop = ir_.CreateLoad(ir_.getInt32Ty(), Field(offsetof(Context, stop)));
    stop->setAtomic(llvm::AtomicOrdering::Monotonic);
    ReturnIfNotZero(stop, ir_.getInt32(abi::kStopped));
  }

  // Charges the time from here on to `op`.
  void Mark(Operation* op) {
    if (!steps_) return;
    Workspace(0, 1);
    Call(ir_.getVoidTy(), Field(offsetof(Context, mark_step)), {entry_->getArg(0), ir_.getInt64(steps_->at(op))});
    in_step_ = true;
  }

  // Inlined code is too quick to time, so it is charged to no step.
  void EndStep() {
    if (!std::exchange(in_step_, false)) return;
    Call(ir_.getVoidTy(), Field(offsetof(Context, mark_step)), {entry_->getArg(0), ir_.getInt64(-1)});
  }

  void EmitBlock(mlir::Block& block) {
    for (Operation& op : block.without_terminator()) {
      llvm::TypeSwitch<Operation*>(&op)
          .Case<hlo::ConstantOp, hlo::ReshapeOp, hlo::ViewOp>([](auto) {})
          .Case<hlo::FusionOp, hlo::RowFusionOp>([&](auto) { EmitKernel(&op); })
          .Case([&](hlo::CopyOp copy) { EmitCopy(copy); })
          .Case([&](hlo::WhileOp loop) { EmitWhile(loop); })
          .Case([&](hlo::CaseOp choice) { EmitCase(choice); })
          .Case<hlo::SendOp, hlo::RecvOp>([&](auto transfer) { EmitTransfer(&op, DescribeTransfer(transfer)); })
          .Default([&](Operation*) { EmitLibraryCall(&op); });
      EndStep();
    }
  }

  bool ShouldInline(const NamedKernel& named) const {
    const kernel::Kernel& kernel = *named.kernel;
    auto is_loop = [](const kernel::Statement& statement) { return std::holds_alternative<kernel::Loop>(statement); };
    return named.code_size <= (loop_depth_ > 0 ? kMaxInlineInLoop : kMaxInline) && kernel.phases.size() == 1 &&
           kernel.phases[0].count() == 1 && llvm::none_of(kernel.phases[0].body, is_loop) &&
           kernel.buffers.back().kind == kernel::Buffer::Kind::kArgument;
  }

  void EmitKernel(Operation* op) {
    llvm::SmallMapVector<int, int, 8> argument_of_slot;
    llvm::SmallVector<int> arguments;
    for (mlir::Value value : llvm::concat<mlir::Value>(op->getOperands(), op->getResults())) {
      arguments.push_back(argument_of_slot.insert({buffers_.SlotOf(value), argument_of_slot.size()}).first->second);
    }
    NamedKernel& named = kernels_.KernelFor(op, arguments);
    if (named.kernel->phases.empty()) return;
    auto pointers = llvm::map_to_vector(argument_of_slot, [&](const auto& entry) { return PointerTo(entry.first); });
    if (ShouldInline(named)) return EmitInline(*named.kernel, pointers, kernels_.target(), ir_);

    named.is_called = true;
    Mark(op);
    for (auto [number, argument] : argument_of_slot) {
      const Slot& slot = buffers_.slots[number];
      const bool is_written = llvm::is_contained(llvm::ArrayRef(arguments).take_back(op->getNumResults()), argument);
      if (loop_depth_ == 0 || slot.kind != Slot::Kind::kLocal || slot.bytes > kMaxScalarBytes || is_written) continue;
      llvm::Value* original = std::exchange(pointers[argument], NewLocal(slot.bytes));
      ir_.CreateMemCpy(pointers[argument], {}, original, {}, slot.bytes);
    }
    const KernelMemory memory(*named.kernel);
    if (llvm::Value* workspace = Workspace(memory.workspace_bytes, memory.scratch_bytes); memory.workspace_bytes > 0) {
      pointers.push_back(workspace);
    }
    llvm::Value* list = PassArguments(pointers);
    for (auto [number, phase] : llvm::enumerate(named.kernel->phases)) {
      llvm::Function* task = DeclareTask(module_, named.name, number);
      if (phase.count() == 1) {
        ir_.CreateCall(task, {list, ir_.getInt64(0), ir_.getInt64(1), Field(offsetof(Context, scratch))});
        if (loop_depth_ == 0) PollStop();
      } else {
        Call(ir_.getVoidTy(), Field(offsetof(Context, parallel_for)),
             {entry_->getArg(0), task, list, ir_.getInt64(phase.count())});
        PollStop();
      }
    }
  }

  bool MayBeOneBuffer(hlo::CopyOp copy) const {
    return !buffers_.aliases.empty() && buffers_.slots[buffers_.SlotOf(copy)].kind == Slot::Kind::kResult &&
           buffers_.slots[buffers_.SlotOf(copy.getInput())].kind == Slot::Kind::kParameter;
  }

  void EmitCopy(hlo::CopyOp copy) {
    if (!buffers_.Moves(copy)) return;
    BasicBlock* after = nullptr;
    if (MayBeOneBuffer(copy)) {
      BasicBlock* apart = NewBlock();
      ir_.CreateCondBr(ir_.CreateICmpEQ(PointerTo(copy), PointerTo(copy.getInput())), after = NewBlock(), apart);
      ir_.SetInsertPoint(apart);
    }
    if (hlo::BytesOf(copy) >= kMinKernelCopy) {
      EmitKernel(copy);
    } else {
      if (hlo::BytesOf(copy) > hlo::kMaxSmallBytes) Mark(copy);
      ir_.CreateMemCpy(PointerTo(copy), {}, PointerTo(copy.getInput()), {}, hlo::BytesOf(copy));
    }
    if (!after) return;
    ir_.CreateBr(after);
    ir_.SetInsertPoint(after);
  }

  void EmitWhile(hlo::WhileOp loop) {
    ++loop_depth_;
    BasicBlock *head = NewBlock(), *body = NewBlock();
    ir_.CreateBr(head);
    ir_.SetInsertPoint(head);
    mlir::Block& condition = loop.getCondition().front();
    EmitBlock(condition);
    llvm::Value* flag = ir_.CreateIsNotNull(ir_.CreateLoad(ir_.getInt8Ty(), PointerTo(condition.back().getOperand(0))));
    BasicBlock* test = ir_.GetInsertBlock();
    ir_.SetInsertPoint(body);
    EmitBlock(loop.getBody().front());
    PollStop();
    ir_.CreateBr(head);
    ir_.SetInsertPoint(NewBlock());
    llvm::IRBuilder<>(test).CreateCondBr(flag, body, ir_.GetInsertBlock());
    --loop_depth_;
  }

  void EmitCase(hlo::CaseOp choice) {
    BasicBlock* after = NewBlock();
    llvm::SwitchInst* dispatch =
        ir_.CreateSwitch(ir_.CreateLoad(ir_.getInt32Ty(), PointerTo(choice.getIndex())), after);
    for (mlir::Region& branch : choice.getBranches()) {
      ir_.SetInsertPoint(NewBlock());
      if (&branch == &choice.getBranches().back()) {
        dispatch->setDefaultDest(ir_.GetInsertBlock());
      } else {
        dispatch->addCase(ir_.getInt32(branch.getRegionNumber()), ir_.GetInsertBlock());
      }
      EmitBlock(branch.front());
      ir_.CreateBr(after);
    }
    ir_.SetInsertPoint(after);
  }

  void EmitTransfer(Operation* op, proto::Transfer transfer) {
    Mark(op);
    llvm::Value* index = ir_.getInt64(executable_.transfers_size());
    *executable_.add_transfers() = std::move(transfer);
    llvm::Value* code = Call(ir_.getInt32Ty(), Field(offsetof(Context, transfer)),
                             {entry_->getArg(0), index, PassArguments(PointersOf(op))});
    ReturnIfNotZero(code, code);
  }

  void EmitLibraryCall(Operation* op) {
    const std::optional<LibraryCall> call = AsLibraryCall(op);
    if (!call) llvm::report_fatal_error(op->getName().getStringRef() + " stands outside a fusion");
    Mark(op);
    llvm::SmallVector<llvm::Value*> pointers = PointersOf(op);
    pointers.push_back(Workspace(call->workspace_bytes, call->worker_scratch_bytes));
    llvm::Value*& parameters = parameter_tables_[call->parameters];
    if (!parameters) {
      parameters = NewLiteral(
          {reinterpret_cast<const char*>(call->parameters.data()), call->parameters.size() * sizeof(int64_t)});
    }
    ir_.CreateCall(module_.getOrInsertFunction(call->symbol + SuffixOf(kernels_.target().library_isa), ir_.getVoidTy(),
                                               ir_.getPtrTy(), ir_.getPtrTy(), ir_.getPtrTy()),
                   {entry_->getArg(0), PassArguments(pointers), parameters});
    if (hlo::BytesOf(op->getResult(0)) > hlo::kMaxSmallBytes) PollStop();
  }

  const BufferAssignment& buffers_;
  const StepNumbers* steps_;
  bool in_step_ = false;  // whether the last mark may be that of a step that is over
  KernelTable& kernels_;
  llvm::Module& module_;
  proto::Executable& executable_;
  llvm::IRBuilder<> ir_;
  llvm::IRBuilder<> prologue_;  // for what is done once, on entry
  llvm::Function* entry_ = nullptr;
  llvm::AllocaInst* arguments_ = nullptr;  // the list of buffers for a call; it grows to the longest
  std::vector<llvm::Value*> pointers_;     // of the slots
  std::map<size_t, llvm::Value*> fields_;  // of the context
  std::map<std::vector<int64_t>, llvm::Value*> parameter_tables_;
  int64_t workspace_bytes_ = 0;
  int loop_depth_ = 0;
};

}  // namespace

void EmitDriver(mlir::func::FuncOp function, const BufferAssignment& buffers, const StepNumbers* steps,
                KernelTable& kernels, llvm::Module& module, proto::Executable& executable) {
  Driver(buffers, steps, kernels, module, executable).Emit(function);
}

}  // namespace ferry::cpu
