// The loads that compiler/cpu/target/lookups.h describes.

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>

#include "compiler/cpu/emit/emit_memory.h"
#include "compiler/cpu/target/lookups.h"
#include "compiler/kernel/terms.h"

namespace ferry::cpu {

using kernel::Expr;
using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

Value* MemoryEmitter::LookUp(Expr load) {
  const Expr index = load->operands[0];
  const int bytes = BytesOf(load->type);
  // No guard is then needed.
  if (index->min < 0 || index->max >= buffers_[load->immediate].bytes / bytes) return nullptr;
  kernel::Terms by_lane(index);
  llvm::erase_if(by_lane.terms, [](const auto& term) { return term.first->width == 1; });
  by_lane.constant -= by_lane.Build(*index->builder)->min;
  const Expr place = by_lane.Build(*index->builder);
  const int64_t elements = place->max + 1;
  if (!PermutesOfLookup(elements, bytes, target_)) return nullptr;
  const Run table = *RunOf(load->immediate, load->type, index - place);
  return ReadTable(load, table, Address(table), elements, Emit(place));
}

Value* MemoryEmitter::LoadNearbyOr(Expr load, llvm::function_ref<Value*()> gather) {
  const Expr index = load->operands[0];
  const int bytes = BytesOf(load->type), reach = kNearbyVectors * load->width;
  const int64_t last_start = buffers_[load->immediate].bytes / bytes - reach;
  const auto may_be_close = [](const auto& term) {
    return term.first->width > 1 && std::abs(term.second) <= kNearbyVectors;
  };
  if (load->width != LanesOf(load->width) || load->width < kMinNearbyLanes || last_start < 0 ||
      !PermutesOfLookup(reach, bytes, target_) || llvm::none_of(kernel::Terms(index).terms, may_be_close)) {
    return gather();
  }
  // Both branches are skipped at times, so all that they share with other code is emitted here.
  Value* places = Emit(index);
  Emit(Select(load->operands[1], index, index->builder->Index(0)));
  Emit(load->operands[1]);
  Value* distances = ir_.CreateSub(places, ir_.CreateShuffleVector(places, llvm::SmallVector<int>(load->width, 0)));
  llvm::BasicBlock *nearby = NewBlock(), *apart = NewBlock(), *after = NewBlock();
  ir_.CreateCondBr(ir_.CreateOrReduce(ir_.CreateICmpUGE(distances, llvm::ConstantInt::get(places->getType(), reach))),
                   apart, nearby);
  auto* result = llvm::PHINode::Create(TypeOf(load), 2, "", after);
  ir_.SetInsertPoint(nearby);
  // The stretch starts at the first lane's element, unless it would then leave the array.
  Value* start = ir_.CreateSExt(ir_.CreateExtractElement(places, uint64_t{0}), ir_.getInt64Ty());
  start = ir_.CreateBinaryIntrinsic(intrinsic::smin, ir_.CreateBinaryIntrinsic(intrinsic::smax, start, ir_.getInt64(0)),
                                    ir_.getInt64(last_start));
  Value* starts = ir_.CreateVectorSplat(load->width, ir_.CreateTrunc(start, places->getType()->getScalarType()));
  const Run table = *RunOf(load->immediate, load->type, index->builder->Index(0));
  Value* address = ir_.CreateGEP(TypeOf(load->type), Address(table), start);
  result->addIncoming(ReadTable(load, table, address, reach, ir_.CreateSub(places, starts)), nearby);
  ir_.CreateBr(after);
  ir_.SetInsertPoint(apart);
  result->addIncoming(gather(), apart);
  ir_.CreateBr(after);
  ir_.SetInsertPoint(after);
  return result;
}

Value* MemoryEmitter::ReadTable(Expr load, const Run& table, Value* address, int64_t elements, Value* places) {
  const int bytes = BytesOf(load->type);
  const kernel::Type narrow = kernel::IntegerOfBits(8 * bytes), wide = kernel::IntegerOfBits(8 * std::max(bytes, 4));
  const int lanes = target_.vector_bytes / BytesOf(wide);
  llvm::SmallVector<Value*> registers;
  for (int64_t first = 0; first < elements; first += lanes) {
    const int count = static_cast<int>(std::min<int64_t>(lanes, elements - first));
    Value* read = Read(table, ir_.CreateConstGEP1_64(TypeOf(load->type), address, first), count);
    read = count == 1 ? ir_.CreateVectorSplat(lanes, read) : Slice(read, 0, lanes);
    registers.push_back(ir_.CreateZExt(ir_.CreateBitCast(read, TypeOf(narrow, lanes)), TypeOf(wide, lanes)));
  }
  places = ir_.CreateZExtOrTrunc(places, TypeOf(wide, load->width));
  llvm::SmallVector<Value*> parts;
  for (int first = 0; first < LanesOf(load->width); first += lanes)
    parts.push_back(Permute(registers, Slice(places, first, lanes)));
  Value* found = Slice(parts.size() == 1 ? parts[0] : llvm::concatenateVectors(ir_, parts), 0, LanesOf(load->width));
  return ir_.CreateBitCast(ir_.CreateTrunc(found, TypeOf(narrow, load->width)), TypeOf(load->type, load->width));
}

Value* MemoryEmitter::Permute(llvm::ArrayRef<Value*> registers, Value* places) {
  auto* type = llvm::cast<llvm::FixedVectorType>(places->getType());
  const bool is_wide = type->getScalarSizeInBits() == 64;
  if (registers.size() == 1 && is_wide && !target_.has_avx512) {
    // AVX2 permutes only halves of these, so place p becomes 2p and 2p + 1.
    llvm::Type* halves = TypeOf(kernel::Type::kI32, 2 * static_cast<int>(type->getNumElements()));
    Value* pairs = ir_.CreateOr(ir_.CreateOr(ir_.CreateShl(places, 1), ir_.CreateShl(places, 33)), uint64_t{1} << 32);
    return ir_.CreateBitCast(Permute(ir_.CreateBitCast(registers[0], halves), ir_.CreateBitCast(pairs, halves)), type);
  }
  if (registers.size() == 1) {
    const intrinsic::ID permute = !target_.has_avx512 ? intrinsic::x86_avx2_permd
                                  : is_wide           ? intrinsic::x86_avx512_permvar_di_512
                                                      : intrinsic::x86_avx512_permvar_si_512;
    return ir_.CreateIntrinsic(permute, {registers[0], places});
  }
  if (registers.size() == 2 && target_.has_avx512) {
    return ir_.CreateIntrinsic(
        is_wide ? intrinsic::x86_avx512_vpermi2var_q_512 : intrinsic::x86_avx512_vpermi2var_d_512,
        {registers[0], places, registers[1]});
  }
  // A permute ignores the high bits of its indices, and those choose among the halves.
  const size_t half = llvm::PowerOf2Ceil(registers.size()) / 2;
  Value* is_low = ir_.CreateIsNull(ir_.CreateAnd(places, half * type->getNumElements()));
  Value* low = Permute(registers.take_front(half), places);
  return ir_.CreateSelect(is_low, low, Permute(registers.drop_front(half), places));
}

}  // namespace ferry::cpu
