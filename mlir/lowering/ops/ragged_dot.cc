// chlo.ragged_dot: a loop over tiles of the groups or, where that cannot pay, one dense product with a mask.

#include "mlir/dialects/chlo/ops.h"
#include "mlir/lowering/core/term.h"
#include "mlir/lowering/ops/contraction.h"
#include "mlir/lowering/ops/rules.h"

namespace ferry::lowering {
namespace {

constexpr int64_t kMinGroups = 3;
constexpr int64_t kMinProducts = 1 << 18;  // of the dense form
// A tile for short groups is computed whole. Kernels skip the masked rows of a longer one, from this length on.
constexpr int64_t kMinTile = 8, kMaxWholeTile = 32, kMinLimitedTile = 256, kMaxTile = 1024;

// `lhs` once for each group, along a new first dimension, with zeros outside that group.
Value SpreadOverGroups(Legalizer& b, chlo::RaggedDotOp op, Value lhs, int64_t ragged) {
  const Term sizes = b.GetTerm(op.getGroupSizes()).To(b.Int(64));
  const int64_t last = RankOf(sizes) - 1;
  Dims shape = {ShapeOf(sizes).back()}, own_dims, size_dims;
  llvm::append_range(shape, ShapeOf(lhs));
  for (int64_t dim : Sequence(RankOf(lhs))) own_dims.push_back(dim + 1);
  if (SizeOf(sizes) == 0) return b.Zeros(shape, ElementTypeOf(lhs));
  for (int64_t dim : op.getDimsOfGroupSizes()) size_dims.push_back(dim + 1);
  size_dims.resize(last);
  size_dims.push_back(0);

  const Value ends = b.RunningSum(sizes, last);
  const Term end(b, b.Broadcast(ends, shape, size_dims)), size(b, b.Broadcast(sizes, shape, size_dims));
  const Term position(b, b.Iota(shape, b.Int(64), ragged + 1));
  return Select((position >= end - size) & (position < end), {b, b.Broadcast(lhs, shape, own_dims)}, 0);
}

Value MultiplyWithMasks(Legalizer& b, chlo::RaggedDotOp op) {
  const chlo::RaggedDotDimensionNumbersAttr numbers = op.getRaggedDotDimensionNumbers();
  const Contraction contraction(b, op);
  const int64_t ragged = numbers.getLhsRaggedDimensions()[0];
  const ArrayRef<int64_t> groups = numbers.getRhsGroupDimensions();
  const bool has_groups = !llvm::is_contained(numbers.getLhsBatchingDimensions(), ragged);
  const Value lhs = has_groups ? SpreadOverGroups(b, op, contraction.lhs(), ragged) : contraction.lhs();
  const auto shifted = [&](ArrayRef<int64_t> dims) {
    return Dims(llvm::map_range(dims, [&](int64_t dim) { return dim + has_groups; }));
  };
  const Dims batch = shifted(numbers.getLhsBatchingDimensions());
  Dims lhs_summed = shifted(numbers.getLhsContractingDimensions()), rhs_summed(numbers.getRhsContractingDimensions());
  lhs_summed.append(groups.size(), 0);
  llvm::append_range(rhs_summed, groups);
  const DotLabels labels = LabelDot(RankOf(lhs), RankOf(contraction.rhs()), batch, numbers.getRhsBatchingDimensions(),
                                    lhs_summed, rhs_summed);
  const Value sums = contraction.Finish(contraction.Dot(lhs, contraction.rhs(), labels), labels.rhs);
  return has_groups && groups.empty() ? b.MoveDim(sums, std::ssize(batch), 0) : sums;
}

int64_t TileFor(int64_t rows, int64_t groups) {
  const auto usual = static_cast<int64_t>(llvm::PowerOf2Ceil(llvm::divideCeilSigned(rows, groups)));
  return usual <= kMaxWholeTile ? std::max(usual, kMinTile) : std::clamp(2 * usual, kMinLimitedTile, kMaxTile);
}

// Each group is cut into tiles from its own start. There are at most `count` of them, and those past the last are
// empty.
struct Tiles {
  int64_t count;
  Value groups, starts, sizes;  // of each tile
};

Tiles CutIntoTiles(Legalizer& b, Value group_sizes, int64_t rows, int64_t tile) {
  const Type index = b.Int(64);
  const int64_t groups = SizeOf(group_sizes), count = rows / tile + std::min(groups, rows);
  const auto running_sum = [&](const Term& x) { return Term(b, b.RunningSum(x, 0)); };
  const Term asked = Min(Max(Term(b, group_sizes).To(index), 0), rows), asked_ends = running_sum(asked);
  const Term ends = Min(asked_ends, rows), starts = Min(asked_ends - asked, rows);
  const Term tiles = (ends - starts + (tile - 1)) / tile, tile_ends = running_sum(tiles);

  const Dims table = {count, groups};
  const Term is_past = Term(b, b.Iota(table, index, 0)) >= Term(b, b.Broadcast(tile_ends, table, {1}));
  const Term group = Min(Term(b, b.Sum(is_past.To(index), {1})), groups - 1);
  const auto of_group = [&](const Term& x) { return Term(b, b.TakeAlong(x, group, 0)); };
  const Term start = of_group(starts) + (Term(b, b.Iota({count}, index, 0)) - of_group(tile_ends - tiles)) * tile;
  return {count, group, start, Min(of_group(ends) - start, tile).To(b.Int(32))};
}

// For an op without batches.
class TiledProduct {
 public:
  TiledProduct(Legalizer& b, chlo::RaggedDotOp op)
      : b_(b),
        op_(op),
        contraction_(b, op),
        numbers_(op.getRaggedDotDimensionNumbers()),
        ragged_(numbers_.getLhsRaggedDimensions()[0]),
        rows_(ShapeOf(op.getLhs())[ragged_]),
        tile_(TileFor(rows_, SizeOf(op.getGroupSizes()))) {}

  Value Emit() {
    const ArrayRef<int64_t> summed = numbers_.getLhsContractingDimensions();
    const auto* found = llvm::find(summed, ragged_);
    return found == summed.end() ? EmitRows()
                                 : EmitSums(numbers_.getRhsContractingDimensions()[found - summed.begin()]);
  }

 private:
  struct Tile {
    Value group, start, size;
  };

  // A tile writes zeros past its own rows, where later ones then write theirs.
  Value EmitRows() {
    const int64_t group_dim = numbers_.getRhsGroupDimensions()[0];
    const Value lhs = WithRoom(contraction_.lhs(), ragged_), rhs = contraction_.rhs();
    const Dims rhs_summed(
        llvm::map_range(numbers_.getRhsContractingDimensions(), [&](int64_t dim) { return dim - (dim > group_dim); }));
    const DotLabels labels =
        LabelDot(RankOf(lhs), RankOf(rhs) - 1, {}, {}, numbers_.getLhsContractingDimensions(), rhs_summed);
    const int64_t dim = labels.lhs[ragged_];
    const Value zeros = WithRoom(b_.Zeros(ShapeOf(op_.getResult()), ElementTypeOf(op_.getResult())), dim);
    const Value result = ForEachTile(zeros, [&](const Tile& tile, Value old) {
      const Value sums = contraction_.Dot(RowsOf(lhs, ragged_, tile), b_.PickAt(rhs, group_dim, tile.group), labels);
      return b_.Overwrite(old, Masked(contraction_.Finish(sums, labels.rhs), dim, tile),
                          {{tile.start}, {dim}, Sequence(labels.rank)});
    });
    return b_.Slice(result, dim, 0, rows_);
  }

  Value EmitSums(int64_t rhs_ragged) {
    const Value lhs = WithRoom(contraction_.lhs(), ragged_), rhs = WithRoom(contraction_.rhs(), rhs_ragged);
    const DotLabels labels = LabelDot(RankOf(lhs), RankOf(rhs), {}, {}, numbers_.getLhsContractingDimensions(),
                                      numbers_.getRhsContractingDimensions());
    const Value result = ForEachTile(b_.Zeros(ShapeOf(op_.getResult()), ElementTypeOf(lhs)), [&](const Tile& tile,
                                                                                                 Value old) {
      const Value sums = contraction_.Dot(Masked(RowsOf(lhs, ragged_, tile), ragged_, tile),
                                          Masked(RowsOf(rhs, rhs_ragged, tile), rhs_ragged, tile), labels);
      return b_.Overwrite(old, b_.Map(Kind::add, {b_.PickAt(old, 0, tile.group), sums}), SliceAt(old, 0, tile.group));
    });
    return contraction_.Finish(result, labels.rhs);
  }

  // The loop is of known length, so that it can be differentiated.
  Value ForEachTile(Value init, llvm::function_ref<Value(const Tile&, Value)> update) {
    const Tiles tiles = CutIntoTiles(b_, b_.Get(op_.getGroupSizes()), rows_, tile_);
    return b_.For(tiles.count, init, [&](Value number, ValueRange state) {
      const Tile tile = {b_.PickAt(tiles.groups, 0, number), b_.PickAt(tiles.starts, 0, number),
                         b_.PickAt(tiles.sizes, 0, number)};
      auto choice = b_.Create<hlo::CaseOp>(state.getTypes(), Value((Term(b_, tile.size) > 0).To(b_.Int(32))), 2);
      b_.FillRegion(choice.getBranches()[0], {}, [&](ValueRange) { return Values(state); });
      b_.FillRegion(choice.getBranches()[1], {}, [&](ValueRange) { return Values{update(tile, state[0])}; });
      return Values(choice.getResults());
    })[0];
  }

  // So that a tile may start at any row.
  Value WithRoom(Value array, int64_t dim) { return b_.PadAlong(array, dim, ShapeOf(array)[dim] + tile_); }

  Value RowsOf(Value array, int64_t dim, const Tile& tile) {
    Dims shape(ShapeOf(array));
    shape[dim] = tile_;
    return b_.Gather(array, shape, {{tile.start}, {dim}, Sequence(RankOf(array))});
  }

  Value Masked(Value rows, int64_t dim, const Tile& tile) {
    const Term is_own = Term(b_, b_.Iota({tile_}, b_.Int(32), 0)) < Term(b_, b_.Expand(tile.size, {tile_}));
    return Select({b_, b_.Broadcast(is_own, ShapeOf(rows), {dim})}, {b_, rows}, 0);
  }

  Legalizer& b_;
  chlo::RaggedDotOp op_;
  const Contraction contraction_;
  const chlo::RaggedDotDimensionNumbersAttr numbers_;
  const int64_t ragged_, rows_, tile_;
};

Value LowerRaggedDot(Legalizer& b, chlo::RaggedDotOp op) {
  const chlo::RaggedDotDimensionNumbersAttr numbers = op.getRaggedDotDimensionNumbers();
  const int64_t groups = SizeOf(op.getGroupSizes());
  double products = static_cast<double>(SizeOf(op.getLhs())) * SizeOf(op.getRhs());
  for (const int64_t dim : numbers.getLhsContractingDimensions())
    products /= std::max<int64_t>(ShapeOf(op.getLhs())[dim], 1);
  if (numbers.getRhsGroupDimensions().empty()) products *= groups;
  const bool suits = numbers.getLhsBatchingDimensions().empty() && RankOf(op.getGroupSizes()) == 1;
  return suits && groups >= kMinGroups && products >= kMinProducts ? TiledProduct(b, op).Emit()
                                                                   : MultiplyWithMasks(b, op);
}

}  // namespace

void AddRaggedDotRules(RuleTable& rules) { rules.Add(LowerRaggedDot); }

}  // namespace ferry::lowering
