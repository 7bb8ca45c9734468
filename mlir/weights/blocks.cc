#include "mlir/weights/blocks.h"

#include "mlir/fusion/passes.h"
#include "mlir/lowering/core/term.h"

namespace ferry::hlo {
namespace {

using lowering::Apply;
using lowering::Emitter;
using lowering::Term;
using lowering::Values;
using mlir::Value;
using mlir::ValueRange;

constexpr int64_t kWordBytes = 4, kBlockWords = kBlockSize / kWordBytes;
constexpr int64_t kMaxLanes = 64, kMinLanes = 16;  // four of the widest vectors, and one
// With 4 bits, the largest element is put at this many places around the end of the range, and the best one is taken.
constexpr int64_t kTrials = 9;
constexpr double kTrialStep = 0.25;

Term Extremum(Emitter& b, Value blocks, Kind kind) {
  const auto combine = [&](ValueRange pair) { return Values{b.Map(kind, pair)}; };
  return {b, b.Reduce(blocks, b.Zeros({}, b.F32()), RankOf(blocks) - 1, /*any_order=*/true, combine)[0]};
}

// Repeats each value along a new last dimension.
Term ForEachElement(Emitter& b, Value values, int64_t count = kBlockSize) {
  Dims shape(ShapeOf(values));
  shape.push_back(count);
  return {b, b.Broadcast(values, shape, lowering::Sequence(RankOf(values)))};
}

Term Levels(const Term& blocks, const Term& scales, int64_t half) {
  const Term inverses = ForEachElement(blocks.emitter(), Select(scales == 0, 0, 1 / scales));
  return Min(Max(Round(blocks * inverses), -half), half - 1);
}

// The element of the largest size goes to the negative end, which has one more level.
Term ChooseScales(Emitter& b, const Term& blocks, int bits) {
  const int64_t half = 1 << (bits - 1);
  const auto rounded = [&](const Term& x) { return x.To(b.op_builder().getBF16Type()).To(b.F32()); };
  const Term most = Extremum(b, blocks, Kind::max), least = Extremum(b, blocks, Kind::min);
  const Term largest = Select(most > -least, most, least);
  if (bits == 8) return rounded(largest / (1 - half));

  const Term repeated = ForEachElement(b, largest, kTrials);
  const Term trials =
      rounded(repeated / ((Term(b, b.Iota(ShapeOf(repeated), b.F32(), 2)) - kTrials / 2) * kTrialStep - half));
  const Term steps = ForEachElement(b, trials), wanted(b, b.Broadcast(blocks, ShapeOf(steps), {0, 1, 3}));
  const Term misses = (Levels(wanted, trials, half) * steps - wanted) / ForEachElement(b, repeated);
  const auto better = [&](ValueRange pairs) {
    const Term keeps = Term(b, pairs[0]) <= Term(b, pairs[2]);
    return Values{Select(keeps, {b, pairs[0]}, {b, pairs[2]}), Select(keeps, {b, pairs[1]}, {b, pairs[3]})};
  };
  return {b, b.Reduce({b.Sum(misses * misses, 3), trials},
                      {b.Full({}, b.F32(), lowering::kInfinity), b.Zeros({}, b.F32())}, 2,
                      /*any_order=*/false, better)[1]};
}

// Of each field of a word, for an array with these dimensions for the halves and the bytes.
Term ShiftsFor(Emitter& b, llvm::ArrayRef<int64_t> shape, int64_t half_dim, int64_t byte_dim) {
  return Term(b, b.Iota(shape, b.Int(32), byte_dim)) * 8 + Term(b, b.Iota(shape, b.Int(32), half_dim)) * 4;
}

// From i32[rows, blocks, kBlockSize], of which the low bits count.
Value PackWords(Emitter& b, const Term& levels, int bits) {
  const int64_t halves = 8 / bits;
  const Dims shape = {ShapeOf(levels)[0], ShapeOf(levels)[1], halves, kBlockWords / halves, kWordBytes};
  return b.Sum((Term(b, b.Reshape(levels, shape)) & ((1 << bits) - 1)) << ShiftsFor(b, shape, 2, 4), {2, 4});
}

Value InPanels(Emitter& b, Value rows, int64_t lanes) {
  Dims shape(ShapeOf(rows));
  shape[0] /= lanes;
  shape.insert(shape.begin() + 1, lanes);
  const Value panels = b.MoveDim(b.Reshape(rows, shape), 1, RankOf(rows));
  panels.getDefiningOp()->setDiscardableAttr(kKept, b.op_builder().getUnitAttr());
  return panels;
}

Term InBlocks(Emitter& b, Value matrix) {
  return {b, b.Reshape(matrix, {ShapeOf(matrix)[0], ShapeOf(matrix)[1] / kBlockSize, kBlockSize})};
}

}  // namespace

Value PadMatrix(Emitter& b, Value matrix, int64_t row_multiple, int64_t depth_multiple) {
  const Dims shape = {static_cast<int64_t>(llvm::alignTo(ShapeOf(matrix)[0], row_multiple)),
                      static_cast<int64_t>(llvm::alignTo(ShapeOf(matrix)[1], depth_multiple))};
  return b.Pad(matrix, b.Zeros({}, b.F32()), shape, {0, 0}, {0, 0});
}

WeightBlocks WeightBlocks::Of(Emitter& b, Value matrix, int bits) {
  const int64_t rows = ShapeOf(matrix)[0], half = 1 << (bits - 1);
  int64_t lanes = kMaxLanes;
  while (lanes > kMinLanes && std::cmp_greater(llvm::alignTo(rows, lanes), rows + rows / 32)) lanes /= 2;
  const Term blocks = InBlocks(b, PadMatrix(b, matrix, lanes, kBlockSize)), scales = ChooseScales(b, blocks, bits);
  const Value words = PackWords(b, Levels(blocks, scales, half).To(b.Int(32)) + half, bits);
  return {bits, InPanels(b, words, lanes), InPanels(b, scales.To(b.op_builder().getBF16Type()), lanes)};
}

Value WeightBlocks::Unpack(Emitter& b) const {
  const llvm::ArrayRef<int64_t> packed = ShapeOf(words);
  const Dims shape = {packed[0], packed[1], 8 / bits, packed[2], kWordBytes, packed[3]};
  const Term fields = Term(b, b.Broadcast(words, shape, {0, 1, 3, 5})) >> ShiftsFor(b, shape, 2, 4);
  const Term steps = Term(b, b.Broadcast(scales, shape, {0, 1, 5})).To(b.F32());
  return Apply(Kind::mul_add, {(fields & ((1 << bits) - 1)).To(b.F32()), steps, steps * -(1 << (bits - 1))});
}

DataBlocks DataBlocks::Of(Emitter& b, Value matrix) {
  const Term blocks = InBlocks(b, matrix), scales = Extremum(b, Abs(blocks), Kind::max) * (1.0 / 127);
  const Term levels = Levels(blocks, scales, 128).To(b.Int(32));
  return {PackWords(b, levels, 8), scales, b.Sum(levels, 2)};
}

Value DataBlocks::Multiply(Emitter& b, const WeightBlocks& weights) const {
  const llvm::ArrayRef<int64_t> packed = ShapeOf(weights.words);
  const Dims shape = {ShapeOf(words)[0], packed[0], packed[3], packed[1]};
  const auto of_data = [&](Value values) { return Term(b, b.Broadcast(values, shape, {0, 3})); };
  const auto of_weights = [&](Value values) { return Term(b, b.Broadcast(values, shape, {1, 3, 2})); };
  Term total = of_data(Term(b, sums) * -(1 << (weights.bits - 1)));
  for (const int64_t number : llvm::seq(packed[2])) {
    const Term word = of_weights(b.Pick(weights.words, 2, number));
    for (const int64_t half : llvm::seq(8 / weights.bits)) {
      const Term bytes = weights.bits == 8 ? word : (word >> 4 * half) & 0x0F0F0F0F;
      total = Apply(Kind::dot_quads, {bytes, of_data(b.Pick(words, 2, half * packed[2] + number))}) + total;
    }
  }
  return b.Dot(total.To(b.F32()), of_data(scales) * of_weights(weights.scales).To(b.F32()), {0, 1, 2, 3}, {0, 1, 2, 3},
               3);
}

}  // namespace ferry::hlo
