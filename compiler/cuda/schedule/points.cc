// Nests without a reduction. Neighbouring threads store neighbouring vectors, and what they would read against the
// grain passes through a tile in shared memory.

#include "compiler/cuda/schedule/schedule.h"
#include "compiler/cuda/target/tuning.h"

namespace ferry::cuda {
namespace {

using kernel::Axis;
using kernel::Expr;
using kernel::Nest;

struct Transposition {
  Axis across;  // along which `loads` are contiguous, while the stores are so along the last axis
  std::vector<Expr> loads;
};

Transposition FindTransposition(const Nest& nest) {
  Transposition best;
  if (nest.axes.size() < 2 || nest.axes.back().extent() < kMinTransposedExtent) return best;
  const std::vector<Expr> loads = LoadsUnder(nest.StoreRoots());
  for (const Axis& axis : llvm::drop_end(nest.axes)) {
    if (axis.extent() < kMinTransposedExtent) continue;
    Transposition found{axis, {}};
    for (Expr load : loads) {
      const auto stride = [&](const Axis& along) {
        return std::abs(StrideOf(load->operands[0], along.variable).value_or(0));
      };
      if (stride(axis) == 1 && stride(nest.axes.back()) >= kMinTransposedExtent &&
          std::ssize(found.loads) < kMaxTransposedLoads) {
        found.loads.push_back(load);
      }
    }
    if (found.loads.size() > best.loads.size()) best = std::move(found);
  }
  return best;
}

void WriteTransposition(const Nest& nest, const Transposition& transposition, const Team& team) {
  constexpr int64_t kSide = kWarpThreads, kPitch = kSide + 1;  // a column then lies in all the banks
  Writer& writer = team.writer();
  kernel::Builder& builder = writer.builder();
  const Axis along = nest.axes.back(), across = transposition.across;
  const auto tiles_of = [](const Axis& axis) { return llvm::divideCeilSigned(axis.extent(), kSide); };
  const auto others = llvm::filter_to_vector(llvm::drop_end(nest.axes),
                                             [&](const Axis& axis) { return axis.variable != across.variable; });
  const auto staged = llvm::map_to_vector(
      transposition.loads, [&](Expr load) { return writer.NewShared(kSide * kPitch * BytesOf(load->type)); });

  team.ForEachTile(PointsOf(others) * tiles_of(across) * tiles_of(along), [&](Expr tile) {
    const auto digits = Delinearize(tile, {PointsOf(others), tiles_of(across), tiles_of(along)});
    const int64_t warps = team.threads / kSide;
    const Expr lane = builder.FloorMod(team.thread(), kSide), warp = builder.FloorDiv(team.thread(), kSide);
    // Visits the tile with lanes along one axis or the other. `visit` also gets the place in shared memory.
    const auto sweep = [&](bool lanes_across, llvm::function_ref<void(const Point&, Expr)> visit) {
      writer.Unroll(kSide / warps, [&](Expr round) {
        const Expr line = Times(round, warps) + warp;
        const Expr row = lanes_across ? lane : line, column = lanes_across ? line : lane;
        writer.IfBelow(Times(digits[1], kSide) + row, across.extent(), [&](Expr i) {
          writer.IfBelow(Times(digits[2], kSide) + column, along.extent(), [&](Expr j) {
            visit(Point().With(others, digits[0]).With(across, i).With(along, j), Times(row, kPitch) + column);
          });
        });
      });
    };
    sweep(/*lanes_across=*/true, [&](const Point& point, Expr place) {
      kernel::Substitution at = point.Bind();
      for (auto [load, buffer] : llvm::zip(transposition.loads, staged)) writer.Store(buffer, place, at(load));
    });
    writer.Barrier();
    sweep(/*lanes_across=*/false, [&](const Point& point, Expr place) {
      kernel::Substitution at = point.Bind();
      for (auto [load, buffer] : llvm::zip(transposition.loads, staged))
        at.Bind(load, writer.Load(buffer, load->type, place));
      kernel::Stores stores;
      AppendStores(nest.stores, at, stores);
      writer.Store(stores);
    });
    writer.Barrier();
  });
}

void WriteVectors(Nest nest, int64_t width, const Team& team) {
  const Axis lanes = PeelLanes(nest, width > 1 ? nest.axes.back().variable : Expr(), width);
  team.ForEach(PointsOf(nest.axes), [&](Expr vector) {
    const Point first = Point().With(nest.axes, vector);
    kernel::Stores stores;
    for (int64_t lane = 0; lane < width; ++lane) AppendStores(nest, first.With(lanes, lane), {}, stores);
    team.writer().Store(stores);
  });
}

}  // namespace

void WritePoints(Nest nest, const Team& team) {
  if (nest.axes.empty()) return WriteVectors(std::move(nest), 1, team);
  if (team.scope == Scope::kGrid) {
    if (const Transposition transposition = FindTransposition(nest); !transposition.loads.empty()) {
      return team.writer().WithScratch([&] { WriteTransposition(nest, transposition, team); });
    }
  }
  const Axis last = nest.axes.back();
  const int64_t width = VectorWidth(nest, PointsOf(nest.axes), team), rest = last.extent() % width;
  if (rest == 0 || nest.axes.size() > 1) return WriteVectors(std::move(nest), std::gcd(width, last.extent()), team);
  Nest tail = nest;
  tail.Restrict(last.variable, last.extent() - rest, rest);
  nest.Restrict(last.variable, 0, last.extent() - rest);
  WriteVectors(std::move(nest), width, team);
  WriteVectors(std::move(tail), 1, team);
}

}  // namespace ferry::cuda
