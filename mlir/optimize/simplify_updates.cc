// The algebra of sparse updates. A scatter costs only its updates, and so should a sum with one, a choice between an
// array and its update, or the transpose of one. Each rule here moves such an op into the scatter.

#include <llvm/ADT/DenseSet.h>

#include "mlir/optimize/evaluate.h"
#include "mlir/optimize/simplify.h"
#include "mlir/optimize/trip_count.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;

// A pass over a smaller array is a few vectors, which beat a scatter's tests.
constexpr int64_t kMinArraySize = 256;
// An update costs about as much as this many elements of a pass.
constexpr int64_t kMinSparsity = 8;
// Bounds the searches for an array under its updates, and for the signs of its zeros.
constexpr int kMaxSearch = 64;

// The operand, if the op only gives it another shape.
Value Reshaped(Operation* op) {
  if (auto view = mlir::dyn_cast_if_present<ViewOp>(op)) {
    const ViewMap map = ViewMap::Of(view);
    return map.Rearranges(ShapeOf(view.getInput())) && map.KeepsOrder() ? view.getInput() : Value();
  }
  return mlir::isa_and_present<ReshapeOp>(op) ? op->getOperand(0) : Value();
}

Value WithoutReshapes(Value value) {
  while (const Value input = Reshaped(value.getDefiningOp())) value = input;
  return value;
}

// The scatters that make `value` of an array that `is_base` accepts, first to last, if they serve `user` alone and
// change little. Else none.
llvm::SmallVector<ScatterOp> UpdatesIn(Value value, Operation* user, llvm::function_ref<bool(Value)> is_base) {
  llvm::SmallVector<ScatterOp> updates;
  int64_t room = SizeOf(value) < kMinArraySize ? 0 : SizeOf(value) / kMinSparsity;
  for (int steps = 0; !is_base(value); ++steps) {
    Operation* op = value.getDefiningOp();
    if (steps == kMaxSearch || !op || !value.hasOneUse() || op->getBlock() != user->getBlock()) return {};
    if (auto scatter = mlir::dyn_cast<ScatterOp>(op); scatter && op->getNumResults() == 1) {
      updates.insert(updates.begin(), scatter);
      room -= SizeOf(scatter.getUpdates()[0]);
    } else if (!Reshaped(op)) {
      return {};
    }
    value = op->getOperand(0);
  }
  return room < 0 ? llvm::SmallVector<ScatterOp>() : updates;
}

ScatterOp CloneOnto(ScatterOp scatter, Value array, Builder& builder) {
  auto clone = mlir::cast<ScatterOp>(builder.op_builder().clone(*scatter));
  clone.getInputsMutable().assign(array);
  clone.getResult(0).setType(array.getType());
  return clone;
}

Value IntegerLike(Value like, int64_t value, Builder& builder) {
  return BuildConstant(builder, TypeOf(like),
                       llvm::APInt(TypeOf(like).getElementTypeBitWidth(), value, /*isSigned=*/true));
}

//===--- Choices ---===//

// The same starts for a scatter that does not clamp, in a type that has a -1.
llvm::SmallVector<Value> SignedStarts(ScatterOp op, Builder& builder) {
  const Dims limits = StartLimits(op.getInputs()[0], op.getUpdates()[0], op.getDims());
  const mlir::Type wide = builder.op_builder().getI64Type();
  llvm::SmallVector<Value> starts(op.getStarts());
  for (auto [start, dim] : llvm::zip(starts, op.getStartDims())) {
    const bool is_signed = IsSigned(ElementTypeOf(start));
    if (!is_signed || !llvm::isIntN(TypeOf(start).getElementTypeBitWidth(), limits[dim]))
      start = builder.Convert(start, wide);
    if (!op.getClamp()) continue;
    // An unsigned start that has become negative was past the end.
    const Value zero = IntegerLike(start, 0, builder), limit = IntegerLike(start, limits[dim], builder);
    start = builder.Map(Kind::select, {builder.Map(Kind::lt, {start, zero}), is_signed ? zero : limit,
                                       builder.Map(Kind::min, {start, limit})});
  }
  return starts;
}

// Applies only the updates at whose places `flags` is `wanted`. The others start outside the array, and so are dropped.
Value UpdateWhere(ScatterOp op, Value array, Value flags, bool wanted, Builder& builder) {
  const llvm::ArrayRef<int64_t> shape = ShapeOf(op.getUpdates()[0]);
  const auto varying = VaryingDims(flags);
  Value flag = varying && varying->none()
                   ? KeepDims(builder, flags, *varying)
                   : builder.Create<GatherOp>(TypeOf(flags).clone(shape), builder.Reshape(flags, ShapeOf(array)),
                                              op.getStarts(), op.getStartDims(), op.getDims());
  llvm::SmallVector<Value> starts = SignedStarts(op, builder);
  Dims start_dims(op.getStartDims());
  if (starts.empty()) {
    starts = {BuildZeros(builder, mlir::RankedTensorType::get({}, builder.op_builder().getI32Type()))};
    start_dims = {0};
  }
  Value& start = starts[0];
  if (RankOf(flag) != RankOf(start)) {
    Value& scalar = RankOf(flag) == 0 ? flag : start;
    scalar = BroadcastScalar(builder, scalar, shape);
  }
  const Value outside = IntegerLike(start, -1, builder);
  start = builder.Map(Kind::select, {flag, wanted ? start : outside, wanted ? outside : start});
  ScatterOp masked = CloneOnto(op, array, builder);
  masked.getStartsMutable().assign(starts);
  masked.setStartDims(start_dims);
  masked.setClamp(false);
  return masked.getResult(0);
}

Value ChooseInUpdates(MapOp select, Builder& builder) {
  for (const bool wanted : {true, false}) {
    Value array = select.getInputs()[wanted ? 2 : 1];
    const Value old = WithoutReshapes(array);
    const auto updates =
        UpdatesIn(select.getInputs()[wanted ? 1 : 2], select, [&](Value base) { return WithoutReshapes(base) == old; });
    if (updates.empty()) continue;
    for (ScatterOp update : updates)
      array = UpdateWhere(update, builder.Reshape(array, ShapeOf(update.getResult(0))), select.getInputs()[0], wanted,
                          builder);
    return builder.Reshape(array, ShapeOf(select));
  }
  return {};
}

//===--- Sums ---===//

bool IsZeros(Value value) {
  const auto splat = SplatOf(value);
  return splat && splat->isZero();
}

// Whether updates that meet may be added to the other term one by one, and not to each other first. That rounds more,
// so it is for loops alone, which would pay for a whole array in each trip; and narrow floats could not bear it.
bool MayReorder(MapOp sum) {
  const mlir::Type element = ElementTypeOf(sum);
  return element.isInteger() || (element.getIntOrFloatBitWidth() >= 32 && sum->getParentOfType<WhileOp>());
}

bool Adds(ScatterOp op) {
  mlir::Block& combiner = op.getCombiner().front();
  auto sum = combiner.back().getOperand(0).getDefiningOp<MapOp>();
  return sum && sum.getKind() == Kind::add &&
         std::ranges::is_permutation(llvm::to_vector(sum.getInputs()),
                                     llvm::to_vector_of<Value>(combiner.getArguments()));
}

// Whether no two updates meet, and each replaces what was there.
bool SetsOnce(ScatterOp op) {
  mlir::Block& combiner = op.getCombiner().front();
  const auto stays_apart = [](auto each) { return std::get<0>(each) >= 0 || std::get<1>(each) == 1; };
  return combiner.back().getOperand(0) == combiner.getArgument(1) &&
         (op.getUnique() || llvm::all_of(llvm::zip(op.getDims(), ShapeOf(op.getUpdates()[0])), stays_apart));
}

// Adding +0 changes only -0, and a sum is -0 only if all its terms are.
class ZeroSigns {
 public:
  bool ArePositive(Value value) {
    if (ElementTypeOf(value).isInteger() || IsZeros(value)) return true;
    if (++steps_ > kMaxSearch) return false;
    Operation* op = value.getDefiningOp();
    if (auto argument = mlir::dyn_cast<mlir::BlockArgument>(value)) {
      auto loop = mlir::dyn_cast<WhileOp>(argument.getOwner()->getParentOp());
      return loop && InState(loop, argument.getArgNumber());
    }
    if (auto loop = mlir::dyn_cast<WhileOp>(op))
      return InState(loop, mlir::cast<mlir::OpResult>(value).getResultNumber());
    if (auto scatter = mlir::dyn_cast<ScatterOp>(op))
      return op->getNumResults() == 1 && Adds(scatter) && ArePositive(op->getOperand(0));
    const auto is_positive = [&](Value input) { return ArePositive(input); };
    auto map = mlir::dyn_cast<MapOp>(op);
    if (map && map.getKind() == Kind::select) return llvm::all_of(map.getInputs().drop_front(), is_positive);
    return (map ? map.getKind() == Kind::add : mlir::isa<ViewOp, ReshapeOp>(op)) &&
           llvm::any_of(op->getOperands(), is_positive);
  }

 private:
  // By induction over the trips.
  bool InState(WhileOp loop, unsigned number) {
    if (!assumed_.insert(loop.getResult(number)).second) return true;
    const bool holds =
        ArePositive(loop.getInits()[number]) && ArePositive(loop.getBody().front().back().getOperand(number));
    assumed_.erase(loop.getResult(number));
    return holds;
  }

  llvm::SmallDenseSet<Value> assumed_;
  int steps_ = 0;
};

Value PlusZero(Value array, Builder& builder) {
  return builder.Map(Kind::add, {array, BuildZeros(builder, TypeOf(array))});
}

// `array + 0`. If `sum` is all that a loop does to its state, that is added once, before the loop.
Value WithPositiveZeros(Value array, MapOp sum, Builder& builder) {
  auto state = mlir::dyn_cast<mlir::BlockArgument>(array);
  auto loop = mlir::dyn_cast<WhileOp>(sum->getParentOp());
  if (!state || !loop || state.getOwner() != &loop.getBody().front() || !state.hasOneUse())
    return PlusZero(array, builder);
  const unsigned number = state.getArgNumber();
  // A loop that never runs must give its state back as it was.
  if (state.getOwner()->back().getOperand(number) != sum || !loop.getCondition().getArgument(number).use_empty() ||
      CountTrips(loop) != Trips::kAtLeastOne) {
    return PlusZero(array, builder);
  }
  mlir::OpBuilder outside(loop);
  Builder before(outside, sum.getLoc());
  loop->setOperand(number, PlusZero(loop.getInits()[number], before));
  return array;
}

Value AddInUpdates(MapOp sum, Builder& builder) {
  for (const int side : {1, 0}) {
    const auto updates = UpdatesIn(sum.getInputs()[side], sum, IsZeros);
    if (updates.empty() || !llvm::all_of(llvm::drop_begin(updates), Adds)) continue;
    if (!Adds(updates[0]) && !SetsOnce(updates[0])) continue;
    ScatterOp first = updates[0];
    const bool has_one_term = updates.size() == 1 && (SetsOnce(first) || first.getUnique());
    if (!has_one_term && !MayReorder(sum)) continue;
    Value array = sum.getInputs()[1 - side];
    if (!ZeroSigns().ArePositive(array)) {
      // A -0 that is set would have to stay.
      if (!Adds(first)) continue;
      array = WithPositiveZeros(array, sum, builder);
    }
    for (ScatterOp update : updates) {
      ScatterOp added = CloneOnto(update, builder.Reshape(array, ShapeOf(update.getResult(0))), builder);
      mlir::Block& combiner = added.getCombiner().front();
      mlir::OpBuilder inside(&combiner.back());
      if (!Adds(added))
        combiner.back().setOperand(0, Builder(inside, sum.getLoc()).Map(Kind::add, combiner.getArguments()));
      array = added.getResult(0);
    }
    return builder.Reshape(array, ShapeOf(sum));
  }
  return {};
}

bool OnlyAddsUpdates(WhileOp loop, unsigned number) {
  Operation& yield = loop.getBody().front().back();
  const Value state = loop.getBody().getArgument(number), next = yield.getOperand(number);
  if (!state.hasOneUse() || !loop.getCondition().getArgument(number).use_empty()) return false;
  if (auto inner = OwnedProducer<WhileOp>(next, &yield)) {
    const unsigned position = mlir::cast<mlir::OpResult>(next).getResultNumber();
    return inner.getInits()[position] == state && OnlyAddsUpdates(inner, position);
  }
  const auto updates = UpdatesIn(next, &yield, [&](Value base) { return base == state; });
  return !updates.empty() && llvm::all_of(updates, Adds);
}

// An inner loop that only adds updates to zeros, as a gradient's does, can add them to the other term instead.
Value AddInLoop(MapOp sum, Builder& builder) {
  if (!sum->getParentOfType<WhileOp>() || !MayReorder(sum)) return {};
  for (const int side : {1, 0}) {
    const Value total = sum.getInputs()[side], array = sum.getInputs()[1 - side];
    auto loop = OwnedProducer<WhileOp>(total, sum);
    Operation* maker = array.getDefiningOp();
    if (!loop || (maker && maker->getBlock() == loop->getBlock() && !maker->isBeforeInBlock(loop))) continue;
    const unsigned number = mlir::cast<mlir::OpResult>(total).getResultNumber();
    if (!IsZeros(loop.getInits()[number]) || !OnlyAddsUpdates(loop, number)) continue;
    mlir::OpBuilder outside(loop);
    Builder before(outside, builder.location());
    loop->setOperand(number, ZeroSigns().ArePositive(array) ? array : PlusZero(array, before));
    return total;
  }
  return {};
}

}  // namespace

Value FoldMapIntoUpdates(MapOp op, Builder& builder) {
  if (op.getKind() == Kind::select) return ChooseInUpdates(op, builder);
  const mlir::Type element = ElementTypeOf(op);
  if (op.getKind() != Kind::add || element.isInteger(1) || !(element.isInteger() || IsStandardFloat(element)))
    return {};
  const Value sum = AddInUpdates(op, builder);
  return sum ? sum : AddInLoop(op, builder);
}

Value FoldViewIntoUpdates(const ViewMap& map, ViewOp op, Builder& builder) {
  if (!map.Rearranges(ShapeOf(op.getInput())) || map.KeepsOrder()) return {};
  const auto gains = [&](Value base) {
    auto view = base.getDefiningOp<ViewOp>();
    return base.getType() == op.getInput().getType() &&
           (view ? map.After(ViewMap::Of(view)).KeepsOrder() : SplatOf(base).has_value());
  };
  auto last = op.getInput().getDefiningOp<ScatterOp>();
  if (!last || UpdatesIn(op.getInput(), op, gains).empty()) return {};
  Dims dims(last.getDims()), start_dims(last.getStartDims());
  for (int64_t& dim : llvm::concat<int64_t>(dims, start_dims)) {
    if (dim < 0) continue;
    dim = llvm::find(map.dims, dim) - map.dims.begin();
    if (dim == std::ssize(map.dims)) return {};  // it has size 1, and the view drops it
  }
  ScatterOp moved = CloneOnto(last, BuildView(builder, last.getInputs()[0], map), builder);
  moved.setDims(dims);
  moved.setStartDims(start_dims);
  return moved.getResult(0);
}

}  // namespace ferry::hlo
