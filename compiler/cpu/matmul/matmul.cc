// Each task makes one block of the result:
//
//   for each slab of k:
//     pack that slab of B into panels, one for each tile of columns
//     for each tile of rows, for each panel: add to the tile's sums, in registers
//   run the epilogue on the sums
//
// A is read where it lies, through one address for each row, so a convolution needs no copy of its patches. Blocks have
// one size: the last moves back to end at the edge, and guards keep it from storing what its neighbour does. With
// limits, only the rows within them are counted, and the last block just has fewer tiles.

#include "compiler/cpu/matmul/matmul.h"

#include <llvm/Support/MathExtras.h>

#include "compiler/cpu/loops/loops.h"
#include "compiler/cpu/matmul/matmul_blocking.h"
#include "compiler/cpu/target/tuning.h"
#include "compiler/kernel/limits.h"
#include "compiler/kernel/transforms.h"

namespace ferry::cpu {
namespace {

using kernel::Axis;
using kernel::Block;
using kernel::Buffer;
using kernel::Expr;
using kernel::Nest;
using kernel::Op;
using kernel::Substitution;

constexpr int64_t kLineBytes = 64;

llvm::SmallVector<int64_t> ExtentsOf(llvm::ArrayRef<Axis> axes) {
  return llvm::map_to_vector(axes, [](const Axis& axis) { return axis.extent(); });
}

void BindDigits(Substitution& substitution, llvm::ArrayRef<Axis> axes, Expr offset) {
  for (auto [axis, digit] : llvm::zip(axes, Delinearize(offset, ExtentsOf(axes))))
    substitution.Bind(axis.variable, digit);
}

// A task's range of rows or columns.
struct Range {
  Expr first;
  Expr repeated;  // how many at its start belong to the task before
};

struct Task {
  Substitution batch;
  Range rows, columns;
};

// The operands over a slab of k.
struct Slab {
  Expr a, b;
  std::vector<Axis> depth;
  Expr is_first;
  std::vector<Expr> limits;  // of its steps
  Expr next_b;               // B's load over the slab that this thread is likely to pack next, or null
};

class MatmulWriter {
 public:
  MatmulWriter(const Nest& nest, MatmulBlocking blocking, const Target& target, SerialSchedule schedule,
               kernel::Kernel& kernel)
      : nest_(nest),
        blocking_(std::move(blocking)),
        roles_(blocking_.roles),
        target_(target),
        schedule_(schedule),
        kernel_(kernel),
        builder_(kernel.builder),
        row_extents_(LiveExtentsOf(nest_, roles_.rows)),
        live_rows_(ProductOf(row_extents_, builder_)),
        type_(roles_.a->type),
        tiles_(Ceil(blocking_.block_rows, blocking_.tile_rows)),
        panels_(Ceil(blocking_.block_columns, blocking_.tile_columns)),
        stores_by_tile_(PointsOf(nest.reduced) <= blocking_.max_depth &&
                        StrideOf(nest.stores[0].index, roles_.column.variable) == 1),
        sums_(AddBuffer((stores_by_tile_ ? 1 : tiles_) * blocking_.tile_rows * PaddedColumns())) {}

  int64_t Write(Block& block) {
    const int64_t rows = PointsOf(roles_.rows), columns = roles_.column.extent();
    // Neighbouring tasks, which tend to run on one thread, share the larger operand.
    const bool by_rows = rows >= columns;
    llvm::SmallVector<Expr> counts = LiveExtentsOf(nest_, roles_.batch);
    if (llvm::all_of(counts, [](Expr count) { return count->is_constant(); })) counts = {ProductOf(counts, builder_)};
    const size_t batch = counts.size();
    counts.push_back(BlocksIn(live_rows_, blocking_.block_rows));
    counts.push_back(BlocksIn(LiveExtentOf(nest_, roles_.column), blocking_.block_columns));
    if (!by_rows) std::swap(counts[batch], counts[batch + 1]);
    auto locate = [&](llvm::ArrayRef<Expr> digits) {
      const Expr row_block = digits[batch + !by_rows];
      Task located{.rows = live_rows_->is_constant() ? RangeOf(row_block, blocking_.block_rows, live_rows_->max)
                                                     : Range{Times(row_block, blocking_.block_rows), builder_.Index(0)},
                   .columns = RangeOf(digits[batch + by_rows], blocking_.block_columns, columns)};
      if (batch == 1) BindDigits(located.batch, roles_.batch, digits[0]);
      for (auto [axis, digit] : llvm::zip(roles_.batch, digits)) {
        if (batch > 1) located.batch.Bind(axis.variable, digit);
      }
      return located;
    };
    AppendJoinedLoop(block, counts, builder_, [&](Expr task, llvm::ArrayRef<Expr> digits, Block& body) {
      task_ = locate(digits);
      WriteSlabs([&](Expr later) { return locate(DigitsOf(task + later, counts)); }, body);
      if (!stores_by_tile_) WriteEpilogue(builder_.Index(0), blocking_.block_rows, body);
    });
    return ProductOf(counts, builder_)->max;
  }

 private:
  int AddBuffer(int64_t elements) { return kernel_.AddBuffer(Buffer::Kind::kPrivate, elements * BytesOf(type_)); }
  int64_t PaddedColumns() const { return panels_ * blocking_.tile_columns; }
  Expr Load(int buffer, Expr index) { return builder_.Load(buffer, type_, index, builder_.Bool(true)); }
  Expr LoadSum(Expr index) {
    return builder_.Load(sums_, nest_.accumulators[0].value->type, index, builder_.Bool(true));
  }

  Range RangeOf(Expr block, int64_t size, int64_t extent) {
    const Expr first = NoMoreThan(Times(block, size), extent - size);
    return {first, Times(block, size) - first};
  }

  Expr BlocksIn(Expr extent, int64_t size) { return builder_.FloorDiv(Plus(extent, size - 1), size); }

  // Tests of a row or a column of the task's block, which all pass where nothing has a limit.
  Expr IsLiveRow(Expr row) {
    return live_rows_->is_constant() ? builder_.Bool(true) : builder_.IsNegative(task_.rows.first + row - live_rows_);
  }
  std::vector<Expr> ColumnLimits(Expr column) {
    const Expr live = LiveExtentOf(nest_, roles_.column, task_.batch);
    if (live->is_constant()) return {};
    return {builder_.IsNegative(task_.columns.first + column - live)};
  }
  // How many of the block's `count` tiles pass them.
  Expr LiveTiles(int64_t count, int64_t tile, llvm::function_ref<std::vector<Expr>(Expr)> limits_at) {
    const Axis place = {builder_.IndexVariable(0, count * tile - 1)};
    return TripsWithin(limits_at(place.variable), {place.variable, tile, count}, place);
  }
  Expr LiveColumnTiles(int64_t width) {
    return LiveTiles(PaddedColumns() / width, width, [&](Expr column) { return ColumnLimits(column); });
  }
  // How many tiles have more than `rows` live rows.
  Expr TilesPast(int64_t rows) {
    return LiveTiles(tiles_, blocking_.tile_rows, [&](Expr row) { return std::vector{IsLiveRow(Plus(row, rows))}; });
  }

  // False if this tile of the block lies wholly outside the nest's triangle.
  Expr IsStored(Expr first_row, int64_t rows, Expr panel) {
    const Expr guard = nest_.stores[0].guard;
    if (nest_.stores.size() > 1 || roles_.rows.size() != 1 || !IsTriangle(nest_)) return builder_.Bool(true);
    const std::optional<int64_t> down = StrideOf(guard->operands[0], roles_.rows[0].variable),
                                 across = StrideOf(guard->operands[0], roles_.column.variable);
    if (!down || !across) return builder_.Bool(true);
    return At(task_, Plus(first_row, *down < 0 ? rows - 1 : 0),
              Plus(Times(panel, blocking_.tile_columns), *across < 0 ? blocking_.tile_columns - 1 : 0))(guard);
  }

  // Rows past the block's end repeat its last.
  Substitution At(const Task& task, Expr row, Expr column) {
    Substitution point = task.batch;
    if (row) {
      Expr number = task.rows.first + NoMoreThan(row, blocking_.block_rows - 1);
      if (!live_rows_->is_constant()) number = Apply(Op::kMinS, {number, Plus(live_rows_, -1)});
      for (auto [axis, digit] : llvm::zip(roles_.rows, DigitsOf(number, row_extents_)))
        point.Bind(axis.variable, digit);
    }
    if (column) point.Bind(roles_.column.variable, task.columns.first + column);
    return point;
  }

  // A slab takes the inner reduced axes whole, part of the next, and one step of each of the others. Slabs follow
  // the order of the sum, so that their size, which depends on the threads, changes no bit.
  void WriteSlabs(llvm::function_ref<Task(Expr)> task_after, Block& block) {
    llvm::ArrayRef<Axis> outer = nest_.reduced;
    int64_t inner_depth = 1;
    while (outer.size() > 1 && inner_depth * outer.back().extent() <= blocking_.max_depth)
      inner_depth *= outer.consume_back().extent();
    const llvm::ArrayRef<Axis> inner = llvm::ArrayRef(nest_.reduced).drop_front(outer.size());
    const Axis cut = outer.consume_back();
    const int64_t length = kernel::TileFor(cut.extent(), blocking_.max_depth / inner_depth),
                  rest = cut.extent() % length;
    if (blocking_.packs_b) packed_b_ = AddBuffer(length * inner_depth * PaddedColumns());

    const int64_t count = cut.extent() / length, slabs = PointsOf(outer) * count;  // without the rests
    const auto write = [&](Expr number, int64_t skipped, int64_t steps, Block& body) {
      const Expr step = builder_.IndexVariable(0, steps - 1);
      auto slab_at = [&](Expr which) {
        Substitution point;
        BindDigits(point, outer, builder_.FloorDiv(which, count));
        point.Bind(cut.variable, Plus(Times(builder_.FloorMod(which, count), length) + step, skipped));
        return point;
      };
      Substitution within = slab_at(number);
      Slab slab{within(roles_.a), within(roles_.b), inner, skipped == 0 ? IsBelow(number, 1) : builder_.Bool(false)};
      for (Expr limit : nest_.step_limits) slab.limits.push_back(At(task_, {}, {})(within(limit)));
      if (blocking_.prefetches_b && skipped == 0) {
        const Task next = task_after(builder_.FloorDiv(Plus(number, 1), slabs));
        slab.next_b = At(
            next, {}, roles_.column.variable)(slab_at(builder_.FloorMod(Plus(number, 1), slabs))(SoleLoadOf(roles_.b)));
      }
      if (steps > 1) slab.depth.insert(slab.depth.begin(), {step});
      WriteSlab(slab, body);
    };
    AppendLoop(block, PointsOf(outer), builder_, [&](Expr run, Block& body) {
      const Expr first = Times(run, count);
      AppendLoop(body, count, builder_, [&](Expr slab, Block& inside) { write(first + slab, 0, length, inside); });
      if (rest > 0) write(first, cut.extent() - rest, rest, body);
    });
  }

  Expr DepthOf(const Slab& slab) { return OffsetIn(builder_, slab.depth); }

  Expr PackedIndex(const Slab& slab, Expr panel, Expr lane) {
    return Times(Times(panel, PointsOf(slab.depth)) + DepthOf(slab), blocking_.tile_columns) + lane;
  }

  void PackB(const Slab& slab, Block& block) {
    const int64_t whole = blocking_.block_columns / blocking_.tile_columns;
    const bool by_depth = LoadStride(roles_.b, roles_.column.variable) == 1;
    for (auto [first, count] : {std::pair{int64_t{0}, whole}, std::pair{whole, panels_ - whole}}) {
      if (count == 0) continue;
      Nest pack{.builder = &builder_, .axes = by_depth ? slab.depth : std::vector<Axis>()};
      const Expr panel = Plus(pack.AddAxis(count), first), lane = pack.AddAxis(blocking_.tile_columns);
      if (!by_depth) llvm::append_range(pack.axes, slab.depth);
      const Expr column = Times(panel, blocking_.tile_columns) + lane;
      pack.stores = {{packed_b_, PackedIndex(slab, panel, lane), At(task_, {}, column)(slab.b), builder_.Bool(true)}};
      pack.limits = ColumnLimits(column);
      llvm::append_range(pack.limits, slab.limits);
      if (first == whole) {
        // Zeros fill the last panel; what happened to be there could be slow to multiply.
        const int64_t used = blocking_.block_columns % blocking_.tile_columns;
        Nest fill = pack;
        fill.stores[0].value = ConstantLike(slab.b, 0);
        schedule_(std::move(fill), block);
        pack.Restrict(lane, 0, used);
      }
      schedule_(std::move(pack), block);
    }
  }

  // Steps that lie a multiple of a large power of two apart share a few sets of L1, and push each other out.
  bool PacksA() const {
    if (roles_.a->op != Op::kLoad) return true;
    const int64_t step_bytes = LoadStride(roles_.a, nest_.reduced.back().variable).value_or(0) * BytesOf(type_);
    const bool is_padded = !roles_.a->operands[1]->is_constant();
    return panels_ >= kMinPanelsToPackA && step_bytes != BytesOf(type_) &&
           (is_padded || step_bytes % kCrowdedStrideBytes == 0);
  }

  // Whether a row of A has the elements that another has a few steps later, as the windows of a convolution do.
  bool RowsOverlap() const {
    const std::optional<int64_t> step = LoadStride(roles_.a, nest_.reduced.back().variable);
    return !PacksA() && step && llvm::any_of(roles_.rows, [&](const Axis& axis) {
      const std::optional<int64_t> row = LoadStride(roles_.a, axis.variable);
      return row && *step != 0 && *row % *step == 0 && std::abs(*row / *step) < kMaxStepsPerTrip;
    });
  }

  // Returns the expression for row `row` of the tile that starts at `first_row`.
  Expr ReadA(const Slab& slab, Expr first_row, Expr row, Block& block) {
    const Expr in_place = At(task_, first_row + row, {})(slab.a);
    if (!PacksA()) return in_place;
    const bool along_depth = RunsAlong(roles_.a, nest_.reduced.back().variable);
    const int buffer = AddBuffer(blocking_.tile_rows * PointsOf(slab.depth));
    const Expr index = along_depth ? Times(row, PointsOf(slab.depth)) + DepthOf(slab)
                                   : Times(DepthOf(slab), blocking_.tile_rows) + row;
    Nest pack{.builder = &builder_, .axes = slab.depth, .stores = {{buffer, index, in_place, builder_.Bool(true)}}};
    pack.limits = slab.limits;
    pack.axes.insert(along_depth ? pack.axes.begin() : pack.axes.end(), {row});
    schedule_(std::move(pack), block);
    return Load(buffer, index);
  }

  // Each tile fetches its share of the next slab's rows, a cache line at a step, so that memory works all the while.
  Expr WithPrefetch(Expr factor, const Slab& slab, Expr tile, Expr panel) {
    const int64_t shares = llvm::bit_floor<uint64_t>(tiles_), line = kLineBytes / BytesOf(slab.next_b->type);
    const int64_t lines = llvm::PowerOf2Ceil(Ceil(blocking_.tile_columns, line));
    const Expr step = DepthOf(slab);
    Substitution point;
    BindDigits(
        point, slab.depth,
        Times(NoMoreThan(tile, shares - 1), Ceil(PointsOf(slab.depth), shares)) + builder_.FloorDiv(step, shares));
    point.Bind(roles_.column.variable,
               Times(panel, blocking_.tile_columns) + Times(builder_.FloorMod(step, lines), line));
    const Expr in_bytes = Times(point(slab.next_b->operands[0]), BytesOf(slab.next_b->type));
    return builder_.Prefetching(factor, static_cast<int>(slab.next_b->immediate),
                                builder_.FloorDiv(in_bytes, BytesOf(type_)));
  }

  // The same for a B that is one dense panel, at an even pace.
  Expr WithPanelPrefetch(Expr factor, const Slab& slab, Expr tile) {
    // The tiles that a run has share it, however few or many they are.
    const int64_t fewest = live_rows_->is_constant() ? tiles_ : std::min(tiles_, kMinLimitedPrefetchShares);
    const Expr shares = NoLessThan(TilesPast(0), fewest);
    const Expr stride = Plus(QuotientOf(builder_.Index(blocking_.tile_columns - 1), shares), 1);  // rounded up
    Substitution start;
    start.Bind(roles_.column.variable, builder_.Index(0));
    for (const Axis& axis : slab.depth) start.Bind(axis.variable, builder_.Index(0));
    const Expr step = Times(tile, PointsOf(slab.depth)) + DepthOf(slab);
    const Expr index = start(slab.next_b->operands[0]) + ProductOf({step, stride}, builder_);
    const int64_t lines = Ceil(Ceil(blocking_.tile_columns, fewest) * BytesOf(type_), kLineBytes);
    for (int64_t line = 0; line < lines; ++line) {
      const Expr offset = builder_.FloorDiv(Times(stride, line), lines);
      factor = builder_.Prefetching(factor, static_cast<int>(slab.next_b->immediate), index + offset);
    }
    return factor;
  }

  // Counting and addressing take slots from the multiply-adds. LLVM would regroup integer sums, and spill them. It
  // would also spill to keep the elements that overlapping rows share.
  int64_t StepsPerTrip(const Axis& depth) const {
    if (!IsFloat(type_) || RowsOverlap() || !nest_.step_limits.empty() ||
        MatmulCycles(nest_, target_) < kMinUnrolledMatmulCycles)
      return 1;
    // The fields of a word of quantized weights then share its load and its scale.
    if (!blocking_.packs_b && roles_.b->op != Op::kLoad && depth.extent() <= kMaxFieldsOfWord) return depth.extent();
    const int64_t sums = blocking_.tile_rows * blocking_.tile_columns * BytesOf(type_) / target_.vector_bytes;
    return std::gcd(depth.extent(),
                    llvm::bit_floor<uint64_t>(std::clamp<int64_t>(kProductsPerTrip / sums, 1, kMaxStepsPerTrip)));
  }

  // If a run decides the rows, a last tile that would be half empty has half the height.
  void WriteSlab(const Slab& slab, Block& block) {
    if (blocking_.packs_b) PackB(slab, block);
    const int64_t height = blocking_.tile_rows, half = live_rows_->is_constant() || tiles_ == 1 ? 0 : height / 2;
    const Expr whole = TilesPast(half);
    AppendLoop(block, tiles_, builder_, [&](Expr tile, Block& body) { WriteTile(slab, tile, height, body); }, whole);
    if (half == 0) return;
    kernel::If has_rest{builder_.IsNegative(whole - TilesPast(0))};
    WriteTile(slab, NoMoreThan(whole, tiles_ - 1), half, has_rest.body);
    block.emplace_back(std::move(has_rest));
  }

  void WriteTile(const Slab& slab, Expr tile, int64_t height, Block& tile_body) {
    const bool stores_from_registers = StoresFromRegisters();
    Nest product{
        .builder = &builder_, .reduced = slab.depth, .accumulators = nest_.accumulators, .step_limits = slab.limits};
    const Expr first_row = Times(tile, blocking_.tile_rows);
    // Vectors past the live columns repeat the last, rather than fetch what nothing wrote.
    const int64_t lanes = target_.vector_bytes / BytesOf(type_);
    const bool repeats_vectors =
        !blocking_.packs_b && blocking_.tile_columns % lanes == 0 && IsLimited(nest_, roles_.column);
    const int64_t width = repeats_vectors ? lanes : blocking_.tile_columns, vectors = blocking_.tile_columns / width;
    const Expr row = product.AddAxis(height), vector = product.AddAxis(vectors), lane = product.AddAxis(width);
    Plan plan{.vector_axis = lane, .lanes = lanes, .tiles = {{row, height}, {vector, vectors}, {lane, width}}};
    const kernel::Accumulator& total = nest_.accumulators[0];
    kernel::Accumulator& sum = product.accumulators[0];
    if (sum.value->type != type_) {
      sum = {.value = builder_.Variable(type_), .incoming = builder_.Variable(type_), .init = builder_.Float(type_, 0)};
      sum.combined = sum.value + sum.incoming;
    }
    const Expr a = ReadA(slab, first_row, row, tile_body);
    AppendLoop(
        tile_body, panels_, builder_,
        [&](Expr panel, Block& body) {
          const Expr own = Times(panel, vectors) + vector, column = Times(own, width) + lane;
          const Expr read = repeats_vectors ? Apply(Op::kMinS, {own, Plus(LiveColumnTiles(width), -1)}) : own;
          const Expr index = Times(stores_by_tile_ ? row : first_row + row, PaddedColumns()) + column;
          sum.input = a;
          sum.factor = blocking_.packs_b ? Load(packed_b_, PackedIndex(slab, panel, lane))
                                         : At(task_, {}, Times(read, width) + lane)(slab.b);
          if (slab.next_b)
            sum.factor = blocking_.packs_b ? WithPrefetch(sum.factor, slab, tile, panel)
                                           : WithPanelPrefetch(sum.factor, slab, tile);
          if (roles_.a == total.factor) std::swap(sum.input, sum.factor);  // not every product commutes
          const Expr before = Select(slab.is_first, total.init, LoadSum(index));
          Expr after = sum.value;
          if (before->type == type_) {
            sum.init = before;
          } else {
            after = before + builder_.Cast(Op::kConvertS, sum.value, before->type);
          }
          product.stores = stores_from_registers ? StoresAt(first_row + row, column, after)
                                                 : kernel::Stores{{sums_, index, after, builder_.Bool(true)}};
          if (blocking_.packs_b) MergeSteps(product);  // that only B had kept apart
          if (!product.reduced.empty())
            plan.tiles[product.reduced.back().variable] = StepsPerTrip(product.reduced.back());
          kernel::If stored{IsStored(first_row, height, panel)};
          AppendLoops(product, plan, 0, stored.condition->is(1) ? body : stored.body);
          if (!stored.body.empty()) body.emplace_back(std::move(stored));
        },
        LiveColumnTiles(blocking_.tile_columns));
    if (stores_by_tile_ && !stores_from_registers) WriteEpilogue(first_row, height, tile_body);
  }

  // After few steps, passing the sums through memory counts. This way the epilogue is compiled for each register.
  bool StoresFromRegisters() const {
    const auto is_vector_access = [&](Expr node) {
      return node->op != Op::kLoad || llvm::is_contained({0, 1}, StrideOf(node->operands[0], roles_.column.variable));
    };
    const std::vector<Expr> nodes =
        Collect(nest_.stores[0].value, [](Expr node) { return node->type == kernel::Type::kIndex; });
    return stores_by_tile_ && nest_.stores.size() == 1 && roles_.column.extent() % blocking_.block_columns == 0 &&
           blocking_.block_columns % blocking_.tile_columns == 0 &&
           PointsOf(nest_.reduced) <= kMaxDirectEpilogueDepth &&
           MatmulCycles(nest_, target_) >= kMinUnrolledMatmulCycles && std::ssize(nodes) <= kMaxDirectEpilogueCode &&
           llvm::all_of(nodes, is_vector_access);
  }

  kernel::Stores StoresAt(Expr row, Expr column, Expr sum) {
    Nest epilogue{.builder = &builder_, .stores = nest_.stores};
    Substitution point = At(task_, row, column);
    point.Bind(nest_.accumulators[0].value, sum);
    epilogue.Apply(point);
    const Expr is_own = IsLiveRow(row) & IsBelow(row, blocking_.block_rows) & ~IsBelow(row - task_.rows.repeated, 0) &
                        ~IsBelow(column - task_.columns.repeated, 0);
    for (kernel::Store& store : epilogue.stores) store.guard = store.guard & is_own;
    return epilogue.stores;
  }

  void WriteEpilogue(Expr first_row, int64_t rows, Block& block) {
    Nest epilogue{.builder = &builder_};
    const Expr row = epilogue.AddAxis(rows), column = epilogue.AddAxis(blocking_.block_columns);
    epilogue.stores = StoresAt(first_row + row, column, LoadSum(Times(row, PaddedColumns()) + column));
    epilogue.limits = ColumnLimits(column);
    if (!live_rows_->is_constant()) epilogue.limits.push_back(IsLiveRow(first_row + row));
    schedule_(std::move(epilogue), block);
  }

  const Nest& nest_;
  const MatmulBlocking blocking_;
  const MatmulRoles& roles_;
  const Target& target_;
  SerialSchedule schedule_;
  kernel::Kernel& kernel_;
  kernel::Builder& builder_;
  const llvm::SmallVector<Expr> row_extents_;  // within the limits
  const Expr live_rows_;
  const kernel::Type type_;       // of the factors; that of the sums is as wide
  const int64_t tiles_, panels_;  // of a block
  const bool stores_by_tile_;     // the epilogue follows each tile of rows, while its sums are in L1
  const int sums_;
  int packed_b_ = -1;

  Task task_;  // that is being written
};

}  // namespace

bool IsMatmul(const Nest& nest, const Target& target) { return !FindMatmulRoles(nest, target).empty(); }

double MatmulCycles(const Nest& nest, const Target& target) {
  return static_cast<double>(PointsOf(nest.axes)) * PointsOf(nest.reduced) * BytesOf(nest.accumulators[0].value->type) /
         target.vector_bytes;
}

int64_t MatmulTasks(const Nest& nest, const Target& target, int threads) {
  return ChooseMatmulBlocking(nest, target, threads).typical_tasks;
}

int64_t AppendMatmul(const Nest& nest, const Target& target, int threads, SerialSchedule schedule,
                     kernel::Kernel& kernel, Block& block) {
  return MatmulWriter(nest, ChooseMatmulBlocking(nest, target, threads), target, schedule, kernel).Write(block);
}

}  // namespace ferry::cpu
