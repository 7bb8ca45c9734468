// Scans. A line is one thread's if the lines lie side by side in memory, and otherwise one warp's. Lines that are too
// few to fill the device are cut into chunks, which start from a scan of the chunks' totals.

#include "compiler/cuda/schedule/schedule.h"
#include "compiler/cuda/target/tuning.h"

namespace ferry::cuda {
namespace {

using kernel::Accumulator;
using kernel::Axis;
using kernel::Expr;
using kernel::Nest;
using kernel::Type;

// Normalizing may have split the line where a reshape does.
void JoinSteps(Nest& nest) {
  if (nest.reduced.size() < 2) return;
  const std::vector<Axis> parts = std::exchange(nest.reduced, {});
  kernel::Substitution joined = Point().With(parts, nest.AddReducedAxis(PointsOf(parts), /*ordered=*/true)).Bind();
  nest.Apply(joined);
}

bool TakesWarps(const Nest& nest, TeamSize team) {
  if (team.threads == 1 || PointsOf(nest.reduced) <= kMaxSerialScan) return false;
  std::vector<Axis> candidates = nest.axes;
  candidates.push_back(nest.reduced[0]);
  return PointsOf(nest.axes) < kWarpThreads || CoalescedAxis(nest, candidates) == nest.reduced[0].variable;
}

void WriteByThreads(const Nest& nest, const Team& team) {
  Writer& writer = team.writer();
  team.ForEach(PointsOf(nest.axes), [&](Expr number) {
    const Point line = Point().With(nest.axes, number);
    const Registers running(writer, InitsOf(nest, line));
    Walk(writer, nest.reduced, std::ssize(Collect(nest.Roots())), line, [&](const Point& point) {
      running.Set(Combine(nest, running.values(), InputsOf(nest, point)));
      kernel::Stores stores;
      AppendStores(nest, point, running.values(), stores);
      writer.Store(stores);
    });
  });
}

Values Choose(Expr condition, const Values& a, const Values& b) {
  Values chosen;
  for (auto [x, y] : llvm::zip(a, b)) chosen.push_back(Select(condition, x, y));
  return chosen;
}

// Scans the vector of each lane, where `carry` stands for all that came before the first. Returns the new carry.
Values ScanAcrossWarp(const Nest& nest, Expr lane, const Values& carry, std::vector<Values>& vector, Writer& writer) {
  const auto shuffle = [&](const Values& values, Writer::Lane from, int distance) -> Values {
    return llvm::map_to_vector(values, [&](Expr value) { return writer.Shuffle(value, from, distance); });
  };
  for (size_t i = 1; i < vector.size(); ++i) vector[i] = Combine(nest, vector[i - 1], vector[i]);
  Values total = vector.back();
  for (int distance = 1; distance < kWarpThreads; distance *= 2) {
    total =
        Choose(IsBelow(lane, distance), total, Combine(nest, shuffle(total, Writer::Lane::kBelow, distance), total));
  }
  total = Combine(nest, carry, total);
  const Values before = Choose(IsBelow(lane, 1), carry, shuffle(total, Writer::Lane::kBelow, 1));
  for (Values& values : vector) values = Combine(nest, before, values);
  return shuffle(total, Writer::Lane::kAt, kWarpThreads - 1);
}

void WriteByWarps(Nest nest, const Team& team) {
  Writer& writer = team.writer();
  kernel::Builder& builder = writer.builder();
  const int64_t length = nest.reduced[0].extent(), lines = PointsOf(nest.axes), warps = team.threads / kWarpThreads;
  const int64_t width = std::gcd(VectorWidth(nest, length, {Scope::kBlock, kWarpThreads}), length);
  const Axis lanes = PeelLanes(nest, nest.reduced[0].variable, width);
  const Expr lane = builder.FloorMod(team.thread(), kWarpThreads), warp = builder.FloorDiv(team.thread(), kWarpThreads);

  const auto scan_line = [&](Expr number) {
    const Point line = Point().With(nest.axes, number);
    const Registers carry(writer, InitsOf(nest, line));
    writer.For(llvm::divideCeilSigned(length / width, kWarpThreads), [&](Expr round) {
      // A lane past the end reads the last vector again, and passes it only to lanes that are further out.
      const Expr position = Times(round, kWarpThreads) + lane;
      const Point first =
          line.With(nest.reduced, Apply(kernel::Op::kMinS, {position, builder.Index(length / width - 1)}));
      Values inputs;
      for (int64_t i = 0; i < width; ++i) inputs.append(InputsOf(nest, first.With(lanes, i)));
      inputs = writer.Let(inputs);
      std::vector<Values> vector;
      for (llvm::ArrayRef<Expr> rest = inputs; !rest.empty(); rest = rest.drop_front(nest.accumulators.size())) {
        vector.emplace_back(rest.take_front(nest.accumulators.size()));
      }
      carry.Set(ScanAcrossWarp(nest, lane, writer.Let(carry.values()), vector, writer));
      writer.If(IsBelow(position, length / width), [&] {
        kernel::Stores stores;
        for (int64_t i = 0; i < width; ++i) AppendStores(nest, first.With(lanes, i), vector[i], stores);
        writer.Store(stores);
      });
    });
  };
  team.ForEachTile(llvm::divideCeilSigned(lines, warps),
                   [&](Expr tile) { writer.IfBelow(Times(tile, warps) + warp, lines, scan_line); });
}

// The init need not be an identity, so a chunk's total leaves it out: one more accumulator says if anything came yet.
void StartFromNothing(Nest& nest) {
  kernel::Builder& builder = *nest.builder;
  const Expr begun = builder.Variable(Type::kBool), incoming = builder.Variable(Type::kBool);
  for (Accumulator& each : nest.accumulators) each.combined = Select(begun, each.combined, each.incoming);
  nest.accumulators.push_back({.value = begun,
                               .incoming = incoming,
                               .combined = builder.Bool(true),
                               .init = builder.Bool(false),
                               .input = builder.Bool(true)});
}

}  // namespace

std::vector<Nest> SplitLongScan(Nest nest, kernel::Kernel& kernel) {
  JoinSteps(nest);
  kernel::Builder& builder = kernel.builder;
  const int64_t length = PointsOf(nest.reduced), lines = PointsOf(nest.axes);
  const int64_t slowdown = TakesWarps(nest, GridSize()) ? 1 : kWarpThreads;  // of a thread beside a warp
  const int64_t wanted = kDeviceThreads / kWarpThreads * slowdown / lines;
  if (length * slowdown < kMinSplitScan || wanted < kMinChunks) return {std::move(nest)};
  const int64_t chunk_length = std::max<int64_t>(llvm::PowerOf2Ceil(length / wanted), kMinScanChunk / slowdown);
  const int64_t chunks = length / chunk_length;

  Expr line = builder.Index(0);
  for (const Axis& axis : nest.axes) line = Times(line, axis.extent()) + axis.variable;
  const auto place = [&](Expr chunk) { return Times(chunk, lines) + line; };
  // `count` chunks of `steps` each, from number `first` on. Returns the chunk's number and the step in it.
  const auto cut = [&](Nest& part, int64_t first, int64_t count, int64_t steps) {
    const Expr chunk = builder.IndexVariable(0, count - 1), step = builder.IndexVariable(0, steps - 1);
    if (count > 1) part.axes.insert(part.axes.begin(), {chunk});
    part.Replace(part.reduced[0].variable, step, Times(Plus(chunk, first), chunk_length) + step);
    return std::pair(Plus(chunk, first), step);
  };

  Nest totals = nest, prefixes = nest;
  const auto [chunk, step] = cut(totals, 0, chunks, chunk_length);
  prefixes.reduced.clear();
  const Expr earlier = prefixes.AddReducedAxis(chunks, /*ordered=*/true);
  totals.stores.clear();
  prefixes.stores.clear();
  for (Accumulator& each : prefixes.accumulators) {
    const int64_t bytes = chunks * lines * BytesOf(each.value->type);
    totals.stores.push_back(
        StoreOf(kernel.AddBuffer(kernel::Buffer::Kind::kWorkspace, bytes), place(chunk), each.value));
    totals.stores.back().guard = ~IsBelow(step, chunk_length - 1);
    each.input = LoadOf(totals.stores.back().buffer, place(earlier), each.value->type);
    prefixes.stores.push_back(
        StoreOf(kernel.AddBuffer(kernel::Buffer::Kind::kWorkspace, bytes), place(earlier), each.value));
  }
  StartFromNothing(totals);

  std::vector<Nest> nests = {std::move(totals), prefixes};
  const auto add_chunks = [&](int64_t first, int64_t count, int64_t steps) {
    Nest& part = nests.emplace_back(nest);
    const Expr number = cut(part, first, count, steps).first, is_first = IsBelow(number, 1);
    const Expr previous = builder.FloorMod(Plus(number, -1), chunks);
    for (auto [each, prefix] : llvm::zip(part.accumulators, prefixes.stores)) {
      each.init = Select(is_first, each.init, LoadOf(prefix.buffer, place(previous), each.value->type));
    }
  };
  add_chunks(0, chunks, chunk_length);
  if (length % chunk_length > 0) add_chunks(chunks, 1, length % chunk_length);
  return nests;
}

void WriteScan(Nest nest, const Team& team) {
  JoinSteps(nest);
  if (TakesWarps(nest, team)) return WriteByWarps(std::move(nest), team);
  WriteByThreads(nest, team);
}

}  // namespace ferry::cuda
