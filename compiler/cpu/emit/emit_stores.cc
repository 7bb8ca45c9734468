// The stores of emit_memory.h.

#include "compiler/cpu/emit/emit_memory.h"
#include "compiler/cpu/target/tuning.h"

namespace ferry::cpu {

using llvm::Value;

namespace {

// Lanes may share an index, where the guard lets at most one of them through.
int WidthOf(const kernel::Store& store) {
  return std::max({store.index->width, store.value->width, store.guard->width});
}

}  // namespace

void MemoryEmitter::StoreInterleaved(const Run& first, llvm::ArrayRef<Value*> values) {
  const int lanes = LanesOf(first.width);
  const int64_t span = first.stride * first.width;
  const llvm::SmallVector<Value*> records = JoinRecords(values);
  for (int64_t start = 0; start < span; start += lanes)
    Write(first, Address(first, start), records[start / lanes],
          static_cast<int>(std::min<int64_t>(lanes, span - start)));
}

void MemoryEmitter::StoreSpread(const Run& run, Value* value, Value* mask) {
  const int64_t span = run.stride * (run.width - 1) + 1;
  const int64_t count = std::min<int64_t>(llvm::PowerOf2Ceil(span), target_.vector_bytes / BytesOf(run.type));
  for (int64_t start = 0; start < span; start += count) {
    llvm::SmallVector<int> picks, mask_picks;
    llvm::SmallVector<llvm::Constant*> are_elements;
    for (int64_t position = start; position < start + count; ++position) {
      const bool is_gap = position >= span || position % run.stride != 0;
      picks.push_back(is_gap ? llvm::PoisonMaskElem : static_cast<int>(position / run.stride));
      mask_picks.push_back(static_cast<int>(std::min(position, span - 1) / run.stride));
      are_elements.push_back(ir_.getInt1(!is_gap));
    }
    // Not one shuffle with zeros: of half a mask, LLVM 22 makes a shift of the whole, which fills the gaps.
    Value* spread_mask =
        ir_.CreateAnd(ir_.CreateShuffleVector(mask, mask_picks), llvm::ConstantVector::get(are_elements));
    Tag(ir_.CreateMaskedStore(ir_.CreateShuffleVector(value, picks), Address(run, start),
                              llvm::Align(BytesOf(run.type)), spread_mask),
        run.buffer);
  }
}

Value* MemoryEmitter::Bin() {
  llvm::BasicBlock& entry = ir_.GetInsertBlock()->getParent()->getEntryBlock();
  if (!bin_) bin_ = llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(ir_.getInt64Ty());
  return bin_;
}

void MemoryEmitter::EmitStore(const kernel::Store& store, Value* value) {
  const int width = WidthOf(store);
  const kernel::Type type = store.value->type;
  const llvm::Align alignment(BytesOf(type));
  const std::optional<Run> run = RunOf(store.buffer, type, store.index);
  if (run && target_.has_avx512 && run->stride > 1 && run->stride <= kMaxSpreadStride)
    return StoreSpread(*run, value, Mask(store.guard, width));
  if (run && run->stride == -1 && store.guard->is(1))
    return Write(*run, Address(*run, 1 - width), Reverse(value, width), width);
  if (!run || (width > 1 && run->stride != 1)) {
    Value* addresses = ir_.CreateGEP(TypeOf(type), buffers_[store.buffer].pointer, Emit(store.index, width));
    Tag(ir_.CreateMaskedScatter(value, addresses, alignment, Mask(store.guard, width)), store.buffer);
    return;
  }
  Value* address = Address(*run);
  if (store.guard->is(1)) return Write(*run, address, value, width);
  if (store.guard->width > 1) {
    Tag(ir_.CreateMaskedStore(value, address, alignment, Mask(store.guard, width)), store.buffer);
    return;
  }
  if (width == 1 && store.guard->reads_memory && buffers_[store.buffer].bytes > kMaxUnmaskedBytes)
    return Write(*run, ir_.CreateSelect(Emit(store.guard), address, Bin()), value, width);
  llvm::BasicBlock *writes = NewBlock(), *after = NewBlock();
  ir_.CreateCondBr(Emit(store.guard), writes, after);
  ir_.SetInsertPoint(writes);
  Write(*run, address, value, width);
  ir_.CreateBr(after);
  ir_.SetInsertPoint(after);
}

// Without AVX-512 a masked store is slow, and one with a stride is a branch for each lane. A mask that follows from the
// indices alone is mostly full.
bool MemoryEmitter::RepaysTestingMask(const kernel::Store& store) const {
  if (store.guard->width == 1 || store.guard->width != store.index->width) return false;
  const std::optional<Run> run = RunOf(store.buffer, store.value->type, store.index);
  return run && run->stride > (target_.has_avx512 ? 1 : 0);
}

void MemoryEmitter::EmitStores(const kernel::Stores& stores) {
  llvm::SmallVector<Value*> values;
  kernel::Stores unmasked = stores;
  Value* are_full = nullptr;
  for (kernel::Store& store : unmasked) {
    values.push_back(Emit(store.value, WidthOf(store)));
    // Addresses and guards may read memory too.
    if (store.index->reads_memory) {
      const std::optional<Run> run = RunOf(store.buffer, store.value->type, store.index);
      Emit(run ? run->base : store.index);
    }
    Value* mask = Emit(store.guard);
    if (!RepaysTestingMask(store)) continue;
    Value* is_full = ir_.CreateAndReduce(Slice(mask, 0, store.guard->width));
    are_full = are_full ? ir_.CreateAnd(are_full, is_full) : is_full;
    store.guard = store.guard->builder->Bool(true);
  }
  const auto reads_memory = [](const kernel::Store& store) {
    return store.index->reads_memory || store.guard->reads_memory;
  };
  // The second branch would have forgotten what those had loaded.
  if (!are_full || llvm::any_of(stores, reads_memory)) return StoreAll(stores, values);
  llvm::BasicBlock *full = NewBlock(), *partial = NewBlock(), *after = NewBlock();
  ir_.CreateCondBr(are_full, full, partial);
  for (llvm::BasicBlock* block : {full, partial}) {
    ir_.SetInsertPoint(block);
    Scoped([&] { StoreAll(block == full ? unmasked : stores, values); });
    ir_.CreateBr(after);
  }
  ir_.SetInsertPoint(after);
}

void MemoryEmitter::StoreAll(const kernel::Stores& stores, llvm::SmallVector<Value*> values) {
  Neighbours<size_t> strided;
  for (auto [number, store] : llvm::enumerate(stores)) {
    const std::optional<Run> run = RunOf(store.buffer, store.value->type, store.index);
    if (run && run->stride > 1 && store.guard->is(1)) strided.emplace_back(*run, number);
  }
  for (const Neighbours<size_t>& list : Gather(strided)) {
    const int64_t stride = list[0].first.stride;
    for (llvm::ArrayRef<std::pair<Run, size_t>> rest = list; std::ssize(rest) >= stride;
         rest = rest.drop_front(stride)) {
      if (rest[stride - 1].first.offset != rest[0].first.offset + stride - 1) break;
      auto take = [&](const auto& entry) { return std::exchange(values[entry.second], nullptr); };
      StoreInterleaved(rest[0].first, llvm::map_to_vector(rest.take_front(stride), take));
    }
  }
  for (auto [store, value] : llvm::zip(stores, values)) {
    if (value) EmitStore(store, value);
  }
}

}  // namespace ferry::cpu
