#include "compiler/cpu/loops/loops.h"

#include <llvm/Support/MathExtras.h>
#include <llvm/Support/SaveAndRestore.h>

#include "compiler/cpu/target/tuning.h"
#include "compiler/kernel/limits.h"
#include "compiler/kernel/terms.h"
#include "compiler/kernel/transforms.h"

namespace ferry::cpu {
namespace {

using kernel::Axis;
using kernel::Block;
using kernel::Expr;
using kernel::Op;
using kernel::Substitution;

// The part of an axis that one iteration does.
struct Span {
  Expr variable;
  Expr first;
  int64_t count;
};

// One of the unrolled copies of an iteration.
struct Copy {
  Substitution at;
  int lanes = 1;
};

using Values = llvm::SmallVector<Expr, 2>;  // one for each accumulator

class LoopWriter {
 public:
  LoopWriter(const kernel::Nest& nest, const Plan& plan)
      : nest_(nest), plan_(plan), builder_(*nest.builder), step_tests_(nest.step_limits) {
    for (const kernel::Accumulator& each : nest.accumulators) {
      if (TrailsItsInput(each, nest)) false_in_steps_.push_back(Apply(Op::kLtS, {each.incoming, each.value}));
    }
  }

  void WriteJoined(size_t joined, Block& block) {
    const llvm::ArrayRef<Axis> axes = llvm::ArrayRef(nest_.axes).take_front(joined);
    const auto trips = llvm::map_to_vector(axes, [&](const Axis& axis) { return LiveTripsOf(axis); });
    AppendJoinedLoop(block, trips, builder_, [&](Expr /*trip*/, llvm::ArrayRef<Expr> digits, Block& body) {
      for (auto [axis, digit] : llvm::zip(axes, digits)) {
        points_.push_back({axis.variable, Times(digit, plan_.TileOf(axis)), plan_.TileOf(axis)});
      }
      WriteAxes(body);
    });
  }

  // A loop over the next axis's whole tiles, then the partial ones at its ends.
  void WriteAxes(Block& block) {
    if (points_.size() == nest_.axes.size()) return WritePoints(block);
    const Axis& axis = nest_.axes[points_.size()];
    const int64_t tile = plan_.TileOf(axis), head = HeadOf(axis);
    const int64_t trips = (axis.extent() - head) / tile, rest = (axis.extent() - head) % tile;
    auto write = [&](Expr first, int64_t count, Block& body) {
      points_.push_back({axis.variable, first, count});
      WriteAxes(body);
      points_.pop_back();
    };
    AppendLoop(
        block, trips, builder_, [&](Expr trip, Block& body) { write(Plus(Times(trip, tile), head), tile, body); },
        head > 0 ? Expr() : LiveTripsOf(axis));
    if (rest > 0) write(builder_.Index(axis.extent() - rest), rest, block);
    if (head > 0) write(builder_.Index(0), head, block);
  }

 private:
  // How many points come before the first whose store starts a whole vector. The interior of a stencil or a pad starts
  // off such an edge, and each of its accesses would then straddle two cache lines, which costs most beyond L1.
  int64_t HeadOf(const Axis& axis) const {
    if (axis.variable != plan_.vector_axis || &axis != &nest_.axes.back() || !nest_.accumulators.empty() ||
        !nest_.limits.empty() || plan_.transposed_axis || plan_.TripsOf(axis) < kMinAlignedTrips ||
        nest_.stores.empty()) {
      return 0;
    }
    const kernel::Store& store = nest_.stores[0];
    const kernel::Terms index(store.index);
    const auto keeps_place = [&](const auto& term) {
      return term.first == axis.variable || term.second % plan_.lanes == 0;
    };
    const bool gains = store.index->max - store.index->min >= kL1Bytes / BytesOf(store.value->type) &&
                       StrideOf(store.index, axis.variable) == 1 && llvm::all_of(index.terms, keeps_place);
    return gains ? llvm::mod(-index.constant, plan_.lanes) : 0;
  }

  static Substitution StartsOf(llvm::ArrayRef<Span> spans) {
    Substitution starts;
    for (const Span& span : spans) starts.Bind(span.variable, span.first);
    return starts;
  }

  Expr LiveTripsOf(const Axis& axis) const {
    return TripsWithin(nest_.limits, {axis.variable, plan_.TileOf(axis), plan_.TripsOf(axis)}, nest_.axes,
                       StartsOf(points_));
  }

  // Of the next reduced axis. A step's limits may depend on the point, as on its chunk of a long sum.
  Expr LiveSteps(Expr first, int64_t count, int64_t tile) const {
    const auto axes = llvm::to_vector(llvm::concat<const Axis>(nest_.axes, nest_.reduced));
    return TripsWithin(nest_.step_limits, {nest_.reduced[steps_.size()].variable, tile, count, first}, axes,
                       StartsOf(llvm::to_vector(llvm::concat<const Span>(points_, steps_))));
  }

  // Whether a loop over single steps of `axis` runs exactly those within `limit`, if it runs any.
  bool StopsAt(Expr limit, const Axis& axis) const {
    const auto ignores = [&](const Axis& other) {
      return other.variable == axis.variable || StrideOf(limit->operands[0], other.variable) == 0;
    };
    return limit->op == Op::kIsNegative && StrideOf(limit->operands[0], axis.variable) > 0 &&
           llvm::all_of(llvm::concat<const Axis>(nest_.axes, nest_.reduced), ignores);
  }

  // Extends `base`. Along the vector axis, a copy takes up to `lanes` points.
  std::vector<Copy> Unroll(llvm::ArrayRef<Span> spans, const Substitution& base, int64_t lanes) {
    std::vector<Copy> copies = {{base}};
    for (const Span& span : spans) {
      const int64_t step = span.variable == plan_.vector_axis ? lanes : 1;
      std::vector<Copy> extended;
      for (const Copy& copy : copies) {
        for (int64_t i = 0; i < span.count; i += step) {
          const int count = static_cast<int>(std::min(step, span.count - i));
          extended.push_back({copy.at, copy.lanes * count});
          extended.back().at.Bind(span.variable, Plus(span.first, i) + builder_.Lane(count));
        }
      }
      copies = std::move(extended);
    }
    return copies;
  }

  void WritePoints(Block& block) {
    copies_ = Unroll(points_, {}, plan_.lanes);
    std::vector<Values> values;
    for (Copy copy : copies_) {
      values.insert(values.end(), plan_.chains,
                    llvm::map_to_vector<2>(nest_.accumulators, [&](const auto& each) { return copy.at(each.init); }));
    }
    inits_ = values;
    partial_lanes_ = 1;
    for (const Axis& axis : nest_.reduced) {
      if (axis.variable == plan_.vector_axis && !nest_.is_scan)
        partial_lanes_ = static_cast<int>(llvm::PowerOf2Ceil(plan_.TileOf(axis)));
    }
    if (!nest_.accumulators.empty()) WriteReduced(values, block);
    if (nest_.is_scan) return;
    FoldChains(values);
    for (Values& each : values) FoldLanes(each);
    WriteStores(copies_, values, block);
  }

  void WriteStores(std::vector<Copy> copies, llvm::ArrayRef<Values> values, Block& block) {
    kernel::Stores stores;
    for (auto [copy, results] : llvm::zip(copies, values)) {
      for (auto [accumulator, result] : llvm::zip(nest_.accumulators, results)) copy.at.Bind(accumulator.value, result);
      for (const kernel::Store& store : nest_.stores) {
        const Expr guard = copy.at(store.guard);
        if (!guard->is(0)) stores.push_back({store.buffer, copy.at(store.index), copy.at(store.value), guard});
      }
    }
    block.emplace_back(std::move(stores));
  }

  // A loop of `trips` that carries `values`.
  void WriteCarrying(int64_t trips, Expr live_trips, std::vector<Values>& values, Block& block,
                     llvm::function_ref<void(Expr, Block&)> body) {
    if (trips <= 1) return AppendLoop(block, trips, builder_, body);
    kernel::Loop loop{.variable = builder_.IndexVariable(0, trips - 1),
                      .trips = live_trips->is(trips) ? Expr() : live_trips};
    for (auto [number, each] : llvm::enumerate(values)) {
      const int width = copies_[number / plan_.chains].lanes * partial_lanes_;
      for (Expr& value : each) {
        loop.carried.push_back({.variable = builder_.Variable(value->type, width),
                                .init = value,
                                .result = builder_.Variable(value->type, width)});
        value = loop.carried.back().variable;
      }
    }
    body(loop.variable, loop.body);
    auto carried = loop.carried.begin();
    for (Values& each : values) {
      for (Expr& value : each) {
        carried->next = std::exchange(value, carried->result);
        ++carried;
      }
    }
    block.emplace_back(std::move(loop));
  }

  // Has `reduce` start from the inits, and folds what it gives into `values`.
  void WriteApart(std::vector<Values>& values, llvm::function_ref<void()> reduce) {
    const std::vector<Values> so_far = std::exchange(values, inits_);
    reduce();
    for (auto [part, before] : llvm::zip(values, so_far)) part = Combine(before, part);
  }

  // `trips` tiles of the next reduced axis, from `first` on.
  void WriteTiles(Expr first, int64_t trips, int64_t tile, std::vector<Values>& values, Block& block) {
    if (plan_.sums_in_blocks && trips > 2 * kSumBlock) {
      const int64_t length = kernel::TileFor(trips, kSumBlock);
      WriteCarrying(
          trips / length, LiveSteps(first, trips / length, length * tile), values, block, [&](Expr trip, Block& body) {
            WriteApart(values, [&] { WriteTiles(first + Times(trip, length * tile), length, tile, values, body); });
          });
      return WriteTiles(Plus(first, (trips - trips % length) * tile), trips % length, tile, values, block);
    }
    int64_t inner_trips = 1;
    for (const Axis& inner : llvm::drop_begin(nest_.reduced, steps_.size() + 1)) inner_trips *= plan_.TripsOf(inner);
    // Such limits need one test after the loop, in place of one at each step.
    const Axis& axis = nest_.reduced[steps_.size()];
    const llvm::SaveAndRestore tested(step_tests_, step_tests_);
    const std::vector<Values> before = values;
    Expr runs_any = builder_.Bool(true);
    llvm::erase_if(step_tests_, [&](Expr limit) {
      if (tile > 1 || !StopsAt(limit, axis)) return false;
      runs_any = runs_any & StartsOf({{axis.variable, first}})(limit);
      return true;
    });
    WriteCarrying(trips, LiveSteps(first, trips, tile), values, block, [&](Expr trip, Block& body) {
      steps_.push_back({axis.variable, first + Times(trip, tile), tile});
      if (plan_.sums_in_blocks && inner_trips > 1 && trips * inner_trips > 2 * kSumBlock) {
        WriteApart(values, [&] { WriteReduced(values, body); });
      } else {
        WriteReduced(values, body);
      }
      steps_.pop_back();
    });
    for (auto [after, old] : llvm::zip(values, before)) {
      for (auto [value, first_value] : llvm::zip(after, old)) value = Select(runs_any, value, first_value);
    }
  }

  void WriteReduced(std::vector<Values>& values, Block& block) {
    if (steps_.size() == nest_.reduced.size()) return nest_.is_scan ? WriteScanSteps(values, block) : TakeSteps(values);
    const Axis& axis = nest_.reduced[steps_.size()];
    const int64_t tile = plan_.TileOf(axis), rest = axis.extent() % tile;
    WriteTiles(builder_.Index(0), plan_.TripsOf(axis), tile, values, block);
    if (rest > 0) WriteTiles(builder_.Index(axis.extent() - rest), 1, rest, values, block);
  }

  void TakeSteps(std::vector<Values>& values) {
    for (auto [number, copy] : llvm::enumerate(copies_)) {
      std::vector<Copy> steps = Unroll(steps_, copy.at, partial_lanes_);
      for (auto [turn, step] : llvm::enumerate(steps)) {
        Values& chain = values[number * plan_.chains + turn % plan_.chains];
        chain = Step(chain, step);
      }
    }
  }

  void WriteScanSteps(std::vector<Values>& values, Block& block) {
    const bool in_lanes = !steps_.empty() && steps_.back().variable == plan_.vector_axis;
    std::vector<Copy> steps;
    std::vector<Values> results;
    for (auto [copy, running] : llvm::zip(copies_, values)) {
      for (Copy& step : Unroll(steps_, copy.at, plan_.lanes)) {
        if (in_lanes) {
          // Taking the total from the prefixes keeps the shuffles out of the chain from one vector to the next.
          const Expr prefixes = PrefixesOf(step.at(nest_.accumulators[0].input), step.lanes);
          results.push_back(Combine(running, {prefixes}));
          running = Combine(running, {builder_.Lanes(prefixes, step.lanes - 1, 1)});
        } else {
          results.push_back(running = Step(running, step));
        }
        steps.push_back(std::move(step));
      }
    }
    // After the stores, these would be loaded and computed again.
    kernel::Lets kept;
    for (Values& running : values) {
      for (Expr& value : running) {
        kept.push_back({builder_.Variable(value->type, value->width), value});
        value = kept.back().variable;
      }
    }
    block.emplace_back(std::move(kept));
    WriteStores(std::move(steps), results, block);
  }

  // Sklansky's scan. Each half goes on from just the value that the one before it ends on, so however it rounds, a sum
  // of positive numbers never falls, and a zero leaves it as it is.
  Expr PrefixesOf(Expr vector, int lanes) {
    for (int half = 1; half < lanes; half *= 2) {
      const Expr in_first_half = IsBelow(builder_.FloorMod(builder_.Lane(lanes), int64_t{2} * half), half);
      vector = Select(in_first_half, vector, Combine({builder_.HalfEnds(vector, half)}, {vector})[0]);
    }
    return vector;
  }

  Values Step(const Values& values, Copy& step) {
    auto read = [&](Expr expr) {
      return partial_lanes_ > 1 ? builder_.Lanes(step.at(expr), 0, partial_lanes_) : step.at(expr);
    };
    Values next;
    if (const kernel::Accumulator& sum = nest_.accumulators[0]; sum.factor) {
      const Expr a = read(sum.input), b = read(sum.factor);
      const Op fused = sum.product == Op::kMul ? Op::kMulAdd : sum.product;
      next = {IsFloat(a->type) ? Apply(fused, {a, b, values[0]}) : Apply(sum.product, {a, b}) + values[0]};
    } else {
      next = Combine(values,
                     llvm::map_to_vector<2>(nest_.accumulators, [&](const auto& each) { return read(each.input); }),
                     false_in_steps_);
    }
    Expr counts = IsBelow(builder_.Lane(partial_lanes_), step.lanes);
    for (Expr limit : step_tests_) counts = counts & read(limit);
    for (auto [after, before] : llvm::zip(next, values)) after = Select(counts, after, before);
    return next;
  }

  Values Combine(const Values& values, const Values& incoming, llvm::ArrayRef<Expr> known_false = {}) {
    Substitution arguments;
    for (Expr condition : known_false) arguments.Bind(condition, builder_.Bool(false));
    for (auto [accumulator, value, next] : llvm::zip(nest_.accumulators, values, incoming)) {
      arguments.Bind(accumulator.value, value);
      arguments.Bind(accumulator.incoming, next);
    }
    return llvm::map_to_vector<2>(nest_.accumulators, [&](const auto& each) { return arguments(each.combined); });
  }

  // The number of chains is a power of two.
  void FoldChains(std::vector<Values>& values) {
    for (; values.size() > copies_.size(); values.resize(values.size() / 2)) {
      for (size_t i = 0; i < values.size(); i += 2) values[i / 2] = Combine(values[i], values[i + 1]);
    }
  }

  void FoldLanes(Values& values) {
    for (int half = partial_lanes_ / 2; half > 0; half /= 2) {
      auto from = [&](int first) {
        return llvm::map_to_vector<2>(values, [&](Expr value) { return builder_.Lanes(value, first, half); });
      };
      values = Combine(from(0), from(half));
    }
  }

  const kernel::Nest& nest_;
  const Plan& plan_;
  kernel::Builder& builder_;
  std::vector<Expr> step_tests_;      // the limits that the open loops do not keep to by themselves
  std::vector<Span> points_, steps_;  // of the open loops
  std::vector<Copy> copies_;          // of the points that are being reduced; bound, but never applied
  std::vector<Values> inits_;
  Values false_in_steps_;  // conditions of the combiner that only the folding of partial results needs
  int partial_lanes_ = 1;  // each accumulator's lanes, where the vector axis is a reduced one
};

}  // namespace

void AppendLoops(const kernel::Nest& nest, const Plan& plan, size_t joined_axes, Block& block) {
  LoopWriter writer(nest, plan);
  joined_axes > 1 ? writer.WriteJoined(joined_axes, block) : writer.WriteAxes(block);
}

}  // namespace ferry::cpu
