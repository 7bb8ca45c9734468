// A fill with one update in each row, as the gradient of a cross entropy has, becomes a choice by position. Elementwise
// ops and reductions then compute it as they go, and nothing stores it.

#include "mlir/fusion/passes.h"
#include "mlir/hlo/build/builder.h"
#include "mlir/optimize/core/evaluate.h"
#include "mlir/optimize/simplify.h"

namespace ferry::hlo {
namespace {

using mlir::Value;

void SelectUpdate(ScatterOp op) {
  const auto reads_densely = [&](mlir::Operation* user) {
    return mlir::isa<MapOp, ReduceOp>(user) && user->getBlock() == op->getBlock();
  };
  if (op.getNumResults() != 1 || op.getStarts().size() != 1) return;
  const Value fill = op.getInputs()[0], start = op.getStarts()[0];
  const int64_t along = op.getStartDims()[0], length = ShapeOf(fill)[along];
  const auto splat = SplatOf(fill);
  if (!splat || SizeOf(fill) == 0 || !llvm::isInt<32>(length) || ElementTypeOf(start).isUnsignedInteger(64) ||
      !llvm::all_of(op->getUsers(), reads_densely))
    return;
  Dims column(ShapeOf(fill));
  column[along] = 1;
  std::optional<ViewMap> map = CoveringMap(op, column);
  if (!map) return;
  map->shape[along] = length;

  mlir::OpBuilder ops(op);
  Builder builder(ops, op.getLoc());
  const Value wide = builder.Convert(start, ops.getI64Type());
  const auto bound = [&](int64_t value) { return BuildConstant(builder, TypeOf(wide), llvm::APInt(64, value, true)); };
  const int64_t margin = op.getClamp() ? 0 : 1;  // a start outside matches no position
  Value place = builder.Map(Kind::min, {builder.Map(Kind::max, {wide, bound(-margin)}), bound(length - 1 + margin)});
  place = builder.Convert(place, ops.getI32Type());
  place = RankOf(place) > 0 ? BuildView(builder, place, *map) : builder.Broadcast(place, map->shape, {});
  const Value update = op.getUpdates()[0];
  const Value updated =
      InlineCombiner(op.getCombiner(), BuildConstant(builder, TypeOf(update), *splat), update, builder)[0];
  const Value is_hit = builder.Map(Kind::eq, {builder.Create<IotaOp>(TypeOf(place), along), place});
  op.getResult(0).replaceAllUsesWith(builder.Map(Kind::select, {is_hit, BuildView(builder, updated, *map), fill}));
  op.erase();
}

mlir::LogicalResult SelectUpdates(mlir::ModuleOp module) {
  module.walk(SelectUpdate);
  return mlir::success();
}

}  // namespace

const PassInfo kSelectUpdates{"hlo-select-updates", "Turn a fill with one update in each row into a choice",
                              SelectUpdates};

}  // namespace ferry::hlo
