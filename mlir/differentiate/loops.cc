// Loops in reverse mode. A loop saves, for each trip, what the reverse of its body needs. If that takes too much
// memory, it is reversed in segments: each is run again from its first state, and then saves. A loop of unknown length
// saves its latest trips in a ring, and any before those are reversed in segments.

#include <cmath>

#include "mlir/differentiate/rules.h"
#include "mlir/differentiate/saving.h"
#include "mlir/hlo/analysis/access.h"
#include "mlir/hlo/analysis/counted_loop.h"
#include "mlir/hlo/build/control_flow.h"
#include "mlir/hlo/ir/unread.h"

namespace ferry::differentiate {
namespace {

// On a loop that is made here: no run has more trips.
constexpr llvm::StringLiteral kMaxTrips = "max_trips";
// A shorter loop saves whatever that takes, since segments would take as much.
constexpr int64_t kMinSegmentedTrips = 5;

int64_t BytesOf(ValueRange values) { return llvm::sum_of(llvm::map_range(values, hlo::BytesOf)); }

Value NewStack(Emitter& b, int64_t height, Value row) {
  Dims shape(ShapeOf(row));
  shape.insert(shape.begin(), height);
  const Value stack = b.Zeros(shape, ElementTypeOf(row));
  stack.getDefiningOp()->setDiscardableAttr(hlo::kUnread, b.op_builder().getUnitAttr());
  return stack;
}

// Whether each trip overwrites a row of its own in the state, and does nothing else with it, as a scan's outputs do.
bool FillsRows(hlo::WhileOp loop, unsigned number, const hlo::CountedLoop& counted) {
  const Value state = loop.getBody().getArgument(number);
  hlo::ScatterOp scatter = hlo::SoleUpdateOf(loop, number);
  if (!scatter || scatter.getNumResults() != 1 ||
      scatter.getCombiner().front().back().getOperand(0) != scatter.getCombiner().getArgument(1) ||
      !scatter.getUnique()) {
    return false;
  }
  return llvm::any_of(llvm::zip(scatter.getStarts(), scatter.getStartDims()), [&](auto pair) {
    auto [start, dim] = pair;
    const ArrayRef<int64_t> dims = scatter.getDims();
    const int64_t window =
        llvm::is_contained(dims, dim) ? ShapeOf(scatter.getUpdates()[0])[llvm::find(dims, dim) - dims.begin()] : 1;
    return start == counted.counter && window == 1 && counted.first >= 0 &&
           counted.first + counted.trips <= ShapeOf(state)[dim];
  });
}

class LoopReverser {
 public:
  // `moving` numbers the active state, and `captured` are the active values from outside.
  LoopReverser(Emitter& b, const Limits& limits, hlo::WhileOp loop, ArrayRef<unsigned> moving, ValueRange captured)
      : b_(b),
        limits_(limits),
        loop_(loop),
        moving_(moving),
        captured_(captured),
        counted_(hlo::AsCountedLoop(loop)),
        inits_(loop.getInits()) {
    if (auto most = loop->getAttrOfType<mlir::IntegerAttr>(kMaxTrips)) bound_ = most.getInt();
    if (counted_) bound_ = counted_->trips;
    index_ = b.Int(bound_ && llvm::isInt<31>(*bound_) ? 32 : 64);
  }

  // `sums` has the cotangents of the moving results, and then those of the captured values so far. Gives the same for
  // the loop's start. Those that `is_unread` marks may be anything there.
  FailureOr<Values> Run(ValueRange sums, ArrayRef<bool> is_unread = {}) {
    if (bound_ == 0) return Values(sums);
    CountTrips();
    if (!bound_) {
      if (!CanRepeat(loop_)) return Error("that takes values from the host has no reverse mode");
      if (limits_.max_trips <= 0) return Error("needs a bound in reverse mode; add --max-trips N");
      return ReverseUnbounded(sums);
    }
    auto [reverse, saved] = ReverseLast(trips_, *bound_, sums, is_unread);
    if (!reverse) return mlir::failure();
    if (Fits(saved, *bound_) || *bound_ < kMinSegmentedTrips || !CanRepeat(loop_)) return Save(saved, *bound_, reverse);
    reverse.erase();
    limits_.memory_bytes /= 2;
    const int64_t checkpoints =
        std::clamp<int64_t>(limits_.memory_bytes / BytesOf(saved), 2, std::llround(std::sqrt(*bound_)));
    return InSegments(sums, llvm::divideCeilSigned(*bound_, checkpoints), checkpoints);
  }

 private:
  using Step = llvm::function_ref<FailureOr<Values>(const Term& number, ValueRange state)>;

  LogicalResult Error(const char* cause) {
    return mlir::emitError(loop_.getLoc()) << "a loop of unknown length " << cause;
  }
  mlir::Block& Body() { return loop_.getBody().front(); }

  // Gives the loop further state, and returns its results.
  Values Carry(llvm::function_ref<Values(Emitter&)> inits, llvm::function_ref<Values(Emitter&, ValueRange)> next) {
    mlir::OpBuilder builder(loop_);
    Emitter b(builder, b_.location());
    const Values more = inits(b);
    loop_ = mlir::cast<hlo::WhileOp>(hlo::WithMoreResults(loop_, more));
    Operation& yield = Body().back();
    builder.setInsertionPoint(&yield);
    yield.insertOperands(yield.getNumOperands(), next(b, Body().getArguments().take_back(more.size())));
    return loop_.getResults().take_back(more.size());
  }

  void CountTrips() {
    trips_ = counted_ ? b_.FullInt({}, index_, counted_->trips)
                      : Carry([&](Emitter& b) { return Values{b.Zeros({}, index_)}; },
                              [&](Emitter& b, ValueRange count) { return Values{Term(b, trip_ = count[0]) + 1}; })[0];
  }

  // Stacks of values of the body, from every `period`th trip.
  Values Record(ValueRange values, int64_t height, int64_t period) {
    const auto empty = [&](Emitter& b) {
      return llvm::map_to_vector<2>(values, [&](Value row) { return NewStack(b, height, row); });
    };
    const Values stacks = Carry(empty, [&](Emitter& b, ValueRange state) {
      Term row = counted_ ? (Term(b, counted_->counter).To(b.Int(64)) - counted_->first).To(index_) : Term(b, trip_);
      if (counted_ && counted_->first == 0) row = Term(b, counted_->counter).To(index_);
      if (period > 1) row = Select(row % period == 0, row / period, height);  // A scatter drops what lies outside
      if (!bound_) row = row % height;
      Values next;
      for (auto [stack, value] : llvm::zip(state, values))
        next.append(b.Scatter(stack, value, SliceAt(stack, 0, row), /*unique=*/true,
                              [](ValueRange pair) { return Values{pair[1]}; }));
      return next;
    });
    if (trip_) trips_ = loop_.getResult(mlir::cast<mlir::BlockArgument>(trip_).getArgNumber());
    return stacks;
  }

  // Its first state counts up to `trips`. Null if `step` fails.
  hlo::WhileOp Loop(Value trips, ValueRange inits, std::optional<int64_t> bound, Step step) {
    Values state = {b_.Zeros({}, index_)};
    llvm::append_range(state, inits);
    auto loop = b_.Create<hlo::WhileOp>(ValueRange(state).getTypes(), state);
    if (bound) loop->setAttr(kMaxTrips, b_.op_builder().getI64IntegerAttr(*bound));
    b_.FillRegion(loop.getCondition(), loop.getResultTypes(),
                  [&](ValueRange now) { return Values{b_.Map(Kind::lt, {now[0], trips})}; });
    FailureOr<Values> next;
    b_.FillRegion(loop.getBody(), loop.getResultTypes(), [&](ValueRange now) {
      Values yielded = {Term(b_, now[0]) + 1};
      next = step({b_, now[0]}, now.drop_front());
      if (mlir::succeeded(next)) yielded.append(*next);
      return yielded;
    });
    return mlir::failed(next) ? nullptr : loop;
  }

  FailureOr<Values> ReverseTrip(ValueRange sums, ArrayRef<bool> is_unread) {
    Values variables = At(Body().getArguments(), moving_), before(moving_.size());
    variables.append(captured_);
    llvm::append_range(before, sums.drop_front(moving_.size()));
    const FailureOr<Values> pulled =
        Reverse(b_, limits_, OpsOf(Body()), variables, At(Body().back().getOperands(), moving_),
                sums.take_front(moving_.size()), before);
    if (mlir::failed(pulled)) return mlir::failure();
    Values next = OrZeros(b_, *pulled, variables);
    // No trip would read the row that a later one has cleared.
    for (auto [number, unread, sum, old] : llvm::zip(moving_, is_unread, next, sums)) {
      if (unread && counted_ && FillsRows(loop_, number, *counted_)) sum = old;
    }
    return next;
  }

  bool Fits(ValueRange saved, int64_t height) const { return BytesOf(saved) <= limits_.memory_bytes / height; }

  // The reverse of the last trips, of which there are at most `height`, and what it needs saved. Null on failure.
  std::pair<hlo::WhileOp, Values> ReverseLast(Value trips, int64_t height, ValueRange sums, ArrayRef<bool> is_unread) {
    hlo::WhileOp reverse =
        Loop(trips, sums, height, [&](const Term&, ValueRange now) { return ReverseTrip(now, is_unread); });
    if (!reverse) return {};
    EraseDeadOps(reverse.getBody().front());
    const auto choose = [&](Repeats repeats) {
      return ChooseSaved(Body(), reverse.getBody().front(), repeats, counted_ ? counted_->counter : Value());
    };
    const Values saved = choose(Repeats::kCheapOps);
    return {reverse, Fits(saved, height) ? saved : choose(Repeats::kAllOps)};
  }

  FailureOr<Values> ReverseUnbounded(ValueRange sums) {
    const int64_t height = limits_.max_trips;
    Values earlier(sums);
    // A loop or a branch around it would save the whole ring, however little of it is used.
    if (!hlo::IsControlFlow(loop_->getParentOp())) {
      const Term latest = Min(Term(b_, trips_), height);
      auto [reverse, saved] = ReverseLast(latest, height, sums, /*is_unread=*/{});
      if (!reverse) return mlir::failure();
      if (Fits(saved, height)) {
        earlier = Save(saved, height, reverse);
        trips_ = Term(b_, trips_) - latest;
      } else {
        reverse.erase();
      }
    }
    return InSegments(earlier, height, /*checkpoints=*/0);
  }

  Values Save(ValueRange saved, int64_t height, hlo::WhileOp reverse) {
    const Values stacks = Record(saved, height, /*period=*/1);
    mlir::Block& body = reverse.getBody().front();
    auto builder = mlir::OpBuilder::atBlockBegin(&body);
    Emitter b(builder, b_.location());
    const Term trip = Term(b, trips_) - 1 - Term(b, body.getArgument(0));
    const Term row = bound_ ? trip : trip % height;
    mlir::IRMapping known;
    if (counted_) known.map(counted_->counter, Value(trip.To(ElementTypeOf(counted_->counter)) + counted_->first));
    for (auto [value, stack] : llvm::zip(saved, stacks)) known.map(value, b.PickAt(stack, 0, row));
    RepeatTheRest(builder, Body(), body, known);
    return reverse.getResults().drop_front();
  }

  hlo::WhileOp RunAgain(Value trips, ValueRange start, std::optional<int64_t> bound) {
    hlo::WhileOp again = Loop(trips, start, bound, [&](const Term&, ValueRange state) {
      mlir::IRMapping mapping;
      mapping.map(Body().getArguments(), state);
      for (Operation& op : Body().without_terminator()) Repeat(b_.op_builder(), &op, mapping);
      return llvm::map_to_vector<2>(Body().back().getOperands().take_front(state.size()),
                                    [&](Value next) { return mapping.lookupOrDefault(next); });
    });
    EraseDeadOps(again.getBody().front());  // Those that counted and recorded
    return again;
  }

  // Without checkpoints, the first state of a segment is found from that of the loop.
  FailureOr<Values> InSegments(ValueRange sums, int64_t length, int64_t checkpoints) {
    const Values stacks = checkpoints > 0
                              ? Record(Values(Body().getArguments().take_front(inits_.size())), checkpoints, length)
                              : Values();
    const Term trips(b_, trips_), count = counted_ ? trips.Like(llvm::divideCeilSigned(counted_->trips, length))
                                                   : (trips + (length - 1)) / length;
    const auto shifted = llvm::map_to_vector(moving_, [](unsigned number) { return number + 1; });
    hlo::WhileOp reverse = Loop(
        count, sums, checkpoints > 0 ? std::optional(checkpoints) : std::nullopt,
        [&](const Term& done, ValueRange now) {
          const Term number = count - 1 - done, first = number * length;
          const Values start =
              checkpoints > 0 ? llvm::map_to_vector<2>(stacks, [&](Value stack) { return b_.PickAt(stack, 0, number); })
                              : Values(RunAgain(first, inits_, std::nullopt).getResults().drop_front());
          return LoopReverser(b_, limits_, RunAgain(Min(trips - first, length), start, length), shifted, captured_)
              .Run(now);
        });
    if (!reverse) return mlir::failure();
    return Values(reverse.getResults().drop_front());
  }

  Emitter& b_;
  Limits limits_;
  hlo::WhileOp loop_;
  const ArrayRef<unsigned> moving_;
  const Values captured_;
  const std::optional<hlo::CountedLoop> counted_;
  const Values inits_;
  std::optional<int64_t> bound_;
  Type index_;
  Value trips_;  // that are yet to be reversed
  Value trip_;   // in the body, unless the loop is counted
};

}  // namespace

LogicalResult ReverseLoop(Emitter& b, const Limits& limits, hlo::WhileOp op, Cotangents& cotangents) {
  const llvm::SmallVector<unsigned> moving = NumbersOfActive(op.getBody().getArguments(), cotangents.active());
  const Values captured = CapturedBy(op, cotangents.active()), inits = At(op.getInits(), moving);
  Values ends = At(op.getResults(), moving);
  ends.append(captured);
  const FailureOr<Values> sums =
      LoopReverser(b, limits, op, moving, captured)
          .Run(OrZeros(b, cotangents.OfAll(ends), ends),
               llvm::map_to_vector(inits, [&](Value init) { return !cotangents.Wants(init); }));
  if (mlir::failed(sums)) return mlir::failure();
  for (auto [value, sum] : llvm::zip(captured, ArrayRef(*sums).drop_front(moving.size()))) cotangents.Set(value, sum);
  for (auto [init, sum] : llvm::zip(inits, *sums)) cotangents.Add(b, init, sum);
  return mlir::success();
}

}  // namespace ferry::differentiate
