#include "compiler/cpu/schedule/shared_scatter.h"

#include "compiler/cpu/loops/plan.h"
#include "compiler/cpu/schedule/schedule.h"
#include "compiler/cpu/target/tuning.h"
#include "compiler/kernel/terms.h"
#include "compiler/kernel/transforms.h"

namespace ferry::cpu {
namespace {

using kernel::Axis;
using kernel::Block;
using kernel::Expr;
using kernel::Nest;
using kernel::Op;
using kernel::Type;

// How far a step along `axis` moves in the array.
int64_t RowBytesOf(Expr axis, const Nest& nest) {
  return kernel::Terms(nest.stores[0].index).CoefficientOf(axis) * BytesOf(nest.stores[0].value->type);
}

struct Shares {
  int64_t count;
  bool are_places;  // ranges of the array, where ranges of `axis` would be too few
};

Shares SharesOf(Expr axis, const Nest& nest, int64_t threads) {
  const int64_t extent = axis->max + 1, bytes = extent * RowBytesOf(axis, nest);
  int64_t columns = std::clamp<int64_t>(bytes / kMinShareBytes, 1, std::min(threads, extent));
  while (extent % columns != 0) --columns;
  const int64_t places = std::min({threads, extent / kColumnsPerShareOfPlaces, PointsOf(nest.axes) / extent});
  // With an index for each column, the elements of one update would lie in several shares.
  const bool moves_rows = StrideOf(nest.stores[0].index, axis) && nest.axes.back().variable == axis &&
                          bytes >= kMinScatteredRowBytes && nest.limits.empty();
  return moves_rows && places >= kMinGainOfPlaces * columns ? Shares{places, true} : Shares{columns, false};
}

// Whether the only row that `nest` updates starts in that share. One that starts before the array is in the first.
Expr StartsIn(const Nest& nest, Expr share, int64_t count, const kernel::Kernel& kernel) {
  const kernel::Store& store = nest.stores[0];
  const int64_t size = llvm::divideCeilSigned(kernel.buffers[store.buffer].bytes / BytesOf(store.value->type), count);
  const Expr zero = nest.builder->Index(0);
  kernel::Substitution start;
  start.Bind(nest.axes[0].variable, zero);
  const Expr place = Times(Apply(Op::kMinS, {Times(start(store.index), -1), zero}), -1) - Times(share, size);
  return ~IsBelow(place, 0) & IsBelow(place, size);
}

// What is left of `nest` for its update of one row.
Nest RowOf(Nest nest, Expr number) {
  const std::vector<Axis> rows(nest.axes.begin(), nest.axes.end() - 1);
  const auto extents = llvm::map_to_vector(rows, [](const Axis& axis) { return axis.extent(); });
  for (auto [axis, digit] : llvm::zip(rows, Delinearize(number, extents))) nest.Replace(axis.variable, {}, digit);
  return nest;
}

// A task first lists its own rows of a batch, with no branch, so that their cache misses then overlap.
Block SharePlaces(const Nest& nest, int64_t count, const Target& target, kernel::Kernel& kernel) {
  kernel::Builder& builder = kernel.builder;
  const int64_t rows = PointsOf(llvm::ArrayRef(nest.axes).drop_back());
  const int64_t batches = std::max<int64_t>(rows / kListedRows - 1, 0);  // before the last, which takes the rest too
  const int list = kernel.AddBuffer(kernel::Buffer::Kind::kPrivate, 2 * kListedRows * sizeof(int32_t));
  const Expr always = builder.Bool(true);
  const auto append_batch = [&](Expr share, Expr first, int64_t size, Block& block) {
    const Expr step = builder.IndexVariable(0, size - 1), listed = builder.IndexVariable(0, size);
    const Expr before = builder.IndexVariable(0, size - 1);
    const Expr is_own = StartsIn(RowOf(nest, first + step), share, count, kernel);
    const Expr one_if_own = builder.ToIndex(builder.Cast(Op::kConvertU, is_own, Type::kI64), 0, 1);
    block.emplace_back(
        kernel::Loop{step,
                     {kernel::Stores{{list, before, builder.Cast(Op::kConvertS, step, Type::kI32), always}}},
                     {{before, builder.Index(0), before + one_if_own, listed}}});
    kernel::If any{~IsBelow(listed, 1)};
    AppendLoop(
        any.body, size, builder,
        [&](Expr place, Block& body) {
          const Expr own = builder.IndexVariable(0, size - 1);
          body.emplace_back(
              kernel::Lets{{own, builder.ToIndex(builder.Load(list, Type::kI32, place, always), 0, size - 1)}});
          ScheduleSerial(RowOf(nest, first + own), target, kernel, body);
        },
        listed);
    block.emplace_back(std::move(any));
  };
  Block block;
  AppendLoop(block, count, builder, [&](Expr share, Block& task) {
    AppendLoop(task, batches, builder,
               [&](Expr batch, Block& body) { append_batch(share, Times(batch, kListedRows), kListedRows, body); });
    append_batch(share, builder.Index(batches * kListedRows), rows - batches * kListedRows, task);
  });
  return block;
}

}  // namespace

bool HoldsThePlaces(Expr axis, const Nest& nest) {
  int64_t covered = BytesOf(nest.stores[0].value->type);
  for (const Axis& other : nest.axes) covered *= other.ordered || other.variable == axis ? 1 : other.extent();
  return RowBytesOf(axis, nest) > covered;
}

std::optional<double> ScheduleSharedScatter(const Nest& nest, const Target& target, kernel::Kernel& kernel,
                                            bool threads, Sink sink) {
  const Expr axis = !nest.axes.empty() && nest.axes[0].ordered ? IndependentAxis(nest) : Expr();
  if (!axis) return std::nullopt;
  const int64_t extent = axis->max + 1;
  if (HoldsThePlaces(axis, nest) && RowBytesOf(axis, nest) >= kMinScatteredRowBytes && extent >= kMinScatteredRows) {
    // Each row takes all its updates while it is in cache.
    auto take_row = [&](Nest& part, Expr row) { part.Replace(axis, {}, row); };
    return ScheduleInTasks(nest, extent, take_row, target, kernel, threads, sink);
  }
  if (!threads) return std::nullopt;
  double cycles = ChoosePlan(nest, target).cycles;
  const auto count_for = [&](int pool) { return SharesOf(axis, nest, pool).count; };
  const llvm::SmallVector<Cut> cuts = CutsFor(target, count_for);
  if (cycles < kMinParallelCycles || count_for(cuts.back().threads) == 1) return std::nullopt;
  for (const Cut& cut : cuts) {
    const Shares shares = SharesOf(axis, nest, cut.threads);
    if (shares.are_places) {
      sink(SharePlaces(nest, shares.count, target, kernel), /*parallel=*/true, cut.pools);
      continue;
    }
    auto take_share = [&](Nest& part, Expr share) {
      part.Replace(part.Split(axis, extent / shares.count).first, {}, share);
    };
    cycles = ScheduleInTasks(nest, shares.count, take_share, target, kernel, threads, sink, cut.pools);
  }
  return cycles;
}

}  // namespace ferry::cpu
