#include "compiler/cuda/emitter.h"

#include "compiler/cuda/tuning.h"
#include "compiler/kernel/rewrite.h"
#include "compiler/kernel/terms.h"

namespace ferry::cuda {
namespace {

using kernel::Expr;
using kernel::Op;
using kernel::Type;
using llvm::Value;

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

}  // namespace

llvm::BasicBlock* Emitter::NewBlock() {
  return llvm::BasicBlock::Create(ir_.getContext(), "", ir_.GetInsertBlock()->getParent());
}

// The constant part comes last, so that it becomes the instruction's offset.
Value* Emitter::Address(int buffer, Type type, Expr index, bool writes) {
  Value* address = pointers_[buffer];
  if (!address) {
    Parameter& parameter = parameters_[buffer];
    if (!parameter.stand_in) parameter.stand_in = std::make_unique<llvm::Argument>(ir_.getPtrTy(kGlobalSpace));
    parameter.is_written |= writes;
    address = parameter.stand_in.get();
  }
  const int64_t offset = OffsetOf(index);
  const Expr base = Plus(index, -offset);
  llvm::Type* wide = address->getType()->getPointerAddressSpace() == kGlobalSpace ? ir_.getInt64Ty() : ir_.getInt32Ty();
  address = ir_.CreateGEP(TypeOf(type), address, ir_.CreateIntCast(Emit(base), wide, /*isSigned=*/base->min < 0));
  return ir_.CreateGEP(TypeOf(type), address, ir_.getInt64(offset));
}

Value* Emitter::Read(Expr load, int width) {
  const Expr guard = load->operands[1];
  Value* address = Address(static_cast<int>(load->immediate), load->type, load->operands[0], /*writes=*/false);
  llvm::Type* type = TypeOf(load->type, width);
  const llvm::Align alignment(int64_t{BytesOf(load->type)} * width);
  if (guard->is(1)) return ir_.CreateAlignedLoad(type, address, alignment);

  // ptxas makes a predicated load of this branch.
  Value* condition = Emit(guard);
  llvm::BasicBlock *before = ir_.GetInsertBlock(), *reads = NewBlock(), *after = NewBlock();
  ir_.CreateCondBr(condition, reads, after);
  ir_.SetInsertPoint(reads);
  Value* loaded = ir_.CreateAlignedLoad(type, address, alignment);
  ir_.CreateBr(after);
  ir_.SetInsertPoint(after);
  llvm::PHINode* value = ir_.CreatePHI(type, 2);
  value->addIncoming(llvm::Constant::getNullValue(type), before);
  value->addIncoming(loaded, reads);
  return value;
}

Value* Emitter::IsElement(Expr index, size_t element) {
  Value* position = Emit(index);
  return ir_.CreateICmpEQ(position, llvm::ConstantInt::get(position->getType(), element));
}

// Registers have no addresses, so an index that is not known picks among them.
Value* Emitter::EmitLoad(Expr load) {
  const auto registers = cells_.find(static_cast<int>(load->immediate));
  if (registers == cells_.end()) return Read(load, 1);
  Value* value = llvm::Constant::getNullValue(TypeOf(load->type));
  for (auto [element, cell] : llvm::enumerate(registers->second)) {
    value = ir_.CreateSelect(IsElement(load->operands[0], element), ir_.CreateLoad(value->getType(), cell), value);
  }
  return value;
}

void Emitter::LoadVectors(llvm::ArrayRef<Expr> roots) {
  llvm::SmallVector<Expr> loads;
  llvm::SmallVector<Access> accesses;
  for (Expr node : Collect(roots, [&](Expr expr) { return IsKnown(expr); })) {
    if (node->op != Op::kLoad || cells_.contains(static_cast<int>(node->immediate))) continue;
    loads.push_back(node);
    accesses.push_back({static_cast<int>(node->immediate), node->type, node->operands[0], node->operands[1]});
  }
  for (const auto& members : FindVectors(accesses)) {
    if (members.size() == 1) continue;
    Value* vector = Read(loads[members[0]], static_cast<int>(members.size()));
    for (auto [lane, member] : llvm::enumerate(members)) Define(loads[member], ir_.CreateExtractElement(vector, lane));
  }
}

void Emitter::EmitStores(llvm::ArrayRef<kernel::Store> stores) {
  llvm::SmallVector<Expr> roots;
  for (const kernel::Store& store : stores) roots.append({store.index, store.value});
  LoadVectors(roots);

  struct Write {
    Value* value;
    Value* address;
    int64_t bytes;
  };
  llvm::SmallVector<Write> writes;
  llvm::SmallVector<Value*> values;
  llvm::SmallVector<Access> accesses;
  for (const kernel::Store& store : stores) {
    Value* value = Emit(store.value);
    const auto registers = cells_.find(store.buffer);
    if (registers == cells_.end()) {
      values.push_back(value);
      accesses.push_back({store.buffer, store.value->type, store.index, store.guard});
    } else if (store.index->is_constant()) {
      writes.push_back({value, registers->second[store.index->immediate], BytesOf(store.value->type)});
    } else {
      for (auto [element, cell] : llvm::enumerate(registers->second)) {
        Value* kept = ir_.CreateLoad(value->getType(), cell);
        writes.push_back(
            {ir_.CreateSelect(IsElement(store.index, element), value, kept), cell, BytesOf(store.value->type)});
      }
    }
  }
  for (const auto& members : FindVectors(accesses)) {
    const Access& first = accesses[members[0]];
    Value* value = values[members[0]];
    if (members.size() > 1) {
      value = llvm::PoisonValue::get(TypeOf(first.type, static_cast<int>(members.size())));
      for (auto [lane, member] : llvm::enumerate(members)) value = ir_.CreateInsertElement(value, values[member], lane);
    }
    writes.push_back({value, Address(first.buffer, first.type, first.index, /*writes=*/true),
                      BytesOf(first.type) * std::ssize(members)});
  }
  for (const Write& write : writes) ir_.CreateAlignedStore(write.value, write.address, llvm::Align(write.bytes));
  ForgetLoads();
}

}  // namespace ferry::cuda
