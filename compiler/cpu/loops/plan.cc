#include "compiler/cpu/loops/plan.h"

#include <cmath>

#include <llvm/Support/MathExtras.h>

#include "compiler/cpu/target/lookups.h"
#include "compiler/cpu/target/tuning.h"
#include "compiler/kernel/limits.h"
#include "compiler/kernel/terms.h"
#include "compiler/kernel/transforms.h"

namespace ferry::cpu {
namespace {

using kernel::Axis;
using kernel::Expr;
using kernel::kTinyExtent;
using kernel::Op;

// A bit for each axis: first the nest's own, then the reduced ones.
using AxisSet = uint64_t;

// One operation of the nest.
struct Work {
  AxisSet varies = 0;
  bool in_step = false;  // runs at each step of the reduction, not just once for each point
  double cycles = 1;
  Expr index;  // of a load or store
  bool is_store = false;
  int bytes = 1;  // of a lane
};

double CyclesOf(Expr node) {
  if (node->operands.empty() || node->op == Op::kAffine || node->op == Op::kBitcast || node->op == Op::kToIndex)
    return 0;
  const bool slow = llvm::is_contained(
      {Op::kDiv, Op::kSqrt, Op::kFloorDiv, Op::kFloorMod, Op::kDivS, Op::kDivU, Op::kRemS, Op::kRemU}, node->op);
  return slow ? kSlowOpCycles : 1;
}

class Planner {
 public:
  Planner(const kernel::Nest& nest, const Target& target) : nest_(nest), target_(target), axes_(nest.axes) {
    llvm::append_range(axes_, nest.reduced);
    Survey();
  }

  Plan Choose() {
    plan_.cycles = CyclesWith(-1);
    // Packing a few scalars into a vector ties together chains of work that could have overlapped.
    const bool stays_scalar = PointsOf(axes_) <= kTinyExtent && plan_.cycles <= kMaxScalarCycles;
    for (int axis = static_cast<int>(axes_.size()) - 1; axis >= 0 && !stays_scalar; --axis) {
      if (axes_[axis].ordered && !CanScanInLanes(axis)) continue;
      if (const double cycles = CyclesWith(axis); cycles < plan_.cycles) {
        plan_.cycles = cycles;
        vector_ = axis;
      }
    }
    if (vector_ >= 0) {
      FillRegistersWithNarrowElements();
      plan_.vector_axis = axes_[vector_].variable;
      plan_.lanes = lanes_;
      Tile(vector_) = std::min(lanes_, Extent(vector_));
    }
    UnrollTinyAxes();
    UnrollTransposition();
    UnrollFields();
    UnrollShortReduction();
    if (nest_.accumulators.empty()) {
      WidenElementwise();
    } else {
      TileRegisters();
      AddChains();
      plan_.sums_in_blocks = llvm::none_of(nest_.reduced, [](const Axis& axis) { return axis.ordered; }) &&
                             llvm::any_of(nest_.accumulators, [](const auto& each) {
                               return IsFloat(each.value->type) && each.combined->op == Op::kAdd;
                             });
    }
    UnrollTinyNest();
    plan_.cycles += traffic_ / kBytesPerCycle;
    return std::move(plan_);
  }

 private:
  int Points() const { return static_cast<int>(nest_.axes.size()); }
  bool IsReduced(int axis) const { return axis >= Points(); }
  int64_t Extent(int axis) const { return axes_[axis].extent(); }
  int64_t& Tile(int axis) { return plan_.tiles.try_emplace(axes_[axis].variable, 1).first->second; }
  static bool Varies(const Work& work, int axis) { return axis >= 0 && (work.varies >> axis & 1); }
  std::optional<int64_t> Stride(const Work& work, int axis) const {
    return Varies(work, axis) ? StrideOf(work.index, axes_[axis].variable) : 0;
  }

  bool CanScanInLanes(int axis) const {
    return nest_.may_regroup_scan && IsReduced(axis) && axis + 1 == std::ssize(axes_) && nest_.step_limits.empty();
  }

  void Survey() {
    llvm::DenseMap<Expr, AxisSet> varies;
    for (auto [number, axis] : llvm::enumerate(axes_)) varies[axis.variable] = AxisSet{1} << number;
    const AxisSet all = llvm::maskTrailingOnes<AxisSet>(axes_.size()),
                  points = llvm::maskTrailingOnes<AxisSet>(Points());
    for (const kernel::Accumulator& each : nest_.accumulators) {
      varies[each.value] = nest_.is_scan ? all : points;
      varies[each.incoming] = all;
    }
    llvm::DenseSet<Expr> in_step;
    in_step.insert_range(Collect(nest_.StepRoots()));
    int64_t wide = 0, narrow = 0;
    for (Expr node : Collect(nest_.Roots())) {
      Work work{.varies = varies.lookup(node), .in_step = in_step.contains(node), .cycles = CyclesOf(node)};
      for (Expr operand : node->operands) work.varies |= varies.lookup(operand);
      work.bytes = BytesOf(node->type);
      if (node->op != Op::kLoad && work.cycles > 0) work.bytes = std::max(work.bytes, BytesOf(node->operands[0]->type));
      varies[node] = work.varies;
      if (node->op == Op::kLoad) CountTraffic(work.index = node->operands[0], node->type, work.varies);
      if (work.cycles == 0) continue;
      work_.push_back(work);
      if (work.varies && node->type != kernel::Type::kIndex) ++(BitsOf(node->type) == 64 ? wide : narrow);
    }
    for (const kernel::Store& store : nest_.stores) {
      work_.push_back({.varies = nest_.is_scan ? all : points,
                       .in_step = nest_.is_scan,
                       .index = store.index,
                       .is_store = true,
                       .bytes = BytesOf(store.value->type)});
      CountTraffic(store.index, store.value->type, work_.back().varies);
      ++(BitsOf(store.value->type) == 64 ? wide : narrow);
    }
    lanes_ = target_.vector_bytes / (wide > narrow ? 8 : 4);
  }

  void CountTraffic(Expr index, kernel::Type type, AxisSet varies) {
    int64_t elements = 1;
    for (auto [number, axis] : llvm::enumerate(axes_)) elements *= varies >> number & 1 ? axis.extent() : 1;
    const int64_t range = index->max - index->min + 1;
    if (range * BytesOf(type) > kL1Bytes) traffic_ += static_cast<double>(std::min(elements, range)) * BytesOf(type);
  }

  // The axis along which `work` is contiguous, if unrolling it lets whole vectors be loaded and transposed.
  int TransposedWith(const Work& work, int vector) const {
    if (!work.index || work.is_store || std::abs(Stride(work, vector).value_or(0)) <= kTransposedRun) return -1;
    for (int axis = 0; axis < std::ssize(axes_); ++axis) {
      const bool may_unroll =
          !axes_[axis].ordered || (IsReduced(axis) && axis + 1 == std::ssize(axes_) && !nest_.is_scan);
      if (axis != vector && may_unroll && Extent(axis) >= kTinyExtent && Stride(work, axis) == 1) return axis;
    }
    return -1;
  }

  double AccessCycles(const Work& work, int vector) const {
    const int64_t width = std::min(lanes_, Extent(vector));
    const std::optional<int64_t> stride = Stride(work, vector);
    if (stride == 0) return 1;
    const int pieces = std::popcount<uint64_t>(width);  // a partial vector moves in powers of two
    if (stride == 1) return pieces;
    if (stride == -1) return pieces + 1;  // and a shuffle reverses it
    if (TransposedWith(work, vector) >= 0 && width >= kTinyExtent) return kTransposedCycles;
    if (stride && !work.is_store && std::abs(*stride) <= kMaxShuffledStride)
      return 1 + kShuffleCycles * std::min(std::abs(*stride), width);
    if (stride > 1 && stride <= kMaxShuffledStride) {
      int64_t unrolled = 1;  // a store must fill its gaps
      for (int axis = vector + 1; axis < Points() && Extent(axis) <= kTinyExtent; ++axis) unrolled *= Extent(axis);
      if (unrolled >= *stride) return 1 + kShuffleCycles * std::min(*stride, width);
      if (target_.has_avx512 && *stride <= kMaxSpreadStride) return 1 + kSpreadCycles * *stride;
    }
    const double by_lanes = (work.is_store ? kScatterCycles : kGatherCycles) * width;
    const auto permutes =
        stride || work.is_store ? std::nullopt : PermutesOfLookup(ReachOf(work, vector), work.bytes, target_);
    return permutes ? std::min(by_lanes, 2.0 * *permutes) : by_lanes;
  }

  // How many elements lie from the first to the last that the lanes of one access may touch.
  int64_t ReachOf(const Work& work, int vector) const {
    int64_t reach = 1;
    for (auto [term, coefficient] : kernel::Terms(work.index).terms) {
      if (StrideOf(term, axes_[vector].variable) != 0) reach += std::abs(coefficient) * (term->max - term->min);
    }
    return reach;
  }

  // A reduction folds its lanes once, and a scan in each vector.
  int64_t FoldsAlong(int vector) const {
    if (!nest_.is_scan) return PointsOf(nest_.axes);
    return PointsOf(axes_) / Extent(vector) * llvm::divideCeilSigned(Extent(vector), lanes_);
  }

  double CyclesWith(int vector) const {
    double total = 0, step_cycles = 0;
    for (const Work& work : work_) {
      double times = 1;
      for (int axis = 0; axis < (work.in_step ? std::ssize(axes_) : Points()); ++axis) {
        // Along an unrolled axis, what does not vary is shared.
        if (axis == vector) {
          times *= llvm::divideCeil(Extent(axis), lanes_);
        } else if (Varies(work, axis) || Extent(axis) > kTinyExtent) {
          times *= Extent(axis);
        }
      }
      total += times * (work.index && Varies(work, vector) ? AccessCycles(work, vector) : work.cycles);
    }
    if (vector >= Points()) {
      for (const kernel::Accumulator& each : nest_.accumulators) step_cycles += 1 + Collect(each.combined).size() / 2.0;
      total += FoldsAlong(vector) * std::log2(std::min(lanes_, Extent(vector))) * step_cycles;
    }
    // Points that go in lanes are lost to the threads.
    if (vector >= 0 && !IsReduced(vector) && PointsOf(nest_.axes) < kMinSharedVectors * lanes_ && total > kLongCycles)
      total *= 2;
    return total;
  }

  // The size of one iteration's code under the plan so far.
  int64_t Code() {
    int64_t code = 0;
    for (const Work& work : work_) {
      int64_t copies = 1;
      for (int axis = 0; axis < std::ssize(axes_); ++axis) {
        if (Varies(work, axis)) copies *= axis == vector_ ? llvm::divideCeil(Tile(axis), lanes_) : Tile(axis);
      }
      code += copies;
    }
    return code;
  }

  bool TryTile(int axis, int64_t tile, int64_t max_code) {
    const int64_t before = std::exchange(Tile(axis), tile);
    if (Code() <= max_code) return true;
    Tile(axis) = before;
    return false;
  }

  // Lanes are counted for 32 bits or more. Where nothing along the vector axis is that wide, a register holds more.
  void FillRegistersWithNarrowElements() {
    int bytes = 1;
    for (const Work& work : work_) bytes = std::max(bytes, Varies(work, vector_) ? work.bytes : 1);
    if (bytes >= 4 || !nest_.accumulators.empty() || !CanWiden()) return;
    const int64_t narrow_lanes = target_.vector_bytes / bytes;
    if (Extent(vector_) < narrow_lanes) return;
    plan_.cycles *= static_cast<double>(std::exchange(lanes_, narrow_lanes)) / static_cast<double>(narrow_lanes);
  }

  // Iterations of these next to each other in memory then become one vector access, and choices among them fold.
  void UnrollTinyAxes() {
    int64_t copies = 1;
    for (int axis = Points() - 1; axis >= 0 && axis != vector_; --axis) {
      copies *= Extent(axis);
      if (axes_[axis].ordered || Extent(axis) > kTinyExtent || copies > kMaxShuffledStride ||
          !TryTile(axis, Extent(axis), kMaxShuffleCode))
        break;
    }
  }

  void UnrollTransposition() {
    for (const Work& work : work_) {
      const int partner = TransposedWith(work, vector_);
      // The steps of a long product need the registers more than its epilogue does.
      if (partner < 0 || (!work.in_step && PointsOf(nest_.reduced) > kMaxUnrolledSteps && IsProduct())) continue;
      plan_.transposed_axis = axes_[partner].variable;
      if (Extent(partner) < kTransposedRun || !TryTile(partner, kTransposedRun, kMaxTileCode))
        TryTile(partner, kTransposedRun / 2, kMaxShuffleCode);
      return;
    }
  }

  // Of an array of small records, whose vectors are then loaded and shuffled once for all the fields.
  void UnrollFields() {
    for (const Work& work : work_) {
      const std::optional<int64_t> stride = work.index && !work.is_store ? Stride(work, vector_) : 0;
      for (int axis = 0; axis < vector_ && stride > 1 && stride <= kTransposedRun && !IsReduced(vector_); ++axis) {
        if (Stride(work, axis) == 1 && Extent(axis) <= stride && !axes_[axis].ordered)
          TryTile(axis, Extent(axis), kMaxTileCode);
      }
    }
  }

  void UnrollShortReduction() {
    int64_t steps = 1;
    for (int axis = static_cast<int>(axes_.size()) - 1; IsReduced(axis) && !nest_.is_scan; --axis) {
      if (axis == vector_) continue;
      steps *= Extent(axis);
      // Part of a long reduction is better spent on a register tile. LLVM would spill a whole product's broadcasts.
      const bool whole = PointsOf(nest_.reduced) <= kMaxUnrolledSteps && !IsProduct();
      if (steps > (whole ? kMaxUnrolledSteps : kTinyExtent) || !TryTile(axis, Extent(axis), kMaxTileCode)) break;
    }
  }

  bool CanWiden() const {
    return vector_ >= 0 && llvm::all_of(work_, [&](const Work& work) {
             return !work.index || Stride(work, vector_) == 0 || Stride(work, vector_) == 1;
           });
  }

  // Does up to `vectors` vectors at a time.
  void Widen(int64_t vectors, int64_t max_code) {
    if (!CanWiden()) return;
    for (; vectors > 1; vectors /= 2) {
      // Lanes are folded by halves, and a partial vector costs a whole one.
      const int64_t width = vectors * lanes_, extent = Extent(vector_);
      const bool fits =
          IsReduced(vector_) ? extent % width == 0 || extent > kMinTripsWithRest * width : 2 * extent > width;
      if (fits && TryTile(vector_, std::min(width, extent), max_code)) return;
    }
  }

  // A short row then needs no loop, and a long chain of arithmetic has others to overlap with.
  void WidenElementwise() {
    if (vector_ < 0) return;
    if (Extent(vector_) <= kMaxShortRowVectors * lanes_) {
      const bool has_many_rows = PointsOf(nest_.axes) >= kTinyExtent * Extent(vector_);
      return Widen(kMaxShortRowVectors, (has_many_rows ? kMaxTileCode : kMaxStraightCode) / 2);
    }
    if (Code() < kMinPairedCode) return;
    const bool is_long = plan_.cycles >= kMinWidenedCycles;
    // A run that makes the rows short would pay for all those vectors.
    if (is_long && Extent(vector_) % (kMaxInterleaved * lanes_) == 0 && !IsLimited(nest_, axes_[vector_]))
      return Widen(kMaxInterleaved, kMaxTileCode);
    if (is_long || Extent(vector_) % (2 * lanes_) == 0) Widen(2, kMaxTileCode);
  }

  // Where there are too few points to keep the arithmetic units busy, the steps are dealt out to several accumulators.
  void AddChains() {
    const int last = static_cast<int>(axes_.size()) - 1;
    if (!IsReduced(last) || axes_[last].ordered || IsReduced(vector_) || Extent(last) < kMinChainedSteps) return;
    int64_t busy = 1;
    for (int axis = 0; axis < Points(); ++axis)
      busy *= axis == vector_ ? llvm::divideCeil(Tile(axis), lanes_) : Tile(axis);
    // For a short argmax, a second vector of results does as much as chains, and needs no fold.
    if (nest_.accumulators.size() > 1 && Extent(last) <= kMaxUnrolledSteps && PointsOf(nest_.axes) > lanes_)
      return Widen(busy == 1 ? 2 : 1, 2 * kMaxTileCode);
    const int64_t chains = llvm::bit_floor<uint64_t>(kBusyAccumulators / busy);
    if (chains > 1 && (Tile(last) >= chains || TryTile(last, chains, kMaxTileCode))) plan_.chains = chains;
  }

  // Whether some vector that a step loads stays the same along `axis`. Unrolling it gives rows that share that load.
  bool SharesVectors(int axis) const {
    return llvm::any_of(work_, [&](const Work& work) {
      return work.index && work.in_step && Varies(work, vector_) && !Varies(work, axis);
    });
  }

  // The innermost such axis of the results, or -1.
  int RowAxis() {
    for (int axis = Points() - 1; axis >= 0; --axis) {
      if (axis != vector_ && Tile(axis) == 1 && (vector_ < 0 || SharesVectors(axis))) return axis;
    }
    return -1;
  }

  // Whether a tile of rows would share vectors, and its columns the numbers that they multiply, as in a matrix product.
  bool IsProduct() {
    const int row_axis = RowAxis();
    return IsAcrossResults() && row_axis >= 0 && Extent(row_axis) > kTinyExtent &&
           llvm::any_of(work_, [&](const Work& work) {
             return work.index && work.in_step && Varies(work, row_axis) && !Varies(work, vector_);
           });
  }

  // Whether the lanes hold different results, rather than different steps of one.
  bool IsAcrossResults() const { return vector_ >= 0 && !IsReduced(vector_); }

  // How many vectors wide a reduction's tile should be.
  int64_t TileVectors(bool has_rows) const {
    if (IsAcrossResults()) return has_rows ? target_.vector_registers / kRegistersPerColumn : kMaxColumnVectors;
    return has_rows ? 1 : kBusyAccumulators;  // rows are independent sums already
  }

  // A few rows that are each multiplied with all those of a large matrix share one pass over it.
  void UnrollThinRows() {
    if (vector_ < 0 || !IsReduced(vector_) || Extent(vector_) < kMinThinDepth || !nest_.accumulators[0].factor) return;
    int64_t rows = 1;
    for (int axis = 0; axis < Points(); ++axis) {
      if (rows * Extent(axis) <= MaxThinRows(target_) && SharesVectors(axis) &&
          TryTile(axis, Extent(axis), kMaxTileCode))
        rows *= Extent(axis);
    }
  }

  // Gives a reduction enough independent accumulators to hide latency, and shares loads among them.
  void TileRegisters() {
    if (nest_.is_scan && IsReduced(vector_)) return;  // only one op of each vector waits for the vector before
    UnrollThinRows();
    int64_t room =
        static_cast<int64_t>(target_.vector_registers * kAccumulatorRegisters) / std::ssize(nest_.accumulators);
    for (int axis = 0; axis < Points(); ++axis) room /= axis == vector_ ? 1 : Tile(axis);
    const int row_axis = RowAxis();
    const bool has_rows = row_axis >= 0;
    if (llvm::any_of(nest_.reduced, [&](const Axis& axis) { return plan_.TripsOf(axis) > 1; })) {
      Widen(llvm::bit_floor<uint64_t>(std::min(TileVectors(has_rows), room)),
            has_rows ? kMaxWidthCodeWithRows : kMaxWidthCode);
    }
    if (!has_rows) return;
    if (vector_ >= 0) room /= llvm::divideCeil(Tile(vector_), lanes_);
    for (int64_t rows = std::min(room, IsAcrossResults() ? kMaxRowsAcross : kMaxRowsAlong); rows > 1; rows /= 2) {
      if (TryTile(row_axis, kernel::TileFor(Extent(row_axis), rows), kMaxTileCode)) return;
    }
  }

  // Straight-line code has constant indices, so its arrays can live in registers.
  void UnrollTinyNest() {
    int64_t trips = 1;
    for (auto [number, axis] : llvm::enumerate(axes_)) {
      if (axis.ordered && (nest_.is_scan || !IsReduced(number))) return;
      trips *= llvm::divideCeil(axis.extent(), Tile(number));
    }
    if (trips > kMaxStraightTrips || trips * Code() > kMaxStraightCode) return;
    if (vector_ >= 0 && Tile(vector_) < Extent(vector_) && (IsReduced(vector_) || !CanWiden())) return;
    for (int axis = 0; axis < std::ssize(axes_); ++axis) Tile(axis) = Extent(axis);
  }

  const kernel::Nest& nest_;
  const Target& target_;
  std::vector<Axis> axes_;
  std::vector<Work> work_;
  double traffic_ = 0;  // in bytes
  int64_t lanes_ = 1;
  int vector_ = -1;
  Plan plan_;
};

}  // namespace

int64_t MaxThinRows(const Target& target) { return target.vector_registers / kRegistersPerThinRow; }

Plan ChoosePlan(const kernel::Nest& nest, const Target& target) { return Planner(nest, target).Choose(); }

}  // namespace ferry::cpu
