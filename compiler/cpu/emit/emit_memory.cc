// Addresses, masks and loads.

#include "compiler/cpu/emit/emit_memory.h"

#include <llvm/Analysis/VectorUtils.h>

#include "compiler/cpu/emit/interleave.h"
#include "compiler/cpu/target/tuning.h"
#include "compiler/kernel/rewrite.h"
#include "compiler/kernel/terms.h"

namespace ferry::cpu {

using kernel::Expr;
using kernel::Op;
using llvm::Value;

std::optional<MemoryEmitter::Run> MemoryEmitter::RunOf(int64_t buffer, kernel::Type type, Expr index) {
  kernel::Terms base(index);
  Run run{static_cast<int>(buffer), type, {}, std::exchange(base.constant, 0), 0, index->width};
  if (run.width > 1) {
    const Expr lane = index->builder->Lane(run.width);
    run.stride = base.CoefficientOf(lane);
    base.Add(lane, -run.stride);
  }
  run.base = base.Build(*index->builder);
  return run.base->width == 1 ? std::optional(run) : std::nullopt;
}

Value* MemoryEmitter::Tag(llvm::Instruction* access, int64_t buffer) {
  access->setMetadata(llvm::LLVMContext::MD_tbaa, buffers_[buffer].alias_tag);
  return access;
}

// One step for each term, outermost first, so that loops hoist all but the last and unrolled copies share them.
Value* MemoryEmitter::Address(const Run& run, int64_t extra) {
  Value* address = buffers_[run.buffer].pointer;
  for (auto [term, coefficient] : kernel::Terms(run.base).terms) {
    address = ir_.CreateGEP(TypeOf(run.type), address, Emit(Times(term, coefficient)));
  }
  return run.offset + extra == 0 ? address : ir_.CreateGEP(TypeOf(run.type), address, ir_.getInt64(run.offset + extra));
}

// A masked load from an unmapped page does not fault, but takes hundreds of cycles. One that may often miss its buffer
// altogether, and so has no lane to load, goes to the buffer's start instead.
Value* MemoryEmitter::MaskedAddress(const Run& run, int64_t extra) {
  const Expr first = Plus(run.base, run.offset + extra);
  const int64_t elements = buffers_[run.buffer].bytes / BytesOf(run.type);
  const int64_t outside = std::max(-first->min, first->max - elements);
  if (outside <= std::max<int64_t>(run.width, elements / 4)) return Address(run, extra);
  Value* touches = ir_.CreateICmpULT(Emit(Plus(first, run.width)), ir_.getInt64(elements + run.width));
  return ir_.CreateGEP(TypeOf(run.type), buffers_[run.buffer].pointer,
                       ir_.CreateSelect(touches, Emit(first), ir_.getInt64(0)));
}

void MemoryEmitter::EmitPrefetch(Expr prefetch) {
  constexpr int kRead = 0, kToL2 = 2, kData = 1;
  if (!prefetched_.insert(prefetch->operands[1]).second) return;
  Value* address = Address(*RunOf(prefetch->immediate, prefetch->type, prefetch->operands[1]));
  ir_.CreateIntrinsic(llvm::Intrinsic::prefetch, {ir_.getPtrTy()},
                      {address, ir_.getInt32(kRead), ir_.getInt32(kToL2), ir_.getInt32(kData)});
}

// A partial vector is otherwise moved in pieces. Those suit a small array, since stores forward to them and LLVM can
// turn them into registers.
bool MemoryEmitter::PrefersMask(const Run& run, int count) const {
  return target_.has_avx512 && count != LanesOf(count) && buffers_[run.buffer].bytes > kMaxUnmaskedBytes;
}

Value* MemoryEmitter::Mask(Expr guard, int width) {
  Value* mask = Emit(guard, width);
  if (width == LanesOf(width)) return mask;
  llvm::SmallVector<llvm::Constant*> active(LanesOf(width), ir_.getFalse());
  std::fill_n(active.begin(), width, ir_.getTrue());
  return ir_.CreateAnd(mask, llvm::ConstantVector::get(active));
}

Value* MemoryEmitter::Read(const Run& run, Value* address, int count) {
  if (PrefersMask(run, count)) {
    read_with_mask_.insert(run.buffer);
    llvm::Type* padded = TypeOf(run.type, count);
    return Tag(ir_.CreateMaskedLoad(padded, address, llvm::Align(BytesOf(run.type)),
                                    Mask(run.base->builder->Bool(true), count), llvm::Constant::getNullValue(padded)),
               run.buffer);
  }
  llvm::Type* type = count == 1 ? TypeOf(run.type) : llvm::FixedVectorType::get(TypeOf(run.type), count);
  Value* value = Tag(ir_.CreateAlignedLoad(type, address, llvm::Align(BytesOf(run.type))), run.buffer);
  return count == 1 ? value : Slice(value, 0, LanesOf(count));
}

void MemoryEmitter::Write(const Run& run, Value* address, Value* value, int count) {
  // In place, the next row's load would meet the idle lanes of a masked store, and wait for it to reach the cache.
  if (PrefersMask(run, count) && !read_with_mask_.contains(run.buffer)) {
    Tag(ir_.CreateMaskedStore(Slice(value, 0, LanesOf(count)), address, llvm::Align(BytesOf(run.type)),
                              Mask(run.base->builder->Bool(true), count)),
        run.buffer);
    return;
  }
  if (value->getType()->isVectorTy())
    value = count == 1 ? ir_.CreateExtractElement(value, uint64_t{0}) : Slice(value, 0, count);
  Tag(ir_.CreateAlignedStore(value, address, llvm::Align(BytesOf(run.type))), run.buffer);
}

Value* MemoryEmitter::Reverse(Value* vector, int width) {
  llvm::SmallVector<int> picks;
  for (int lane = 0; lane < LanesOf(width); ++lane) picks.push_back(std::max(width - 1 - lane, 0));
  return ir_.CreateShuffleVector(vector, picks);
}

Value* MemoryEmitter::Pick(llvm::ArrayRef<Value*> sources, llvm::ArrayRef<std::pair<int, int>> picks) {
  const int lanes = static_cast<int>(picks.size());
  Value* result = sources[picks[0].first];
  llvm::SmallVector<int> mask(lanes, 0);
  for (int lane = 0; lane < lanes; ++lane) {
    if (picks[lane].first == picks[0].first) mask[lane] = picks[lane].second;
  }
  bool merged = false;
  for (auto [number, source] : llvm::enumerate(sources)) {
    bool used = false;
    for (int lane = 0; lane < lanes; ++lane) {
      if (picks[lane].first != static_cast<int>(number) || picks[lane].first == picks[0].first) continue;
      mask[lane] = lanes + picks[lane].second;
      used = true;
    }
    if (!used) continue;
    result = ir_.CreateShuffleVector(result, source, mask);
    // LLVM would spend milliseconds trying to combine a chain of these. The fence costs no instruction.
    if (result->getType()->isFPOrFPVectorTy()) result = ir_.CreateArithmeticFence(result, result->getType());
    std::iota(mask.begin(), mask.end(), 0);
    merged = true;
  }
  return merged ? result : ir_.CreateShuffleVector(result, mask);
}

// Reads everything from the first element to the last as whole vectors, and picks the lanes out of them.
llvm::SmallVector<Value*> MemoryEmitter::LoadShuffled(const Run& first, llvm::ArrayRef<int64_t> offsets) {
  const int lanes = LanesOf(first.width);
  const int64_t last_lane = first.stride * (first.width - 1), lowest = std::min<int64_t>(last_lane, 0);
  const int64_t span = std::abs(last_lane) + offsets.back() + 1;
  auto start_of = [&](int64_t vector) { return std::min(vector * lanes, span - lanes); };
  llvm::SmallVector<Value*> vectors, results;
  for (int64_t vector = 0; vector * lanes < span; ++vector)
    vectors.push_back(Read(first, Address(first, lowest + start_of(vector)), lanes));
  const bool has_whole_records = span == first.stride * lanes;
  if (has_whole_records && first.stride * ShufflesForEachField(first.stride) <
                               std::ssize(offsets) * (std::min<int64_t>(first.stride, lanes) - 1)) {
    const llvm::SmallVector<Value*> fields = SplitRecords(vectors);
    return llvm::map_to_vector(offsets, [&](int64_t offset) { return fields[offset]; });
  }
  for (int64_t offset : offsets) {
    llvm::SmallVector<std::pair<int, int>> picks;
    for (int lane = 0; lane < lanes; ++lane) {
      const int64_t position = offset - lowest + first.stride * std::min(lane, first.width - 1);
      picks.emplace_back(position / lanes, position - start_of(position / lanes));
    }
    results.push_back(Pick(vectors, picks));
  }
  return results;
}

// Reads `count` consecutive elements for each lane. A vector is loaded as blocks from several lanes' runs, and squares
// of those blocks are transposed by sorting even from odd, again and again.
llvm::SmallVector<Value*> MemoryEmitter::LoadTransposed(const Run& first, int count) {
  constexpr int kCheapShuffleBytes = 16;  // before AVX-512, a shuffle across more takes two instructions
  const int lanes = LanesOf(first.width);
  const int block = std::min({count, lanes, target_.has_avx512 ? count : kCheapShuffleBytes / BytesOf(first.type)});
  llvm::SmallVector<int> picks[2];
  for (int lane = 0; lane < lanes; ++lane) {
    const int place = 2 * (lane % block), even = lane / block * block + place % block + place / block * lanes;
    for (int parity : {0, 1}) picks[parity].push_back(even + parity);
  }
  llvm::SmallVector<Value*> results;
  for (int start = 0; start < count; start += block) {
    llvm::SmallVector<Value*> vectors;
    for (int row = 0; row < block; ++row) {
      llvm::SmallVector<Value*> parts;
      for (int lane = row; lane < lanes; lane += block)
        parts.push_back(Read(first, Address(first, std::min(lane, first.width - 1) * first.stride + start), block));
      vectors.push_back(parts.size() == 1 ? parts[0] : llvm::concatenateVectors(ir_, parts));
    }
    for (int step = 1; step < block; step *= 2) {
      llvm::SmallVector<Value*> sorted;
      for (const auto& mask : picks) {
        for (int pair = 0; pair < block; pair += 2)
          sorted.push_back(ir_.CreateShuffleVector(vectors[pair], vectors[pair + 1], mask));
      }
      vectors = std::move(sorted);
    }
    results.append(vectors);
  }
  return results;
}

// Runs that start within one stride of each other move together, and so stay neighbours.
bool MemoryEmitter::MoveInside(Run& run, Expr guard) const {
  if (guard->is(1)) return true;
  if (run.stride < 0 || run.stride * run.width * BytesOf(run.type) > buffers_[run.buffer].bytes) return false;
  const int64_t within = llvm::mod(run.offset, run.stride);
  run.base = Select(guard, Plus(run.base, run.offset - within), guard->builder->Index(0));
  run.offset = within;
  return true;
}

void MemoryEmitter::LoadTogether(llvm::ArrayRef<Expr> roots) {
  const std::vector<Expr> nodes = Collect(roots, [&](Expr expr) { return IsKnown(expr); });
  LoadStrided(nodes);
  for (Expr node : Interleave(nodes)) Emit(node);
}

void MemoryEmitter::LoadStrided(llvm::ArrayRef<Expr> nodes) {
  Neighbours<Expr> strided;
  for (Expr node : nodes) {
    if (node->op != Op::kLoad || node->width == 1 || node->operands[1]->width > 1) continue;
    std::optional<Run> run = RunOf(node->immediate, node->type, node->operands[0]);
    if (run && std::abs(run->stride) > 1 && MoveInside(*run, node->operands[1])) strided.emplace_back(*run, node);
  }
  for (const Neighbours<Expr>& list : Gather(strided)) {
    for (llvm::ArrayRef<std::pair<Run, Expr>> rest = list; !rest.empty();) {
      const Run& first = rest[0].first;
      const int64_t stride = std::abs(first.stride);
      const bool dense = stride <= kMaxShuffledStride;
      llvm::SmallVector<int64_t> offsets;
      for (const auto& [run, load] : rest) {
        const int64_t offset = run.offset - first.offset;
        if (dense ? offset >= stride : offset != std::ssize(offsets) || offset == kTransposedRun) break;
        offsets.push_back(offset);
      }
      const int block = static_cast<int>(llvm::bit_floor(offsets.size()));
      llvm::SmallVector<Value*> values;
      if (dense &&
          (stride < 8 || offsets.size() != static_cast<size_t>(block) || offsets.back() >= block || block < 4)) {
        values = LoadShuffled(first, offsets);
      } else if (block >= 2) {
        values = LoadTransposed(first, block);
      }
      for (auto [entry, value] : llvm::zip(rest, values)) Define(entry.second, value);
      rest = rest.drop_front(std::max<size_t>(values.size(), 1));
    }
  }
}

// LLVM would make a vector of pointers and take that apart, which costs more than the loads.
Value* MemoryEmitter::LoadByLanes(Expr load, const std::optional<Run>& run) {
  llvm::Type* element = TypeOf(load->type);
  Value* result = llvm::Constant::getNullValue(TypeOf(load->type, load->width));
  const Expr guard = load->operands[1], inside = Select(guard, load->operands[0], guard->builder->Index(0));
  for (int lane = 0; lane < load->width; ++lane) {
    const auto index = [&] {
      return ir_.CreateZExt(ir_.CreateExtractElement(Emit(inside, load->width), lane), ir_.getInt64Ty());
    };
    Value* address = run && guard->is(1) ? Address(*run, lane * run->stride)
                                         : ir_.CreateGEP(element, buffers_[load->immediate].pointer, index());
    result = ir_.CreateInsertElement(result, Tag(ir_.CreateLoad(element, address), load->immediate), lane);
  }
  return result;
}

Value* MemoryEmitter::EmitLoad(Expr load) {
  const Expr index = load->operands[0], guard = load->operands[1];
  const BoundBuffer& buffer = buffers_[load->immediate];
  const llvm::Align alignment(BytesOf(load->type));
  llvm::Type* type = TypeOf(load->type, load->width);
  const std::optional<Run> run = RunOf(load->immediate, load->type, index);
  const auto gather = [&]() -> Value* {
    const bool is_narrow = BytesOf(load->type) < 4;  // no instruction gathers these
    if (guard->is(1) ? is_narrow || !target_.has_avx512 : is_narrow && buffer.bytes > 0) return LoadByLanes(load, run);
    Value* addresses = ir_.CreateGEP(TypeOf(load->type), buffer.pointer, Emit(index));
    return Tag(ir_.CreateMaskedGather(type, addresses, alignment, Mask(guard, load->width),
                                      llvm::Constant::getNullValue(type)),
               load->immediate);
  };
  if (!run) {
    Value* found = LookUp(load);
    return found ? found : LoadNearbyOr(load, gather);
  }
  if (std::abs(run->stride) > 1) return gather();

  const bool backwards = run->stride < 0;
  const int64_t lowest = backwards ? 1 - run->width : 0, last = buffer.bytes / BytesOf(load->type) - run->width;
  Value* value = nullptr;
  if (guard->is(1)) {
    value = Read(*run, Address(*run, lowest), run->width);
  } else if (run->width == 1 || (guard->width == 1 && last >= 0)) {
    // The value is unspecified where the guard fails, so any address inside the buffer will do.
    Value* inside = ir_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, Emit(Plus(run->base, run->offset + lowest)),
                                              ir_.getInt64(last));
    value = Read(*run, ir_.CreateGEP(TypeOf(load->type), buffer.pointer, inside), run->width);
  } else {
    Value* mask = Emit(guard, run->width);
    if (backwards) mask = Reverse(mask, run->width);
    mask = ir_.CreateAnd(mask, Mask(index->builder->Bool(true), run->width));
    value = Tag(
        ir_.CreateMaskedLoad(type, MaskedAddress(*run, lowest), alignment, mask, llvm::Constant::getNullValue(type)),
        run->buffer);
  }
  if (run->width < load->width) return ir_.CreateVectorSplat(LanesOf(load->width), value);
  return backwards ? Reverse(value, run->width) : value;
}

}  // namespace ferry::cpu
