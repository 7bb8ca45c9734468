// Derivatives of gathers, and of scatters, reductions and scans with any combiner. Ties are shared as in JAX.

#include "mlir/differentiate/rules.h"
#include "mlir/lowering/core/serial.h"
#include "mlir/optimize/simplify.h"

namespace ferry::differentiate {
namespace {

// That of a combiner which gives its new value.
constexpr Kind kOverwrite = Kind::opaque;

// Of a combiner that is one op on its two arguments.
std::optional<Kind> KindOf(Operation* op) {
  mlir::Block& body = op->getRegion(0).front();
  if (body.getNumArguments() != 2) return std::nullopt;
  const Value old = body.getArgument(0), given = body.getArgument(1), result = body.back().getOperand(0);
  if (result == given) return kOverwrite;
  auto map = result.getDefiningOp<hlo::MapOp>();
  if (!map) return std::nullopt;
  const Values inputs(map.getInputs());
  const bool fits =
      inputs == Values{old, given} || (hlo::InfoOf(map.getKind()).commutative && inputs == Values{given, old});
  return fits ? std::optional(map.getKind()) : std::nullopt;
}

bool IsExtremum(std::optional<Kind> kind) { return kind == Kind::max || kind == Kind::min; }

auto Applying(Emitter& b, Kind kind) {
  return [&b, kind](ValueRange pair) { return Values{kind == kOverwrite ? pair[1] : b.Map(kind, pair)}; };
}

Values Combine(Emitter& b, Operation* op, ValueRange old, ValueRange given) {
  return hlo::InlineCombiner(op->getRegion(0), old, given, b);
}

Values Each(ValueRange values, llvm::function_ref<Value(Value)> make) { return llvm::map_to_vector<2>(values, make); }

Values EachPair(ValueRange first, ValueRange second, llvm::function_ref<Value(Value, Value)> make) {
  Values made;
  for (auto [one, other] : llvm::zip(first, second)) made.push_back(make(one, other));
  return made;
}

//===--- Gathers and scatters ---===//

template <typename Op>
Indexing IndexingOf(Op op) {
  return {Values(op.getStarts()), Dims(op.getStartDims()), Dims(op.getDims())};
}

bool IsOneWindow(const Indexing& indexing, Value window) {
  return llvm::none_of(indexing.starts, RankOf) &&
         llvm::all_of(llvm::zip(indexing.dims, ShapeOf(window)),
                      [](auto pair) { return std::get<0>(pair) >= 0 || std::get<1>(pair) == 1; });
}

Value Scatter(Emitter& b, Value input, Value updates, const Indexing& indexing, Kind kind, bool unique, bool clamp) {
  const Value result = b.Scatter(input, updates, indexing, unique, Applying(b, kind))[0];
  result.getDefiningOp<hlo::ScatterOp>().setClamp(clamp);
  return result;
}

// The places of a scatter, for other arrays than its own.
class Places {
 public:
  Places(Emitter& b, hlo::ScatterOp op)
      : b_(b), op_(op), indexing_(IndexingOf(op)), shape_(ShapeOf(op.getUpdates()[0])) {}

  bool unique() { return op_.getUnique() || IsOneWindow(indexing_, op_.getUpdates()[0]); }
  Term Write(Value input, Value updates, Kind kind) {
    return {b_, Scatter(b_, input, updates, indexing_, kind, unique(), op_.getClamp())};
  }
  // Zero for an update that is dropped.
  Term Read(Value input) { return IfInside({b_, b_.Gather(input, shape_, indexing_)}); }

  Term IfInside(Term x) {
    if (op_.getClamp()) return x;
    const Dims limits = hlo::StartLimits(op_.getInputs()[0], op_.getUpdates()[0], indexing_.dims);
    for (auto [start, dim] : llvm::zip(indexing_.starts, indexing_.start_dims)) {
      const Term place = Term(b_, start).To(b_.Int(ElementTypeOf(start).isSignlessInteger(32) ? 32 : 64));
      x = Select({b_, b_.Expand((place >= 0) & (place <= limits[dim]), shape_)}, x, 0);
    }
    return x;
  }

 private:
  Emitter& b_;
  hlo::ScatterOp op_;
  Indexing indexing_;
  Dims shape_;
};

void PullBack(Emitter& b, hlo::ScatterOp op, Kind kind, Cotangents& cotangents) {
  Places places(b, op);
  const Value input = op.getInputs()[0], updates = op.getUpdates()[0], g = cotangents.Of(op.getResult(0));
  if (cotangents.Wants(updates)) {
    Term part = places.Read(g);
    if (kind == kOverwrite && !places.unique()) {
      const Term number(b, b.LinearIota(ShapeOf(updates), b.Int(llvm::isInt<32>(SizeOf(updates)) ? 32 : 64)));
      part =
          Select(places.Read(places.Write(b.Zeros(ShapeOf(input), number.element()), number, kind)) == number, part, 0);
    }
    cotangents.Add(b, updates, kind == Kind::sub ? -part : part);
  }
  if (cotangents.Wants(input))
    cotangents.Add(b, input, kind == kOverwrite ? places.Write(g, OrZeros(b, Value(), updates), kind) : g);
}

// Of a maximum or a minimum: the mean over those that reach it.
Value PushForwardExtremum(Emitter& b, hlo::ScatterOp op, TangentOf tangent) {
  Places places(b, op);
  const Term input(b, op.getInputs()[0]), updates(b, op.getUpdates()[0]), result(b, op.getResult(0));
  const Term stays = input == result, wins = places.Read(result) == updates;
  const auto total = [&](const Term& of_input, const Term& of_updates) {
    return places.Write(Select(stays, of_input, 0), Select(wins, of_updates, 0), Kind::add);
  };
  const Term count = Max(total(input.Like(1), updates.Like(1)), 1);
  return total({b, OrZeros(b, tangent(input), input)}, {b, OrZeros(b, tangent(updates), updates)}) / count;
}

std::optional<Values> Decompose(Emitter& b, hlo::ScatterOp op, const ValueSet& active) {
  const std::optional<Kind> kind = KindOf(op);
  if (kind == Kind::add || kind == Kind::sub || kind == kOverwrite || IsExtremum(kind)) return std::nullopt;
  Places places(b, op);
  if (places.unique()) {
    const Values old = Each(op.getInputs(), [&](Value input) { return places.Read(input); });
    return EachPair(op.getInputs(), Combine(b, op, old, op.getUpdates()),
                    [&](Value input, Value combined) { return places.Write(input, combined, kOverwrite); });
  }
  const Term first(b, op.getInputs()[0]);
  if (kind == Kind::mul && !active.contains(op.getUpdates()[0]))
    return Values{first * places.Write(first.Like(1), op.getUpdates()[0], Kind::mul)};
  const size_t count = op.getNumResults();
  return ScatterSerially(b, op.getInputs(), op.getUpdates(), IndexingOf(op), [&](ValueRange pairs) {
    return Combine(b, op, pairs.take_front(count), pairs.drop_front(count));
  });
}

//===--- Reductions and scans ---===//

// Every `step`th of `count` elements of the first dimension.
Values Rows(Emitter& b, ValueRange arrays, int64_t first, int64_t count, int64_t step = 1) {
  return Each(arrays, [&](Value array) {
    Dims shape(ShapeOf(array)), starts(shape.size(), 0), steps(shape.size(), 1);
    std::tie(shape[0], starts[0], steps[0]) = std::tuple(count, first, step);
    return b.StridedSlice(array, shape, starts, steps);
  });
}

Values Joined(Emitter& b, ValueRange first, ValueRange second) {
  return EachPair(first, second, [&](Value one, Value other) { return b.Concatenate({one, other}, 0); });
}

// Folds the first dimension in order. With `keeps_all`, gives the value after each step.
Values FoldInOrder(Emitter& b, Operation* op, ValueRange arrays, ValueRange inits, bool keeps_all) {
  const ArrayRef<int64_t> row = ShapeOf(arrays[0]).drop_front();
  Values state = Each(inits, [&](Value init) { return b.Expand(init, row); });
  if (keeps_all) state.append(Each(arrays, [&](Value array) { return OrZeros(b, Value(), array); }));
  const Values last = b.For(ShapeOf(arrays[0])[0], state, [&](Value step, ValueRange now) {
    const Indexing at = SliceAt(arrays[0], 0, step);
    Values next = Combine(b, op, now.take_front(arrays.size()),
                          Each(arrays, [&](Value array) { return b.PickAt(array, 0, step); }));
    next.append(
        EachPair(now.drop_front(arrays.size()), next, [&](Value all, Value one) { return b.Overwrite(all, one, at); }));
    return next;
  });
  return Values(ArrayRef(last).take_back(arrays.size()));
}

// Of the first dimension, without the inits: the scan of the pairs gives every other element.
Values ScanByPairs(Emitter& b, Operation* op, ValueRange arrays) {
  const int64_t size = ShapeOf(arrays[0])[0], pairs = size / 2, later = (size - 1) / 2;
  if (size == 1) return arrays;
  const Values odd = ScanByPairs(b, op, Combine(b, op, Rows(b, arrays, 0, pairs, 2), Rows(b, arrays, 1, pairs, 2)));
  Values even = Rows(b, arrays, 0, 1);
  if (later > 0) even = Joined(b, even, Combine(b, op, Rows(b, odd, 0, later), Rows(b, arrays, 2, later, 2)));
  return EachPair(even, odd, [&](Value first, Value second) {
    Dims shape(ShapeOf(first));
    const Value both = b.Stack({first, b.PadAlong(second, 0, shape[0])}, 1);
    shape[0] *= 2;
    return b.Slice(b.Reshape(both, shape), 0, 0, size);
  });
}

Values WithInits(Emitter& b, Operation* op, ValueRange inits, ValueRange totals) {
  return Combine(b, op, Each(inits, [&](Value init) { return b.Expand(init, ShapeOf(totals[0])); }), totals);
}

std::optional<Values> Decompose(Emitter& b, hlo::ScanOp op) {
  const std::optional<Kind> kind = KindOf(op);
  if (kind == Kind::add) return std::nullopt;
  const int64_t dim = op.getDim();
  const auto in_order = [&](Value array) { return op.getReverse() ? b.Reverse(array, int64_t{0}) : array; };
  const Values arrays = Each(op.getInputs(), [&](Value input) { return in_order(b.MoveDim(input, dim, 0)); });
  const Values scans = kind == Kind::mul || IsExtremum(kind)
                           ? WithInits(b, op, op.getInits(), ScanByPairs(b, op, arrays))
                           : FoldInOrder(b, op, arrays, op.getInits(), /*keeps_all=*/true);
  return Each(scans, [&](Value scan) { return b.MoveDim(in_order(scan), 0, dim); });
}

std::optional<Values> Decompose(Emitter& b, hlo::ReduceOp op) {
  const std::optional<Kind> kind = KindOf(op);
  if (kind == Kind::add || IsExtremum(kind)) return std::nullopt;
  Dims order(op.getDims()), shape(ShapeOf(op.getResult(0)));
  order.append(OtherDims(RankOf(op.getInputs()[0]), op.getDims()));
  int64_t size = SizeOf(op.getInputs()[0]) / SizeOf(op.getResult(0));
  shape.insert(shape.begin(), size);
  Values arrays = Each(op.getInputs(), [&](Value input) { return b.Reshape(b.Transpose(input, order), shape); });
  if (!op.getAnyOrder()) return FoldInOrder(b, op, arrays, op.getInits(), /*keeps_all=*/false);
  for (; size > 1; size -= size / 2) {
    const Values halved = Combine(b, op, Rows(b, arrays, 0, size / 2), Rows(b, arrays, size / 2, size / 2));
    arrays = size % 2 == 0 ? halved : Joined(b, halved, Rows(b, arrays, size - 1, 1));
  }
  return WithInits(b, op, op.getInits(), Each(arrays, [&](Value array) { return b.Pick(array, 0, 0); }));
}

// Of a maximum or a minimum: the mean over the elements that reach it, or in a window the first of them.
Value PushForwardExtremum(Emitter& b, hlo::ReduceOp op, TangentOf tangent) {
  const Term input(b, op.getInputs()[0]), result(b, op.getResult(0));
  const Dims kept = OtherDims(RankOf(input), op.getDims());
  const auto spread = [&](Value array) { return Term(b, b.Broadcast(array, ShapeOf(input), kept)); };
  const Term wins = input == spread(result), d(b, OrZeros(b, tangent(input), input));
  Term sum = result, count = result.Like(1);
  if (IsViewOfWindows(input)) {
    const auto window = llvm::map_to_vector(op.getDims(), [&](int64_t dim) { return ShapeOf(input)[dim]; });
    const Term place(b, b.Broadcast(b.LinearIota(window, b.Int(32)), ShapeOf(input), op.getDims()));
    const Value first = b.Reduce(Value(Select(wins, place, INT32_MAX)), b.Index(INT32_MAX), op.getDims(),
                                 /*any_order=*/true, Applying(b, Kind::min))[0];
    sum = {b, b.Sum(Select(place == spread(first), d, 0), op.getDims())};
  } else {
    count = Term(b, b.Sum(wins.To(b.Int(32)), op.getDims())).To(result.element());
    sum = {b, b.Sum(d * wins.To(d.element()), op.getDims())};
  }
  // Where the initial value beats all elements, it is what changes.
  const Term is_init = result == Term(b, b.Expand(op.getInits()[0], ShapeOf(result)));
  const Term mean = sum / Select(is_init & (count == 0), 1, count);
  const Value of_init = tangent(op.getInits()[0]);
  return of_init ? Select(is_init, {b, b.Expand(of_init, ShapeOf(result))}, mean) : mean;
}

}  // namespace

void PullBack(Emitter& b, hlo::GatherOp op, Cotangents& cotangents) {
  const Value input = op.getInput();
  const Indexing indexing = IndexingOf(op);
  cotangents.Set(input, Scatter(b, OrZeros(b, cotangents.Of(input), input), cotangents.Of(op), indexing, Kind::add,
                                IsOneWindow(indexing, op), /*clamp=*/true));
}

std::optional<Values> DecomposeCombiner(Emitter& b, Operation* op, const ValueSet& active) {
  if (auto scatter = mlir::dyn_cast<hlo::ScatterOp>(op)) return Decompose(b, scatter, active);
  if (auto scan = mlir::dyn_cast<hlo::ScanOp>(op)) return Decompose(b, scan);
  return Decompose(b, mlir::cast<hlo::ReduceOp>(op));
}

Values PushForwardCombiner(Emitter& b, Operation* op, TangentOf tangent) {
  if (!IsExtremum(KindOf(op))) return ApplyToTangents(b, op, tangent);
  if (auto scatter = mlir::dyn_cast<hlo::ScatterOp>(op)) return {PushForwardExtremum(b, scatter, tangent)};
  return {PushForwardExtremum(b, mlir::cast<hlo::ReduceOp>(op), tangent)};
}

bool PullBackCombiner(Emitter& b, Operation* op, Cotangents& cotangents) {
  const std::optional<Kind> kind = KindOf(op);
  if (auto scatter = mlir::dyn_cast<hlo::ScatterOp>(op)) {
    if (!kind || !llvm::is_contained({Kind::add, Kind::sub, kOverwrite}, *kind)) return false;
    PullBack(b, scatter, *kind, cotangents);
  } else if (kind != Kind::add) {
    return false;
  } else if (auto scan = mlir::dyn_cast<hlo::ScanOp>(op)) {
    const Value g = cotangents.Of(scan.getResult(0)), zero = b.Zeros({}, ElementTypeOf(g));
    cotangents.Add(b, scan.getInputs()[0],
                   b.Scan(g, zero, scan.getDim(), !scan.getReverse(), Applying(b, Kind::add))[0]);
    if (cotangents.Wants(scan.getInits()[0])) cotangents.Add(b, scan.getInits()[0], b.Sum(g, Sequence(RankOf(g))));
  } else {
    PullBackSum(b, mlir::cast<hlo::ReduceOp>(op), cotangents);
  }
  return true;
}

}  // namespace ferry::differentiate
