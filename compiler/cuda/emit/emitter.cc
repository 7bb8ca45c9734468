// Every expression is a scalar. Accesses to neighbouring elements become vectors where their indices prove alignment.

#include "compiler/cuda/emit/emitter.h"

#include <map>

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

#include "compiler/codegen/statements.h"
#include "compiler/cuda/target/tuning.h"
#include "compiler/kernel/rewrite.h"
#include "compiler/kernel/terms.h"

namespace ferry::cuda {
namespace {

using kernel::Buffer;
using kernel::Expr;
using kernel::Op;
using kernel::Type;
using llvm::AtomicRMWInst;
using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

constexpr std::pair<Op, AtomicRMWInst::BinOp> kAtomicsOnIntegers[] = {
    {Op::kAdd, AtomicRMWInst::Add},   {Op::kAnd, AtomicRMWInst::And},  {Op::kOr, AtomicRMWInst::Or},
    {Op::kXor, AtomicRMWInst::Xor},   {Op::kMinS, AtomicRMWInst::Min}, {Op::kMaxS, AtomicRMWInst::Max},
    {Op::kMinU, AtomicRMWInst::UMin}, {Op::kMaxU, AtomicRMWInst::UMax}};

struct Access {
  int buffer;
  Type type;
  Expr index;
  Expr guard;
};

int64_t OffsetOf(Expr index) { return kernel::Terms(index).constant; }

// Sorts the accesses, by their positions in `all`, into aligned vectors and single ones.
std::vector<llvm::SmallVector<size_t>> FindVectors(llvm::ArrayRef<Access> all) {
  llvm::MapVector<std::tuple<int, int, Expr, Expr>, std::multimap<int64_t, size_t>> neighbours;
  for (auto [position, access] : llvm::enumerate(all)) {
    const int64_t offset = OffsetOf(access.index);
    neighbours[{access.buffer, static_cast<int>(access.type), Plus(access.index, -offset), access.guard}].emplace(
        offset, position);
  }
  std::vector<llvm::SmallVector<size_t>> vectors;
  for (const auto& [key, by_offset] : neighbours) {
    int64_t widest = kVectorBytes / BytesOf(static_cast<Type>(std::get<1>(key)));
    for (auto [term, coefficient] : kernel::Terms(std::get<2>(key)).terms) widest = std::gcd(widest, coefficient);
    const std::vector<std::pair<int64_t, size_t>> sorted(by_offset.begin(), by_offset.end());
    for (llvm::ArrayRef rest = sorted; !rest.empty(); rest = rest.drop_front(vectors.back().size())) {
      const int64_t limit = std::min(std::gcd(widest, rest[0].first), std::ssize(rest));
      int64_t run = 1;
      while (run < limit && rest[run].first == rest[0].first + run) ++run;
      vectors.emplace_back(llvm::make_second_range(rest.take_front(llvm::bit_floor<uint64_t>(run))));
    }
  }
  return vectors;
}

class Emitter final : public StatementEmitter {
 public:
  Emitter(llvm::IRBuilder<>& ir, const kernel::Kernel& kernel) : StatementEmitter(ir), buffers_(kernel.buffers) {}

  void EmitTask(const kernel::Phase& phase, llvm::ArrayRef<int> buffers, llvm::ArrayRef<Parameter> parameters,
                Value* task, Value* thread) {
    for (auto [buffer, parameter] : llvm::zip(buffers, parameters)) parameters_[buffer] = parameter;
    Bind(phase.thread, thread);
    Bind(phase.task, task);
    EmitBlock(phase.body);
  }

 private:
  bool PrefersNarrow(Expr /*index*/) const override { return true; }
  bool IsInRegisters(int64_t buffer) const { return buffers_[buffer].kind == Buffer::Kind::kRegisters; }

  llvm::ArrayRef<llvm::AllocaInst*> CellsOf(int64_t buffer) {
    llvm::SmallVector<llvm::AllocaInst*>& cells = cells_[buffer];
    llvm::BasicBlock& entry = ir_.GetInsertBlock()->getParent()->getEntryBlock();
    while (std::ssize(cells) * BytesOf(buffers_[buffer].type) < buffers_[buffer].bytes)
      cells.push_back(llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(TypeOf(buffers_[buffer].type)));
    return cells;
  }

  Value* SharedMemory(int64_t offset) {
    llvm::Module& module = *ir_.GetInsertBlock()->getModule();
    llvm::Type* bytes = llvm::ArrayType::get(ir_.getInt8Ty(), 0);
    llvm::GlobalVariable* memory = module.getOrInsertGlobal("ferry_shared", bytes, [&] {
      return new llvm::GlobalVariable(module, bytes, /*isConstant=*/false, llvm::GlobalValue::ExternalLinkage, nullptr,
                                      "ferry_shared", nullptr, llvm::GlobalValue::NotThreadLocal, kSharedSpace);
    });
    memory->setAlignment(llvm::Align(kVectorBytes));
    return ir_.CreateConstGEP1_64(ir_.getInt8Ty(), memory, offset);
  }

  // The constant part comes last, so that it becomes the instruction's offset.
  Value* Address(int64_t buffer, Type type, Expr index) {
    const bool is_shared = buffers_[buffer].kind == Buffer::Kind::kPrivate;
    const int64_t offset = OffsetOf(index);
    const Expr base = Plus(index, -offset);
    Value* steps = ir_.CreateIntCast(Emit(base), ir_.getIntNTy(is_shared ? 32 : 64), /*isSigned=*/base->min < 0);
    Value* start = is_shared ? SharedMemory(buffers_[buffer].offset) : parameters_.at(buffer).address;
    return ir_.CreateGEP(TypeOf(type), ir_.CreateGEP(TypeOf(type), start, steps), ir_.getInt64(offset));
  }

  // `width` elements from the one that `load` reads.
  Value* Read(Expr load, int width) {
    const Expr guard = load->operands[1];
    Value* address = Address(load->immediate, load->type, load->operands[0]);
    llvm::Type* type = TypeOf(load->type, width);
    const llvm::Align alignment(int64_t{BytesOf(load->type)} * width);
    const auto read = [&] {
      llvm::LoadInst* instruction = ir_.CreateAlignedLoad(type, address, alignment);
      if (parameters_.lookup(load->immediate).is_read_only)
        instruction->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(ir_.getContext(), {}));
      return instruction;
    };
    if (guard->is(1)) return read();

    // ptxas makes a predicated load of this branch.
    Value* condition = Emit(guard);
    llvm::BasicBlock *before = ir_.GetInsertBlock(), *reads = NewBlock(), *after = NewBlock();
    ir_.CreateCondBr(condition, reads, after);
    ir_.SetInsertPoint(reads);
    Value* loaded = read();
    ir_.CreateBr(after);
    ir_.SetInsertPoint(after);
    llvm::PHINode* value = ir_.CreatePHI(type, 2);
    value->addIncoming(llvm::Constant::getNullValue(type), before);
    value->addIncoming(loaded, reads);
    return value;
  }

  Value* IsElement(Expr index, size_t element) {
    Value* position = Emit(index);
    return ir_.CreateICmpEQ(position, llvm::ConstantInt::get(position->getType(), element));
  }

  // Registers have no addresses, so an index that is not known picks among them.
  Value* EmitLoad(Expr load) override {
    if (!IsInRegisters(load->immediate)) return Read(load, 1);
    Value* value = llvm::Constant::getNullValue(TypeOf(load->type));
    for (auto [element, cell] : llvm::enumerate(CellsOf(load->immediate))) {
      Value* is_it = IsElement(load->operands[0], element);
      value = ir_.CreateSelect(is_it, ir_.CreateLoad(value->getType(), cell), value);
    }
    return value;
  }

  void LoadTogether(llvm::ArrayRef<Expr> roots) override {
    llvm::SmallVector<Expr> loads;
    llvm::SmallVector<Access> accesses;
    for (Expr node : Collect(roots, [&](Expr expr) { return IsKnown(expr); })) {
      if (node->op != Op::kLoad || IsInRegisters(node->immediate)) continue;
      loads.push_back(node);
      accesses.push_back({static_cast<int>(node->immediate), node->type, node->operands[0], node->operands[1]});
    }
    for (const auto& members : FindVectors(accesses)) {
      if (members.size() == 1) continue;
      Value* vector = Read(loads[members[0]], static_cast<int>(members.size()));
      for (auto [lane, member] : llvm::enumerate(members))
        Define(loads[member], ir_.CreateExtractElement(vector, lane));
    }
  }

  // The Writer has turned their guards into branches.
  void EmitStores(const kernel::Stores& stores) override {
    llvm::SmallVector<std::pair<Value*, Value*>> writes;  // a value, and its address
    llvm::SmallVector<Value*> values;
    llvm::SmallVector<Access> accesses;
    for (const kernel::Store& store : stores) {
      Value* value = Emit(store.value);
      if (!IsInRegisters(store.buffer)) {
        values.push_back(value);
        accesses.push_back({store.buffer, store.value->type, store.index, store.guard});
      } else if (store.index->is_constant()) {
        writes.emplace_back(value, CellsOf(store.buffer)[store.index->immediate]);
      } else {
        for (auto [element, cell] : llvm::enumerate(CellsOf(store.buffer))) {
          Value* kept = ir_.CreateLoad(value->getType(), cell);
          writes.emplace_back(ir_.CreateSelect(IsElement(store.index, element), value, kept), cell);
        }
      }
    }
    for (const auto& members : FindVectors(accesses)) {
      const Access& first = accesses[members[0]];
      Value* value = values[members[0]];
      if (members.size() > 1) {
        value = llvm::PoisonValue::get(TypeOf(first.type, static_cast<int>(members.size())));
        for (auto [lane, member] : llvm::enumerate(members))
          value = ir_.CreateInsertElement(value, values[member], lane);
      }
      writes.emplace_back(value, Address(first.buffer, first.type, first.index));
    }
    for (auto [value, address] : writes)
      ir_.CreateAlignedStore(
          value, address, llvm::Align(llvm::divideCeil(value->getType()->getPrimitiveSizeInBits().getFixedValue(), 8)));
  }

  void EmitAmongThreads(const kernel::Statement& statement) override {
    if (const auto* shuffle = std::get_if<kernel::Shuffle>(&statement)) return EmitShuffle(*shuffle);
    if (const auto* atomic = std::get_if<kernel::Atomic>(&statement)) return EmitAtomic(*atomic);
    ir_.CreateIntrinsic(intrinsic::nvvm_barrier_cta_sync_aligned_all, {ir_.getInt32(0)});
    ForgetLoads();
  }

  // The instruction moves 32 bits.
  void EmitShuffle(const kernel::Shuffle& shuffle) {
    constexpr intrinsic::ID kByLane[] = {intrinsic::nvvm_shfl_sync_bfly_i32, intrinsic::nvvm_shfl_sync_up_i32,
                                         intrinsic::nvvm_shfl_sync_idx_i32};
    const int last_lane = shuffle.lane == kernel::Shuffle::Lane::kBelow ? 0 : kWarpThreads - 1;
    llvm::IntegerType* integer = ir_.getIntNTy(BitsOf(shuffle.value->type));
    const auto move = [&](Value* bits) {
      Value* word = ir_.CreateZExtOrTrunc(bits, ir_.getInt32Ty());
      return ir_.CreateZExtOrTrunc(
          ir_.CreateIntrinsic(kByLane[static_cast<int>(shuffle.lane)],
                              {ir_.getInt32(~0U), word, ir_.getInt32(shuffle.distance), ir_.getInt32(last_lane)}),
          integer);
    };
    Value* own = ir_.CreateBitCast(Emit(shuffle.value), integer);
    Value* other = move(own);
    if (integer->getBitWidth() == 64) other = ir_.CreateOr(other, ir_.CreateShl(move(ir_.CreateLShr(own, 32)), 32));
    Bind(shuffle.result, ir_.CreateBitCast(other, TypeOf(shuffle.value)));
  }

  void EmitAtomic(const kernel::Atomic& atomic) {
    using enum kernel::Atomic::Kind;
    constexpr auto kRelaxed = llvm::AtomicOrdering::Monotonic;
    const llvm::SyncScope::ID device = ir_.getContext().getOrInsertSyncScopeID("device");
    const Type type = (atomic.value ? atomic.value : atomic.result)->type;
    const llvm::Align alignment(BytesOf(type));
    Value* address = Address(atomic.buffer, type, atomic.index);
    Value* value = atomic.value ? Emit(atomic.value) : nullptr;
    if (atomic.kind == kLoad) {
      Bind(atomic.result, ir_.CreateAlignedLoad(TypeOf(type), address, alignment, /*isVolatile=*/true));
    } else if (atomic.kind == kStore) {
      ir_.CreateAlignedStore(value, address, alignment, /*isVolatile=*/true);
    } else if (atomic.kind == kUpdate) {
      const auto* row = std::ranges::find(kAtomicsOnIntegers, atomic.op, [](const auto& each) { return each.first; });
      ir_.CreateAtomicRMW(IsFloat(type) ? AtomicRMWInst::FAdd : row->second, address, value, alignment, kRelaxed,
                          device);
    } else {
      Value* outcome =
          ir_.CreateAtomicCmpXchg(address, Emit(atomic.expected), value, alignment, kRelaxed, kRelaxed, device);
      Bind(atomic.result, ir_.CreateExtractValue(outcome, 0));
    }
  }

  const std::vector<Buffer>& buffers_;
  llvm::DenseMap<int64_t, Parameter> parameters_;
  std::map<int64_t, llvm::SmallVector<llvm::AllocaInst*>> cells_;
};

}  // namespace

llvm::Function& DeclareKernel(const std::string& symbol, llvm::ArrayRef<llvm::Type*> types,
                              llvm::ArrayRef<int64_t> argument_bytes, int64_t threads, llvm::Module& module) {
  auto* type = llvm::FunctionType::get(llvm::Type::getVoidTy(module.getContext()), types, false);
  auto* function = llvm::Function::Create(type, llvm::Function::ExternalLinkage, symbol, module);
  function->setCallingConv(llvm::CallingConv::PTX_Kernel);
  function->setDoesNotThrow();
  function->setConvergent();
  function->addFnAttr("nvvm.maxntid", std::to_string(threads));
  function->addFnAttr("nvvm.minctasm", "1");  // or ptxas spills a few registers to fit one more block
  module.appendModuleInlineAsm("// bytes of " + symbol + ": " +
                               llvm::join(llvm::map_range(argument_bytes, llvm::itostr), " "));
  return *function;
}

void EmitTask(PhaseOf phase, llvm::ArrayRef<Parameter> parameters, Value* task, Value* thread, llvm::IRBuilder<>& ir) {
  const kernel::Kernel& kernel = phase.named->kernel;
  const llvm::MapVector<int, bool> buffers = ParametersOf(phase.get(), kernel);
  Emitter(ir, kernel).EmitTask(phase.get(), llvm::to_vector(buffers.keys()), parameters, task, thread);
}

void DefineLaunch(PhaseOf phase, llvm::Module& module) {
  const kernel::Kernel& kernel = phase.named->kernel;
  const llvm::MapVector<int, bool> buffers = ParametersOf(phase.get(), kernel);
  llvm::IRBuilder<> ir(module.getContext());
  const auto bytes = llvm::map_to_vector(buffers.keys(), [&](int buffer) { return kernel.buffers[buffer].bytes; });
  const std::vector<llvm::Type*> types(buffers.size(), ir.getPtrTy(kGlobalSpace));
  llvm::Function& function = DeclareKernel(phase.symbol(), types, bytes, phase.get().threads(), module);
  llvm::SmallVector<Parameter> parameters;
  for (auto [argument, changes] : llvm::zip(function.args(), buffers.values()))
    parameters.push_back({&argument, !changes && !kernel.arguments_may_overlap});
  ir.SetInsertPoint(llvm::BasicBlock::Create(ir.getContext(), "", &function));
  Value* thread = ir.CreateIntrinsic(intrinsic::nvvm_read_ptx_sreg_tid_x, {});
  EmitTask(phase, parameters, ir.CreateIntrinsic(intrinsic::nvvm_read_ptx_sreg_ctaid_x, {}), thread, ir);
  ir.CreateRetVoid();
}

}  // namespace ferry::cuda
