#include "compiler/cuda/writer.h"

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

#include "compiler/cuda/emitter.h"
#include "compiler/cuda/tuning.h"
#include "compiler/kernel/rewrite.h"

namespace ferry::cuda {
namespace {

using kernel::Expr;
using kernel::Op;
using kernel::Type;
using llvm::AtomicRMWInst;
using llvm::BasicBlock;
using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

constexpr auto kRelaxed = llvm::AtomicOrdering::Monotonic;

AtomicRMWInst::BinOp AtomicFor(Op op, Type type) {
  constexpr std::pair<Op, AtomicRMWInst::BinOp> kOnIntegers[] = {
      {Op::kAdd, AtomicRMWInst::Add},   {Op::kAnd, AtomicRMWInst::And},  {Op::kOr, AtomicRMWInst::Or},
      {Op::kXor, AtomicRMWInst::Xor},   {Op::kMinS, AtomicRMWInst::Min}, {Op::kMaxS, AtomicRMWInst::Max},
      {Op::kMinU, AtomicRMWInst::UMin}, {Op::kMaxU, AtomicRMWInst::UMax}};
  if (BitsOf(type) < 32) return AtomicRMWInst::BAD_BINOP;
  if (IsFloat(type)) return op == Op::kAdd ? AtomicRMWInst::FAdd : AtomicRMWInst::BAD_BINOP;
  const auto* row = llvm::find_if(kOnIntegers, [&](const auto& each) { return each.first == op; });
  return row == std::end(kOnIntegers) ? AtomicRMWInst::BAD_BINOP : row->second;
}

}  // namespace

struct Writer::State {
  explicit State(llvm::LLVMContext& context) : ir(context), device(context.getOrInsertSyncScopeID("device")) {}

  Expr Name(kernel::Builder& builder, Type type, Value* value) {
    const Expr variable = builder.Variable(type);
    emitter.Define(variable, value);
    return variable;
  }

  Expr NameIndex(kernel::Builder& builder, int64_t min, int64_t max, Value* value) {
    const Expr variable = builder.IndexVariable(min, max);
    if (min < max) emitter.Define(variable, ir.CreateSExtOrTrunc(value, emitter.TypeOf(variable)));
    return variable;
  }

  llvm::IRBuilder<> ir;
  Emitter emitter{ir};
  llvm::SyncScope::ID device;
  llvm::Function* draft = nullptr;  // holds the code until the parameters are known
};

void Writer::AddLaunch(Routine& routine, int threads, llvm::function_ref<void(Writer&)> write) {
  State state(routine.module->getContext());
  Writer writer(routine, threads, state);
  write(writer);
  writer.Finish();
}

Writer::Writer(Routine& routine, int threads, State& state)
    : routine_(routine),
      state_(state),
      launch_{.kernel = routine.name + "_" + std::to_string(routine.launches.size()), .blocks = 0, .threads = threads} {
  llvm::IRBuilder<>& ir = state.ir;
  state.draft = llvm::Function::Create(llvm::FunctionType::get(ir.getVoidTy(), false), llvm::Function::ExternalLinkage,
                                       "", routine.module);
  ir.SetInsertPoint(BasicBlock::Create(ir.getContext(), "", state.draft));
  thread_ = state.NameIndex(builder(), 0, threads - 1, ir.CreateIntrinsic(intrinsic::nvvm_read_ptx_sreg_tid_x, {}));
}

void Writer::Finish() {
  llvm::IRBuilder<>& ir = state_.ir;
  ir.CreateRetVoid();
  auto& parameters = state_.emitter.parameters();
  const std::vector<llvm::Type*> types(parameters.size(), ir.getPtrTy(kGlobalSpace));
  auto* function = llvm::Function::Create(llvm::FunctionType::get(ir.getVoidTy(), types, false),
                                          llvm::Function::ExternalLinkage, launch_.kernel, routine_.module);
  function->setCallingConv(llvm::CallingConv::PTX_Kernel);
  function->setDoesNotThrow();
  function->setConvergent();
  function->addFnAttr("nvvm.maxntid", std::to_string(launch_.threads));
  function->addFnAttr("nvvm.minctasm", "1");  // or ptxas spills a few registers to fit one more block
  function->splice(function->end(), state_.draft);
  state_.draft->eraseFromParent();
  for (auto [argument, entry] : llvm::zip(function->args(), parameters)) {
    launch_.buffers.push_back(entry.first);
    entry.second.stand_in->replaceAllUsesWith(&argument);
    // These give loads through the read-only cache. On a written buffer, noalias would let accesses cross barriers.
    if (entry.second.is_written || routine_.arguments_may_overlap) continue;
    argument.addAttr(llvm::Attribute::NoAlias);
    argument.addAttr(llvm::Attribute::ReadOnly);
  }
  launch_.blocks = std::max<int64_t>(launch_.blocks, 1);
  routine_.launches.push_back(std::move(launch_));
}

int Writer::NewRegisters(Type type, int64_t count) {
  BasicBlock& entry = state_.draft->getEntryBlock();
  llvm::IRBuilder<> prologue(&entry, entry.begin());
  llvm::SmallVector<llvm::AllocaInst*> cells(count);
  for (llvm::AllocaInst*& cell : cells) cell = prologue.CreateAlloca(state_.emitter.TypeOf(type));
  const int buffer = routine_.kernel.AddBuffer(kernel::Buffer::Kind::kPrivate, count * BytesOf(type));
  state_.emitter.BindRegisters(buffer, std::move(cells));
  return buffer;
}

int Writer::NewShared(int64_t bytes) {
  constexpr char kName[] = "ferry_shared";
  llvm::IRBuilder<>& ir = state_.ir;
  llvm::GlobalVariable* memory = routine_.module->getGlobalVariable(kName);
  if (!memory) {
    memory = new llvm::GlobalVariable(*routine_.module, llvm::ArrayType::get(ir.getInt8Ty(), 0), /*isConstant=*/false,
                                      llvm::GlobalValue::ExternalLinkage, nullptr, kName, nullptr,
                                      llvm::GlobalValue::NotThreadLocal, kSharedSpace);
    memory->setAlignment(llvm::Align(kVectorBytes));
  }
  const int buffer = routine_.kernel.AddBuffer(kernel::Buffer::Kind::kPrivate, bytes);
  state_.emitter.BindMemory(buffer, ir.CreateConstGEP1_64(ir.getInt8Ty(), memory, shared_in_use_));
  shared_in_use_ += static_cast<int64_t>(llvm::alignTo(bytes, kVectorBytes));
  launch_.shared_bytes = std::max(launch_.shared_bytes, shared_in_use_);
  return buffer;
}

void Writer::WithScratch(Body body) {
  const int64_t before = shared_in_use_;
  body();
  shared_in_use_ = before;
}

Expr Writer::Load(int buffer, Type type, Expr index) {
  return builder().Load(buffer, type, index, builder().Bool(true));
}

void Writer::Store(int buffer, Expr index, Expr value) { Store({{buffer, index, value, builder().Bool(true)}}); }

void Writer::Store(const kernel::Stores& stores) {
  llvm::SmallMapVector<Expr, kernel::Stores, 4> by_guard;
  for (const kernel::Store& store : stores) by_guard[store.guard].push_back(store);
  for (const auto& [guard, group] : by_guard) If(guard, [&] { state_.emitter.EmitStores(group); });
}

llvm::SmallVector<Expr> Writer::Let(llvm::ArrayRef<Expr> values) {
  state_.emitter.LoadVectors(values);
  return llvm::map_to_vector(values, [&](Expr value) {
    if (value->is_constant()) return value;
    Value* emitted = state_.emitter.Emit(value);
    return value->type == Type::kIndex ? state_.NameIndex(builder(), value->min, value->max, emitted)
                                       : state_.Name(builder(), value->type, emitted);
  });
}

void Writer::If(Expr condition, Body body) {
  if (condition->is(0)) return;
  if (condition->is(1)) return body();
  Value* taken = state_.emitter.Emit(condition);
  BasicBlock *then = state_.emitter.NewBlock(), *after = state_.emitter.NewBlock();
  state_.ir.CreateCondBr(taken, then, after);
  state_.ir.SetInsertPoint(then);
  state_.emitter.Scoped(body);
  state_.ir.CreateBr(after);
  state_.ir.SetInsertPoint(after);
}

Expr Writer::Narrow(Expr index, int64_t limit) {
  return index->max < limit ? index : state_.NameIndex(builder(), index->min, limit - 1, state_.emitter.Emit(index));
}

void Writer::IfBelow(Expr index, int64_t limit, IndexedBody body) {
  If(IsBelow(index, limit), [&] { body(Narrow(index, limit)); });
}

void Writer::For(int64_t count, IndexedBody body) {
  if (count <= 1) return Unroll(count, body);
  llvm::IRBuilder<>& ir = state_.ir;
  const Expr variable = builder().IndexVariable(0, count - 1);
  llvm::Type* type = state_.emitter.TypeOf(variable);
  BasicBlock *before = ir.GetInsertBlock(), *head = state_.emitter.NewBlock();
  ir.CreateBr(head);
  ir.SetInsertPoint(head);
  llvm::PHINode* counter = ir.CreatePHI(type, 2);
  counter->addIncoming(llvm::ConstantInt::get(type, 0), before);
  state_.emitter.ForgetLoads();
  state_.emitter.Scoped([&] {
    state_.emitter.Define(variable, counter);
    body(variable);
  });
  Value* next = ir.CreateAdd(counter, llvm::ConstantInt::get(type, 1), "", /*HasNUW=*/true, /*HasNSW=*/true);
  counter->addIncoming(next, ir.GetInsertBlock());
  BasicBlock* after = state_.emitter.NewBlock();
  ir.CreateCondBr(ir.CreateICmpNE(next, llvm::ConstantInt::get(type, count)), head, after);
  ir.SetInsertPoint(after);
}

void Writer::Unroll(int64_t count, IndexedBody body) {
  for (int64_t i = 0; i < count; ++i) body(builder().Index(i));
}

void Writer::While(llvm::function_ref<Expr()> condition, Body body) {
  llvm::IRBuilder<>& ir = state_.ir;
  BasicBlock* head = state_.emitter.NewBlock();
  ir.CreateBr(head);
  ir.SetInsertPoint(head);
  state_.emitter.ForgetLoads();
  Value* goes_on = state_.emitter.Emit(condition());
  BasicBlock *inside = state_.emitter.NewBlock(), *after = state_.emitter.NewBlock();
  ir.CreateCondBr(goes_on, inside, after);
  ir.SetInsertPoint(inside);
  state_.emitter.Scoped(body);
  ir.CreateBr(head);
  ir.SetInsertPoint(after);
}

void Writer::ForEachBlock(int64_t count, IndexedBody body) {
  llvm::IRBuilder<>& ir = state_.ir;
  const int64_t first = launch_.blocks, blocks = std::clamp<int64_t>((kMaxBlocks - first) / 2, 1, count);
  launch_.blocks += blocks;
  Value* number = ir.CreateSub(ir.CreateIntrinsic(intrinsic::nvvm_read_ptx_sreg_ctaid_x, {}), ir.getInt32(first));
  If(state_.Name(builder(), Type::kBool, ir.CreateICmpULT(number, ir.getInt32(blocks))), [&] {
    const Expr block = state_.NameIndex(builder(), 0, blocks - 1, number);
    For(llvm::divideCeilSigned(count, blocks), [&](Expr round) { IfBelow(Times(round, blocks) + block, count, body); });
  });
}

void Writer::ReturnIf(Expr condition) {
  If(condition, [&] {
    state_.ir.CreateRetVoid();
    state_.ir.SetInsertPoint(state_.emitter.NewBlock());
  });
}

void Writer::Barrier() {
  if (threads() == 1) return;
  state_.ir.CreateIntrinsic(intrinsic::nvvm_barrier_cta_sync_aligned_all, {state_.ir.getInt32(0)});
  state_.emitter.ForgetLoads();
}

Expr Writer::Shuffle(Expr value, Lane lane, int distance, int width) {
  llvm::IRBuilder<>& ir = state_.ir;
  const intrinsic::ID id = lane == Lane::kXor     ? intrinsic::nvvm_shfl_sync_bfly_i32
                           : lane == Lane::kBelow ? intrinsic::nvvm_shfl_sync_up_i32
                                                  : intrinsic::nvvm_shfl_sync_idx_i32;
  // PTX wants the mask of a group's number, and the lane past which there is none.
  const int bounds = (kWarpThreads - width) << 8 | (lane == Lane::kBelow ? 0 : kWarpThreads - 1);
  const auto shuffle = [&](Value* word) {
    return ir.CreateIntrinsic(id, {ir.getInt32(~0U), word, ir.getInt32(distance), ir.getInt32(bounds)});
  };
  Value* own = state_.emitter.Emit(value);
  llvm::Type* integer = ir.getIntNTy(BitsOf(value->type));
  Value* bits = ir.CreateBitCast(own, integer);
  Value* other = ir.CreateZExtOrTrunc(shuffle(ir.CreateZExtOrTrunc(bits, ir.getInt32Ty())), integer);
  if (BitsOf(value->type) == 64) {
    Value* high = shuffle(ir.CreateTrunc(ir.CreateLShr(bits, 32), ir.getInt32Ty()));
    other = ir.CreateOr(other, ir.CreateShl(ir.CreateZExt(high, integer), 32));
  }
  return state_.Name(builder(), value->type, ir.CreateBitCast(other, own->getType()));
}

bool Writer::HasAtomic(Op op, Type type) { return AtomicFor(op, type) != AtomicRMWInst::BAD_BINOP; }

void Writer::AtomicUpdate(Op op, int buffer, Expr index, Expr value) {
  Value* address = state_.emitter.Address(buffer, value->type, index, /*writes=*/true);
  state_.ir.CreateAtomicRMW(AtomicFor(op, value->type), address, state_.emitter.Emit(value),
                            llvm::Align(BytesOf(value->type)), kRelaxed, state_.device);
}

void Writer::AtomicStore(int buffer, Expr index, Expr value) {
  Value* address = state_.emitter.Address(buffer, value->type, index, /*writes=*/true);
  state_.ir.CreateAlignedStore(state_.emitter.Emit(value), address, llvm::Align(BytesOf(value->type)),
                               /*isVolatile=*/true);
}

// Others write the buffer, which is all that `writes` is about.
Expr Writer::AtomicLoad(int buffer, Type type, Expr index) {
  Value* address = state_.emitter.Address(buffer, type, index, /*writes=*/true);
  return state_.Name(builder(), type,
                     state_.ir.CreateAlignedLoad(state_.emitter.TypeOf(type), address, llvm::Align(BytesOf(type)),
                                                 /*isVolatile=*/true));
}

Expr Writer::CompareAndSwap(int buffer, Expr index, Expr expected, Expr desired) {
  Value* address = state_.emitter.Address(buffer, expected->type, index, /*writes=*/true);
  Value* old = state_.emitter.Emit(expected);
  Value* outcome =
      state_.ir.CreateAtomicCmpXchg(address, old, state_.emitter.Emit(desired), llvm::Align(BytesOf(expected->type)),
                                    kRelaxed, kRelaxed, state_.device);
  return state_.Name(builder(), expected->type, state_.ir.CreateExtractValue(outcome, 0));
}

}  // namespace ferry::cuda
