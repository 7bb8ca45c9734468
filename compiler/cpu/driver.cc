// Small values are stack slots and small kernels are inlined, so LLVM keeps a loop's small state in registers.

#include "compiler/cpu/driver.h"

#include <cstddef>

#include <llvm/IR/MDBuilder.h>
#include <llvm/Support/SaveAndRestore.h>

#include "compiler/codegen/describe.h"
#include "compiler/codegen/program_writer.h"
#include "compiler/cpu/emit/emit_kernel.h"
#include "compiler/cpu/forks.h"
#include "compiler/cpu/library_calls.h"
#include "compiler/cpu/overlap.h"
#include "compiler/cpu/parts.h"
#include "compiler/cpu/schedule/lower_fusion.h"
#include "compiler/cpu/target/tuning.h"
#include "mlir/fusion/storage.h"
#include "mlir/hlo/analysis/access.h"
#include "mlir/hlo/ir/overlap.h"
#include "mlir/hlo/ir/reasons.h"
#include "runtime/os/abi.h"
#include "runtime/os/process_limits.h"

namespace ferry::cpu {
namespace {

using abi::Context;
using llvm::BasicBlock;
using mlir::Operation;

// The function of an hlo.for_each.
struct Callee {
  std::string name;
  int64_t arena_bytes = 0;
};

// What the functions of one driver share.
struct Program {
  const BufferAssignment& buffers;
  const Target& target;
  KernelTable& kernels;
  proto::Executable& executable;
  std::vector<DriverFunction> functions;
  std::map<std::vector<int64_t>, std::string> parameter_tables;  // and their symbols
  std::map<Operation*, Callee> callees;
};

// What those share that have one context: the entry, or the function of an hlo.for_each, and its parts.
struct Scope {
  const Parts parts;
  int64_t arena_bytes;
  int64_t scratch_bytes = 0;
  bool is_task = false;  // and so has one thread
  const StepNumbers* steps = nullptr;
  llvm::DenseSet<Operation*> needless_forks;
  int64_t forks = 0;  // kernels so far that fork
};

Scope ScopeOf(mlir::func::FuncOp function, const BufferAssignment& buffers, int64_t bytes_of_buffers) {
  Parts parts = CutIntoParts(function, buffers);
  const int64_t arena_bytes = parts.arena_bytes + bytes_of_buffers;
  return {std::move(parts), arena_bytes};
}

// Where a function is called from.
struct Surroundings {
  int loop_depth = 0;
  std::optional<int64_t> own_workspace;  // of a loop that overlaps others
};

llvm::Function* DeclareDriverFunction(llvm::Module& module, llvm::StringRef name) {
  llvm::IRBuilder<> ir(module.getContext());
  auto* function =
      llvm::cast<llvm::Function>(module.getOrInsertFunction(name, ir.getInt32Ty(), ir.getPtrTy()).getCallee());
  function->setDoesNotThrow();
  return function;
}

// Adds one function to the program, from the context to a status.
class FunctionWriter final : public ProgramWriter {
 public:
  FunctionWriter(Program& program, Scope& scope, llvm::StringRef name, Surroundings surroundings)
      : ProgramWriter(program.buffers, program.executable),
        program_(program),
        scope_(scope),
        number_(program.functions.size()),
        module_(program.functions.emplace_back(std::make_unique<LoneModule>()).code->module),
        function_(DeclareDriverFunction(module_, name)),
        ir_(module_.getContext()),
        prologue_(NewBlock()),
        loop_depth_(surroundings.loop_depth),
        own_workspace_(surroundings.own_workspace) {
    program.functions[number_].repeats = loop_depth_ > 0;
    ir_.SetInsertPoint(NewBlock());
    prologue_.SetInsertPoint(prologue_.CreateBr(ir_.GetInsertBlock()));
    arguments_ = prologue_.CreateAlloca(ir_.getPtrTy(), ir_.getInt64(1));
  }

  void WriteEntry(mlir::Block& block) && {
    EmitBlock(block);
    ir_.CreateRet(ir_.getInt32(0));
  }

  void WritePart(Operation* first, Operation* end) && {
    copies_shared_locals_ =
        std::any_of(first->getIterator(), end->getIterator(), [](Operation& op) { return hlo::HoldsLoop(&op); });
    EmitOps(first, end);
    for (auto [number, pointer] : pointers_) {
      if (parts_.arena_positions.contains(number))
        ir_.CreateMemCpy(SharedLocal(ir_, number), {}, pointer, {}, buffers_.slots[number].bytes);
    }
    ir_.CreateRet(ir_.getInt32(0));
  }

 private:
  BasicBlock* NewBlock() { return BasicBlock::Create(ir_.getContext(), "", function_); }
  llvm::Value* Offset(llvm::Value* base, int64_t bytes) { return ir_.CreateConstGEP1_64(ir_.getInt8Ty(), base, bytes); }

  llvm::Value* LoadPointer(llvm::Value* base, int64_t offset) {
    return prologue_.CreateLoad(ir_.getPtrTy(), prologue_.CreateConstGEP1_64(ir_.getInt8Ty(), base, offset));
  }
  llvm::Value* Field(size_t offset) {
    llvm::Value*& field = fields_[offset];
    if (!field) field = LoadPointer(function_->getArg(0), static_cast<int64_t>(offset));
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
    if (slot.data && slot.bytes <= hlo::kMaxSmallBytes) {  // as part of the code, where LLVM can fold it
      std::string bytes;
      AppendElements(slot.data, bytes);
      return NewLiteral(bytes);
    }
    return prologue_.CreateConstGEP1_64(ir_.getInt8Ty(), Field(offsetof(Context, constants)), slot.position);
  }

  llvm::Value* SharedLocal(llvm::IRBuilder<>& at, int number) {
    return at.CreateConstGEP1_64(at.getInt8Ty(), Field(offsetof(Context, arena)), parts_.arena_positions.at(number));
  }

  llvm::Value* InArena(int64_t offset) { return Offset(Field(offsetof(Context, arena)), parts_.arena_bytes + offset); }

  llvm::Value* PointerTo(int number) {
    const Slot& slot = buffers_.slots[number];
    if (slot.kind == Slot::Kind::kArena) return InArena(slot.position);
    const bool is_shared = parts_.arena_positions.contains(number);
    if (is_shared && !copies_shared_locals_) return SharedLocal(ir_, number);
    llvm::Value*& pointer = pointers_[number];
    if (pointer) return pointer;
    if (slot.kind == Slot::Kind::kLocal) {
      pointer = NewLocal(slot.bytes);
      if (is_shared) prologue_.CreateMemCpy(pointer, {}, SharedLocal(prologue_, number), {}, slot.bytes);
      return pointer;
    }
    if (slot.kind == Slot::Kind::kConstant) return pointer = NewConstant(slot);
    const size_t list =
        slot.kind == Slot::Kind::kParameter ? offsetof(Context, parameters) : offsetof(Context, results);
    return pointer = LoadPointer(Field(list), slot.position * static_cast<int64_t>(sizeof(void*)));
  }
  llvm::Value* PointerTo(mlir::Value value) { return PointerTo(buffers_.SlotOf(value)); }

  // Lies where no buffer is live, and lasts for one op.
  llvm::Value* Workspace(Operation* op, int64_t bytes, int64_t scratch_bytes) {
    const int64_t start = own_workspace_.value_or(buffers_.free_room.lookup(op).OffsetFor(bytes));
    scope_.arena_bytes = std::max(scope_.arena_bytes, parts_.arena_bytes + start + bytes);
    scope_.scratch_bytes = std::max(scope_.scratch_bytes, scratch_bytes);
    return InArena(start);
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

  void Choose(llvm::Value* condition, llvm::function_ref<void()> then, llvm::function_ref<void()> otherwise) {
    BasicBlock *yes = NewBlock(), *no = NewBlock(), *after = NewBlock();
    ir_.CreateCondBr(condition, yes, no);
    for (const auto& [block, emit] : {std::pair(yes, then), {no, otherwise}}) {
      ir_.SetInsertPoint(block);
      emit();
      ir_.CreateBr(after);
    }
    ir_.SetInsertPoint(after);
  }

  void PollStop() {
    llvm::LoadInst* stop = ir_.CreateLoad(ir_.getInt32Ty(), Field(offsetof(Context, stop)));
    stop->setAtomic(llvm::AtomicOrdering::Monotonic);
    ReturnIfNotZero(stop, ir_.getInt32(abi::kStopped));
  }

  void TellObserver(int64_t step) {
    llvm::Value* mark_step = Field(offsetof(Context, mark_step));
    BasicBlock *tell = NewBlock(), *go_on = NewBlock();
    ir_.CreateCondBr(ir_.CreateIsNotNull(mark_step), tell, go_on,
                     llvm::MDBuilder(ir_.getContext()).createUnlikelyBranchWeights());
    ir_.SetInsertPoint(tell);
    Call(ir_.getVoidTy(), mark_step, {function_->getArg(0), ir_.getInt64(step)});
    ir_.CreateBr(go_on);
    ir_.SetInsertPoint(go_on);
  }

  // Charges the time from here on to `op`.
  void Mark(Operation* op) {
    if (!steps_) return;
    TellObserver(steps_->at(op));
    in_step_ = true;
  }

  // Inlined code is too quick to time, so it is charged to no step.
  void EndStep() {
    if (std::exchange(in_step_, false)) TellObserver(-1);
  }

  void EmitBlock(mlir::Block& block) {
    for (Operation* op = &block.front(); op != &block.back();) {
      if (const auto loops = hlo::OverlappingFrom(op); !loops.empty()) {
        EmitOverlapping(loops);
        op = loops.back()->getNextNode();
      } else if (Operation* end = parts_.ends.lookup(op)) {
        CallPart(DefinePart(std::exchange(op, end), end));
      } else {
        EmitOps(op, op->getNextNode());
        op = op->getNextNode();
      }
    }
  }

  // They run in order while their steps are watched, and where their own kernels would keep more threads busy.
  void EmitOverlapping(llvm::ArrayRef<Operation*> loops) {
    const int64_t forks_before = scope_.forks;
    const auto parts = llvm::map_to_vector(loops, [&](Operation* loop) -> llvm::Value* {
      const llvm::SaveAndRestore keep(own_workspace_,
                                      {llvm::alignTo(scope_.arena_bytes, abi::kAlignment) - parts_.arena_bytes});
      return DefinePart(loop, loop->getNextNode());
    });
    const auto in_order = [&] {
      for (llvm::Value* part : parts) CallPart(llvm::cast<llvm::Function>(part));
    };
    kernel::PoolSizes pools = {.least = 2};
    if (scope_.forks > forks_before) pools.most = loops[0]->getAttrOfType<mlir::IntegerAttr>(kBusyThreads).getInt();
    if (pools.most < pools.least) return in_order();
    for (Operation* loop : loops) Explain(loop, kWhySerial, "it runs at the same time as other loops");
    llvm::Value* is_watched = ir_.CreateIsNotNull(Field(offsetof(Context, mark_step)));
    Choose(ir_.CreateOr(is_watched, ir_.CreateNot(PoolIsAmong(pools))), in_order, [&] {
      CallRoutine("ferry_overlap", parts, {std::ssize(parts)});
      PollStop();
    });
  }

  void CallPart(llvm::Function* part) {
    llvm::Value* code = ir_.CreateCall(part, function_->getArg(0));
    ReturnIfNotZero(code, code);
  }

  std::string NewName() const { return "ferry_part_" + std::to_string(program_.functions.size()); }

  llvm::Function* DefinePart(Operation* first, Operation* end) {
    const std::string name = NewName();
    FunctionWriter(program_, scope_, name, {loop_depth_, own_workspace_}).WritePart(first, end);
    return DeclareDriverFunction(module_, name);
  }

  void EmitOps(Operation* first, Operation* end) {
    for (Operation& op : llvm::make_range(first->getIterator(), end->getIterator())) {
      WriteOp(&op);
      EndStep();
    }
  }

  void WriteComputation(Operation* op) override {
    if (auto each = mlir::dyn_cast<hlo::ForEachOp>(op)) return EmitForEach(each);
    if (IsLibraryCall(op)) return EmitLibraryCall(op, PlanLibraryCall(op));
    if (HasKernel(op, buffers_)) EmitKernel(op);
  }

  const Callee& CalleeOf(hlo::ForEachOp each) {
    auto function = mlir::cast<mlir::func::FuncOp>(each.getFunction());
    Callee& callee = program_.callees[function];
    if (!callee.name.empty()) return callee;
    Scope own = ScopeOf(function, buffers_, buffers_.arena_bytes_of_callee.at(function));
    own.is_task = true;
    callee.name = NewName();
    FunctionWriter(program_, own, callee.name, {.loop_depth = 1}).WriteEntry(function.front());
    callee.arena_bytes = static_cast<int64_t>(llvm::alignTo(own.arena_bytes, abi::kAlignment));
    scope_.scratch_bytes = std::max(scope_.scratch_bytes, callee.arena_bytes + own.scratch_bytes);
    return callee;
  }

  void EmitForEach(hlo::ForEachOp each) {
    const auto& [name, arena_bytes] = CalleeOf(each);
    ++scope_.forks;
    Mark(each);
    llvm::SmallVector<llvm::Value*> pointers = {DeclareDriverFunction(module_, name)};
    pointers.append(PointersOf(each));
    std::vector<int64_t> parameters = {each.getRows(), each.getNumOperands(), each.getNumResults(), arena_bytes};
    for (const mlir::Value result : each.getResults()) parameters.push_back(hlo::BytesOf(result) / each.getRows());
    CallRoutine("ferry_for_each", pointers, parameters);
    PollStop();
  }

  bool ShouldInline(const NamedKernel& named) const {
    const kernel::Kernel& kernel = named.kernel;
    auto is_loop = [](const kernel::Statement& statement) { return std::holds_alternative<kernel::Loop>(statement); };
    // In a long program small values pass through the arena, and LLVM's time grows with the square of a block's stores.
    if (loop_depth_ == 0 && parts_.is_long) return false;
    return named.code_size <= (loop_depth_ > 0 ? kMaxInlineInLoop : kMaxInline) && kernel.phases.size() == 1 &&
           !kernel.is_parallel() && llvm::none_of(kernel.phases[0].body, is_loop) &&
           kernel.buffers.back().kind == kernel::Buffer::Kind::kArgument;
  }

  void EmitKernel(Operation* op) {
    const KernelCall& call = program_.kernels.CallOf(op);
    NamedKernel& named = *call.named;
    const kernel::Kernel& kernel = named.kernel;
    if (kernel.phases.empty()) return;
    auto pointers = llvm::map_to_vector(call.slots, [&](int slot) { return PointerTo(slot); });
    if (ShouldInline(named)) return EmitInline(kernel, pointers, target_, ir_);

    const bool forks = kernel.is_parallel() && !scope_.is_task && !scope_.needless_forks.contains(op);
    if (!forks && !scope_.is_task)
      Explain(op, kWhySerial,
              kernel.is_parallel()
                  ? "its arrays pass to or from a serial kernel, and moving them between cores would cost more"
                  : kernel.why_serial);
    scope_.forks += forks;
    named.needs_code = true;
    Mark(op);
    const auto written = llvm::map_range(op->getResults(), [&](mlir::Value value) { return buffers_.SlotOf(value); });
    for (auto [argument, number] : llvm::enumerate(call.slots)) {
      const Slot& slot = buffers_.slots[number];
      const bool is_written = llvm::is_contained(written, number);
      if (loop_depth_ == 0 || slot.kind != Slot::Kind::kLocal || slot.bytes > kMaxScalarBytes || is_written) continue;
      llvm::Value* original = std::exchange(pointers[argument], NewLocal(slot.bytes));
      ir_.CreateMemCpy(pointers[argument], {}, original, {}, slot.bytes);
    }
    llvm::Value* workspace = Workspace(op, kernel.workspace_bytes, kernel.private_bytes);
    if (kernel.workspace_bytes > 0) pointers.push_back(workspace);
    llvm::Value* list = PassArguments(pointers);
    for (auto [number, phase] : llvm::enumerate(kernel.phases)) {
      llvm::Function* task = DeclareTask(module_, named.SymbolOf(number));
      llvm::Value* count =
          phase.live_tasks ? EmitIndex(phase.live_tasks, kernel, pointers, target_, ir_) : ir_.getInt64(phase.tasks);
      const auto run_here = [&] {
        ir_.CreateCall(task, {list, ir_.getInt64(0), count, Field(offsetof(Context, scratch))});
      };
      const auto fork = [&] {
        TellUsefulThreads(kernel.cycles);
        Call(ir_.getVoidTy(), Field(offsetof(Context, parallel_for)), {function_->getArg(0), task, list, count});
      };
      const auto run = [&] {
        if (phase.tasks == 1 || !forks) return run_here();
        if (!phase.live_tasks) return fork();
        const double enough = kMinParallelCycles / kernel.cycles * static_cast<double>(phase.tasks);
        Choose(ir_.CreateICmpSGT(count, ir_.getInt64(static_cast<int64_t>(enough))), fork, run_here);
      };
      phase.pools == kernel::PoolSizes() ? run() : Choose(PoolIsAmong(phase.pools), run, [] {});
      if (loop_depth_ == 0 || phase.tasks > 1) PollStop();
    }
  }

  // A power of two, so that neighbouring kernels tend to share their arrays alike.
  void TellUsefulThreads(double cycles) {
    const double threads = std::max(cycles / kMinCyclesOfThread, 2.0);
    if (threads >= (target_.threads > 0 ? target_.threads : kMaxThreads)) return;
    ir_.CreateStore(ir_.getInt64(llvm::bit_floor(static_cast<uint64_t>(threads))),
                    Offset(function_->getArg(0), offsetof(Context, useful_threads)));
  }

  llvm::Value* PoolIsAmong(kernel::PoolSizes pools) {
    llvm::Value* field = ir_.CreateConstGEP1_64(ir_.getInt8Ty(), function_->getArg(0), offsetof(Context, threads));
    return ir_.CreateICmpULE(ir_.CreateSub(ir_.CreateLoad(ir_.getInt64Ty(), field), ir_.getInt64(pools.least)),
                             ir_.getInt64(pools.most - pools.least));
  }

  void WriteCopy(hlo::CopyOp copy) override {
    BasicBlock* after = nullptr;
    if (buffers_.MayBeOneBuffer(copy)) {
      BasicBlock* apart = NewBlock();
      ir_.CreateCondBr(ir_.CreateICmpEQ(PointerTo(copy), PointerTo(copy.getInput())), after = NewBlock(), apart);
      ir_.SetInsertPoint(apart);
    }
    if (HasKernel(copy, buffers_)) {
      EmitKernel(copy);
    } else {
      if (hlo::BytesOf(copy) > hlo::kMaxSmallBytes) Mark(copy);
      ir_.CreateMemCpy(PointerTo(copy), {}, PointerTo(copy.getInput()), {}, hlo::BytesOf(copy));
    }
    if (!after) return;
    ir_.CreateBr(after);
    ir_.SetInsertPoint(after);
  }

  void WriteWhile(hlo::WhileOp loop) override {
    program_.functions[number_].repeats = true;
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

  void WriteCase(hlo::CaseOp choice) override {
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

  void WriteExchange(Operation* op, int64_t index) override {
    Mark(op);
    llvm::Value* code = Call(ir_.getInt32Ty(), Field(offsetof(Context, transfer)),
                             {function_->getArg(0), ir_.getInt64(index), PassArguments(PointersOf(op))});
    ReturnIfNotZero(code, code);
  }

  void EmitLibraryCall(Operation* op, const library::Call& call) {
    Mark(op);
    llvm::SmallVector<llvm::Value*> pointers = PointersOf(op);
    pointers.push_back(Workspace(op, call.workspace_bytes, call.worker_scratch_bytes));
    CallRoutine(call.symbol + SuffixOf(target_.library_isa), pointers, call.parameters);
    if (hlo::BytesOf(op->getResult(0)) > hlo::kMaxSmallBytes) PollStop();
  }

  // The first function that needs a table holds it for all.
  llvm::Value* TableOf(const std::vector<int64_t>& parameters) {
    const std::string fresh = "ferry_parameters_" + std::to_string(program_.parameter_tables.size());
    const auto [entry, is_new] = program_.parameter_tables.try_emplace(parameters, fresh);
    llvm::GlobalVariable* table =
        module_.getOrInsertGlobal(entry->second, llvm::ArrayType::get(ir_.getInt64Ty(), parameters.size()));
    table->setVisibility(llvm::GlobalValue::HiddenVisibility);
    table->setConstant(true);
    table->setAlignment(llvm::Align(abi::kAlignment));
    if (is_new) table->setInitializer(llvm::ConstantDataArray::get(ir_.getContext(), parameters));
    return table;
  }

  void CallRoutine(const std::string& symbol, llvm::ArrayRef<llvm::Value*> pointers,
                   const std::vector<int64_t>& parameters) {
    ir_.CreateCall(module_.getOrInsertFunction(symbol, ir_.getVoidTy(), ir_.getPtrTy(), ir_.getPtrTy(), ir_.getPtrTy()),
                   {function_->getArg(0), PassArguments(pointers), TableOf(parameters)});
  }

  Program& program_;
  Scope& scope_;
  const StepNumbers* const steps_ = scope_.steps;
  const Target& target_ = program_.target;
  const Parts& parts_ = scope_.parts;
  const size_t number_;  // among the program's functions
  llvm::Module& module_;
  llvm::Function* const function_;
  llvm::IRBuilder<> ir_;
  llvm::IRBuilder<> prologue_;             // for what is done once, on entry
  llvm::AllocaInst* arguments_ = nullptr;  // the list of buffers for a call; it grows to the longest
  std::map<int, llvm::Value*> pointers_;   // of the slots
  std::map<size_t, llvm::Value*> fields_;  // of the context
  bool copies_shared_locals_ = false;      // from the arena and back, so that its loops keep them in registers
  bool in_step_ = false;                   // whether the last mark may be that of a step that is over
  int loop_depth_;
  std::optional<int64_t> own_workspace_;
};

}  // namespace

std::vector<DriverFunction> EmitDriver(mlir::func::FuncOp function, const BufferAssignment& buffers,
                                       const StepNumbers* steps, const Target& target, KernelTable& kernels,
                                       proto::Executable& executable) {
  Program program{buffers, target, kernels, executable};
  Scope scope = ScopeOf(function, buffers, buffers.arena_bytes);
  scope.steps = steps;
  scope.needless_forks = FindNeedlessForks(function, buffers, kernels);
  FunctionWriter(program, scope, abi::kEntrySymbol, {}).WriteEntry(function.front());
  executable.set_arena_bytes(scope.arena_bytes);
  executable.set_worker_scratch_bytes(scope.scratch_bytes);
  return std::move(program.functions);
}

}  // namespace ferry::cpu
