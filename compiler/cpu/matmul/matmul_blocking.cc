#include "compiler/cpu/matmul/matmul_blocking.h"

#include <cmath>

#include "compiler/cpu/loops/plan.h"
#include "compiler/cpu/matmul/byte_products.h"
#include "compiler/cpu/matmul/matmul.h"
#include "compiler/cpu/target/tuning.h"
#include "compiler/kernel/limits.h"
#include "compiler/kernel/transforms.h"

namespace ferry::cpu {
namespace {

using kernel::Axis;
using kernel::Expr;

// About `count` equal blocks, in whole tiles where that fits.
int64_t BlockFor(int64_t extent, int64_t count, int64_t tile) {
  return std::min(extent, Ceil(Ceil(extent, count), tile) * tile);
}

// Without its indices, in which a dynamic slice loads its start.
std::vector<Expr> ValuesIn(llvm::ArrayRef<Expr> roots) {
  return Collect(roots, [](Expr node) { return node->type == kernel::Type::kIndex; });
}

llvm::SmallVector<Expr> LoadsOf(llvm::ArrayRef<Expr> operands) {
  return llvm::filter_to_vector(ValuesIn(operands), [](Expr node) { return node->op == kernel::Op::kLoad; });
}

// That make a vector of it, beside loads.
int64_t OpsOf(Expr operand) {
  return llvm::count_if(ValuesIn(operand), [](Expr node) {
    return !node->operands.empty() && node->op != kernel::Op::kLoad && node->op != kernel::Op::kBitcast;
  });
}

// To compute a vector of a factor that is more than a load, widened or padded.
double UnpackingCost(Expr operand) {
  const std::vector<Expr> nodes = ValuesIn(operand);
  const bool computes = llvm::any_of(nodes, [](Expr node) {
    return IsFloat(node->type) && node->op >= kernel::Op::kAdd && node->op <= kernel::Op::kMul;
  });
  return computes ? kUnpackingOp * static_cast<double>(nodes.size()) : 0;
}

// An integer multiply-add takes three operations and a float one takes one, and f32 holds all integers up to 2^24.
void MultiplyBytesAsFloats(MatmulRoles& roles) {
  const std::optional<bool> a = SignednessOfByte(roles.a), b = SignednessOfByte(roles.b);
  if (!a || !b) return;
  roles.max_exact_depth = (1 << 24) / ((*a ? 128 : 255) * (*b ? 128 : 255));
  for (Expr* operand : {&roles.a, &roles.b})
    *operand = (*operand)->builder->Cast(kernel::Op::kConvertS, *operand, kernel::Type::kF32);
}

// Whether a few rows of one factor meet each row of the other, and all run along a deep sum. Plain loops then read both
// where they lie, which beats transposing either.
bool IsFewDotProducts(const kernel::Nest& nest, const Target& target) {
  const kernel::Accumulator& sum = nest.accumulators[0];
  const Axis& inner = nest.reduced.back();
  // Unlike RunsAlong, this allows a scale, which stays where it is.
  const auto has_no_gaps = [&](Expr load) {
    return llvm::is_contained({0, 1}, StrideOf(load->operands[0], inner.variable));
  };
  if (!IsFloat(sum.input->type) || sum.product != kernel::Op::kMul || inner.extent() < kMinThinDepth ||
      !llvm::all_of(LoadsOf({sum.input, sum.factor}), has_no_gaps))
    return false;
  return llvm::any_of(std::array{sum.input, sum.factor}, [&](Expr factor) {
    const std::vector<Expr> nodes = Collect(factor);
    const auto shares = [&](const Axis& axis) { return !llvm::is_contained(nodes, axis.variable); };
    return PointsOf(llvm::filter_to_vector(nest.axes, shares)) <=
           std::min(MaxThinRows(target), inner.extent() / kStepsPerThinRow);
  });
}

bool AnyIsLimited(const kernel::Nest& nest, llvm::ArrayRef<Axis> axes) {
  return llvm::any_of(axes, [&](const Axis& axis) { return IsLimited(nest, axis); });
}

int64_t TypicalPoints(const kernel::Nest& nest, llvm::ArrayRef<Axis> axes) {
  return AnyIsLimited(nest, axes) ? std::min(PointsOf(axes), kTypicalLimitedPoints) : PointsOf(axes);
}

class Model {
 public:
  Model(const kernel::Nest& nest, const MatmulRoles& roles, const Target& target, int threads)
      : target_(target),
        threads_(threads),
        bytes_(BytesOf(roles.a->type)),
        lanes_(target.vector_bytes / bytes_),
        batch_(PointsOf(roles.batch)),
        rows_(TypicalPoints(nest, roles.rows)),
        columns_(TypicalPoints(nest, roles.column)),
        bound_of_columns_(roles.column.extent()),
        depth_(PointsOf(nest.reduced)) {
    for (const Axis& axis : roles.batch) sure_batch_ *= IsLimited(nest, axis) ? 1 : axis.extent();
    const Expr inner = nest.reduced.back().variable;
    const std::optional<int64_t> stride = LoadStride(roles.b, roles.column.variable);
    copy_ = stride == 1 ? kCachedCopy : stride && RunsAlong(roles.b, inner) ? kTransposingCopy : kGatheringCopy;
    if (stride == 1 && roles.b->op == kernel::Op::kLoad) b_row_stride_ = LoadStride(roles.b, inner).value_or(0);
    store_ = StrideOf(nest.stores[0].index, roles.column.variable) == 1 ? 2 : 2 + kTransposingCopy;
    const bool has_limited_rows = AnyIsLimited(nest, roles.rows);
    for (const Axis& axis : llvm::reverse(roles.rows)) {
      if (StrideOf(nest.stores[0].index, axis.variable) != stored_run_ || has_limited_rows) break;
      stored_run_ *= axis.extent();
    }
    copy_ += UnpackingCost(roles.b);
    if (stride == 1 && !AnyIsLimited(nest, roles.rows)) b_ops_ = OpsOf(roles.b);
    if (const Expr load = SoleLoadOf(roles.b); load && stride == 1)
      b_step_bytes_ = LoadStride(load, inner).value_or(0) * BytesOf(load->type);
    a_unpacking_ = UnpackingCost(roles.a) / lanes_;
    a_strided_ = !RunsAlong(roles.a, inner);
    is_triangle_ = IsTriangle(nest);
  }

  // Calls `visit` with each blocking worth a look, and its cost.
  void Search(MatmulBlocking blocking, llvm::function_ref<void(const MatmulBlocking&, double)> visit) const {
    // Costs are for the bounds, so that all roles are for the same work.
    const double scale = static_cast<double>(batch_ * PointsOf(blocking.roles.rows) * bound_of_columns_) /
                         (sure_batch_ * rows_ * columns_);
    // Beside the sums and B, registers hold an element of A, and the product where it is not fused with the sum.
    const int64_t registers = target_.vector_registers - (IsFloat(blocking.roles.a->type) ? 1 : 2);
    for (int64_t vectors = 1; vectors <= kMaxTileVectors && (vectors - 1) * lanes_ < columns_; ++vectors) {
      blocking.tile_columns = vectors * lanes_;
      const int64_t most_rows = std::min({(registers - vectors) / vectors, kMaxTileRows, rows_});
      // A partial vector costs less than packing a B that one tile reads once.
      if (b_row_stride_ != 0 && most_rows == rows_) blocking.tile_columns = std::min(blocking.tile_columns, columns_);
      for (blocking.tile_rows = most_rows; blocking.tile_rows >= std::max<int64_t>(most_rows - 2, 2);
           --blocking.tile_rows) {
        for (int64_t panels : kBlockPanels) {
          if ((panels - 1) * blocking.tile_columns >= 2 * columns_) break;
          blocking.block_columns =
              BlockFor(columns_, Ceil(columns_, panels * blocking.tile_columns), blocking.tile_columns);
          for (int64_t count = 1; count == 1 || count * blocking.tile_rows <= rows_; count *= 2) {
            blocking.block_rows = BlockRows(count, blocking.tile_rows);
            blocking.typical_tasks =
                sure_batch_ * Ceil(rows_, blocking.block_rows) * Ceil(columns_, blocking.block_columns);
            if (Complete(blocking)) visit(blocking, scale * Cost(blocking));
          }
        }
      }
    }
  }

 private:
  // A result whose rows are adjacent in memory is transposed in vectors, but only by blocks that keep to its runs.
  int64_t BlockRows(int64_t count, int64_t tile) const {
    const int64_t block = BlockFor(rows_, count, tile);
    if (stored_run_ < lanes_ || stored_run_ == rows_) return block;
    return block < stored_run_ ? kernel::TileFor(stored_run_, block)
                               : stored_run_ * kernel::TileFor(rows_ / stored_run_, block / stored_run_);
  }

  bool BIsUncached() const { return batch_ * depth_ * columns_ * bytes_ > target_.l2_bytes; }
  // Whole panels are most often weights, which come from memory whatever their size.
  bool BIsPanels() const {
    return b_row_stride_ == columns_ && batch_ > 1 && columns_ <= kMaxTileVectors * lanes_ &&
           depth_ * columns_ * bytes_ > kMaxUnpackedBytes / 2;
  }

  // Sets the depth, so that B's block and C's fit in L2 together.
  bool Complete(MatmulBlocking& blocking) const {
    const int64_t row_bytes = Ceil(blocking.block_columns, blocking.tile_columns) * blocking.tile_columns * bytes_;
    blocking.max_depth = std::min<int64_t>(target_.l2_bytes * kEighthsOfL2ForB / 8 / row_bytes, kMaxDepth);
    blocking.max_depth = std::min(blocking.max_depth, blocking.roles.max_exact_depth);
    const bool dense = b_row_stride_ == blocking.tile_columns ||
                       (b_row_stride_ == bound_of_columns_ && depth_ * bound_of_columns_ * bytes_ <= kMaxUnpackedBytes);
    // Packing waits for memory and does nothing else, so a few tiles of rows read B sooner where it lies.
    const int64_t tiles = Ceil(rows_, blocking.tile_rows);
    const bool has_few_uses = b_ops_ && tiles <= kMaxUnpackedTiles && (tiles - 1) * *b_ops_ <= kMaxRepeatedOps;
    const bool is_plain = b_row_stride_ != 0 && (dense || tiles == 1);
    blocking.packs_b = blocking.block_columns % blocking.tile_columns != 0 || !(is_plain || has_few_uses);
    if (!blocking.packs_b && !dense && b_step_bytes_ > blocking.tile_columns * bytes_) {
      // Steps that lie a multiple of a large power of two apart share a few sets of L2.
      const int64_t apart = int64_t{1} << std::countr_zero<uint64_t>(b_step_bytes_);
      const int64_t steps = std::clamp(target_.l2_bytes / 2 / apart, kMinUnpackedDepth, kMaxUnpackedDepth);
      blocking.max_depth = std::min(blocking.max_depth, steps);
    }
    blocking.prefetches_b = blocking.packs_b ? b_step_bytes_ != 0 && BIsUncached() &&
                                                   blocking.block_rows >= kMinPrefetchingTiles * blocking.tile_rows
                                             : BIsPanels() && b_row_stride_ == blocking.tile_columns;
    return (depth_ <= blocking.max_depth && store_ == 2) ||
           blocking.block_rows * row_bytes <= target_.l2_bytes * kEighthsOfL2ForSums / 8;
  }

  double Cost(const MatmulBlocking& blocking) const {
    const double tiles = Ceil(blocking.block_rows, blocking.tile_rows),
                 panels = Ceil(blocking.block_columns, blocking.tile_columns);
    const double rows = blocking.tile_rows, vectors = Ceil(blocking.tile_columns, lanes_),
                 passes = Ceil(depth_, blocking.max_depth);
    const double step =
        std::max({rows * vectors, kMinTileSums, kLoadSlots * (rows + vectors)}) + kTileLoad * (rows + 2 * vectors);
    double task = kTaskStart + tiles * panels * (depth_ * step + passes * (kTileStart + 2 * rows * vectors));
    task += blocking.block_rows * panels * vectors * store_;
    double copy = blocking.packs_b ? copy_ : tiles * static_cast<double>(b_ops_.value_or(0));
    if (BIsUncached() || BIsPanels())
      copy += (kUncachedCopy + kRunStart / (panels * vectors)) * (blocking.prefetches_b || !blocking.packs_b ? 0.5 : 1);
    task += depth_ * panels * vectors * copy;
    if (batch_ * rows_ * depth_ * bytes_ > target_.l2_bytes / 2) task += tiles * rows * depth_ * kUncachedA;
    task += tiles * rows * depth_ * a_unpacking_;
    if (a_strided_ && batch_ * rows_ * depth_ * bytes_ > kMinDistantA * target_.l2_bytes)
      task += tiles * depth_ * kRunStart;
    if (a_strided_) task += tiles * depth_ * kStridedA * std::min(panels, 2.0);
    // The blocks of a triangle are uneven: the fullest may take twice the mean.
    if (is_triangle_ && blocking.typical_tasks > sure_batch_)
      return task * std::max(1.0, (blocking.typical_tasks / 2.0 + threads_ - 1) / threads_);
    if (is_triangle_) task /= 2;
    // Threads never finish together, so smaller tasks waste less at the end.
    return task * (Ceil(blocking.typical_tasks, threads_) + (threads_ > 1 ? 0.1 : 0));
  }

  const Target& target_;
  int threads_;
  int64_t bytes_, lanes_, batch_, rows_, columns_, bound_of_columns_, depth_;
  int64_t sure_batch_ = 1;        // that every run has
  int64_t b_row_stride_ = 0;      // if B can be read where it lies
  int64_t stored_run_ = 1;        // how many rows of a column lie side by side in the result
  std::optional<int64_t> b_ops_;  // if B's vectors can be made where they are used
  int64_t b_step_bytes_ = 0;      // if it comes of one array, whose rows run along the columns
  double copy_, store_, a_unpacking_;
  bool a_strided_, is_triangle_;
};

}  // namespace

double EpilogueCycles(const kernel::Nest& nest, const Target& target) {
  const auto values = llvm::map_to_vector(nest.stores, [](const kernel::Store& store) { return store.value; });
  const auto ops = llvm::count_if(ValuesIn(values), [](Expr node) { return !node->operands.empty(); });
  return static_cast<double>(ops) * PointsOf(nest.axes) * BytesOf(nest.accumulators[0].value->type) /
         target.vector_bytes;
}

Expr SoleLoadOf(Expr operand) {
  const llvm::SmallVector<Expr> loads = LoadsOf(operand);
  return loads.size() == 1 ? loads[0] : Expr();
}

std::optional<int64_t> LoadStride(Expr operand, Expr variable) {
  const auto strides =
      llvm::map_to_vector(LoadsOf(operand), [&](Expr load) { return StrideOf(load->operands[0], variable); });
  return !strides.empty() && llvm::all_equal(strides) ? strides[0] : std::nullopt;
}

bool RunsAlong(Expr operand, Expr variable) {
  const std::optional<int64_t> stride = LoadStride(operand, variable);
  return stride == 1 || stride == std::ssize(LoadsOf(operand));
}

std::vector<MatmulRoles> FindMatmulRoles(const kernel::Nest& nest, const Target& target) {
  std::vector<MatmulRoles> found;
  if (nest.accumulators.size() != 1 || !nest.accumulators[0].factor || nest.reduced.empty()) return found;
  const kernel::Accumulator& sum = nest.accumulators[0];
  const int64_t depth = PointsOf(nest.reduced), lanes = target.vector_bytes / BytesOf(sum.input->type);
  if (IsFewDotProducts(nest, target)) return found;
  for (auto [a, b] : {std::pair{sum.input, sum.factor}, std::pair{sum.factor, sum.input}}) {
    const std::vector<Expr> in_a = Collect(a), in_b = Collect(b);
    for (const Axis& column : nest.axes) {
      if (llvm::is_contained(in_a, column.variable) || 2 * column.extent() < lanes) continue;
      MatmulRoles roles{.a = a, .b = b, .column = column};
      if (sum.product == kernel::Op::kMul) MultiplyBytesAsFloats(roles);
      for (const Axis& axis : nest.axes) {
        if (axis.variable != column.variable)
          (llvm::is_contained(in_b, axis.variable) ? roles.batch : roles.rows).push_back(axis);
      }
      const int64_t rows = PointsOf(roles.rows);
      // A shallow product would shuffle a transposed B again for every few rows.
      const bool repays_packing = rows >= kMinProductRows && LoadStride(b, column.variable) > 1 &&
                                  StrideOf(nest.stores[0].index, column.variable) == 1;
      // Even a few rows gain by slabs of a large B. Two do only if it must be widened.
      const bool streams_b = rows > (b->op == kernel::Op::kLoad ? 2 : 1) && LoadStride(b, column.variable) == 1 &&
                             depth >= kMaxUnpackedDepth && IsFloat(sum.input->type) &&
                             depth * column.extent() * BytesOf(b->type) > target.l2_bytes;
      if ((rows >= kMinMatmulRows || streams_b) && (depth >= kMinMatmulDepth || repays_packing) &&
          rows * column.extent() >= Ceil(kMinMatmulProducts, depth))
        found.push_back(std::move(roles));
    }
  }
  return found;
}

MatmulBlocking ChooseMatmulBlocking(const kernel::Nest& nest, const Target& target, int threads) {
  MatmulBlocking best;
  double least = INFINITY;
  for (const MatmulRoles& roles : FindMatmulRoles(nest, target)) {
    Model(nest, roles, target, threads).Search({roles}, [&](const MatmulBlocking& blocking, double cost) {
      if (cost >= least) return;
      least = cost;
      best = blocking;
    });
  }
  return best;
}

}  // namespace ferry::cpu
