#include "compiler/cpu/schedule/split_scatter.h"

#include "compiler/cpu/schedule/schedule.h"
#include "compiler/cpu/schedule/shared_scatter.h"
#include "compiler/cpu/target/tuning.h"

namespace ferry::cpu {
namespace {

using kernel::Expr;
using kernel::Nest;
using kernel::Op;

// What `op` leaves any value as it is with, if its order is free. Else null.
Expr IdentityOf(Op op, Expr like) {
  const auto sign = static_cast<int64_t>(uint64_t{1} << (BitsOf(like->type) - 1));
  switch (op) {
    case Op::kAdd:
      return ConstantLike(like, -0.0);
    case Op::kMin:
    case Op::kMax:
      return ConstantLike(like, op == Op::kMin ? INFINITY : -INFINITY);
    case Op::kMinS:
    case Op::kMaxS:
      return like->builder->Int(like->type, op == Op::kMinS ? ~sign : sign);
    default:
      return {};
  }
}

Op CombinerOf(const kernel::Store& store) { return store.value->op == Op::kMulAdd ? Op::kAdd : store.value->op; }

// The load of the old element, if the store only combines that with something else, by such an op.
Expr OldValueIn(const kernel::Store& store) {
  const auto is_old = [&](Expr node) { return node->op == Op::kLoad && node->immediate == store.buffer; };
  const Expr value = store.value;
  if (!IdentityOf(CombinerOf(store), value)) return {};
  llvm::SmallVector<Expr> others(value->operands);
  const auto* old = std::find_if(others.begin() + (value->op == Op::kMulAdd ? 2 : 0), others.end(), is_old);
  if (old == others.end() || (*old)->operands[0] != store.index) return {};
  const Expr found = *old;
  others.erase(old);
  others.append({store.index, store.guard});
  return llvm::none_of(Collect(others), is_old) ? found : Expr();
}

}  // namespace

bool ScheduleSplitScatter(const Nest& nest, const Target& target, kernel::Kernel& kernel) {
  if (nest.axes.empty() || !nest.axes[0].ordered || nest.stores.size() != 1 || !nest.accumulators.empty()) return false;
  const kernel::Store& store = nest.stores[0];
  const Expr old = OldValueIn(store);
  if (!old) return false;
  const int64_t size = kernel.buffers[store.buffer].bytes / BytesOf(old->type), updates = PointsOf(nest.axes),
                rows = nest.axes[0].extent();
  const int64_t chunks = llvm::bit_floor<uint64_t>(
      std::min({updates / kMinChunkUpdates, updates / (kMinUpdatesOfElement * size), kMaxSmallChunks}));
  if (chunks < 2 || updates / rows > (CombinerOf(store) == Op::kAdd ? kMaxSplitRow : kMaxSplitRowOfExtremes))
    return false;
  // Each step of such an axis has a part of the array to itself, as under vmap. One at a time, those stay in cache.
  const kernel::Axis& last = nest.axes.back();
  const bool is_apart = !last.ordered && HoldsThePlaces(last.variable, nest);
  const bool are_single = updates == rows * (is_apart ? last.extent() : 1);

  kernel::Builder& builder = kernel.builder;
  const Expr always = builder.Bool(true), axis = nest.axes[0].variable;
  const int64_t length = rows / chunks / kScatterStrands, done = chunks * kScatterStrands * length;
  const int64_t stride = llvm::alignTo(size + 1, kMinShareBytes / BytesOf(old->type));
  const int sums = kernel.AddBuffer(kernel::Buffer::Kind::kWorkspace, chunks * stride * BytesOf(old->type));
  kernel::Block block;
  AppendLoop(block, chunks, builder, [&](Expr chunk, kernel::Block& body) {
    Nest fill{.builder = &builder}, part = nest;
    fill.stores = {{sums, Times(chunk, stride) + fill.AddAxis(size), IdentityOf(CombinerOf(store), old), always}};
    kernel::Store& own = part.stores[0];
    own.buffer = sums;
    // A single element that is dropped goes to a spare place, and so needs no test of its own.
    if (are_single) own.guard = always;
    own.index =
        Times(chunk, stride) + (are_single ? Select(store.guard, store.index, builder.Index(size)) : store.index);
    kernel::Substitution redirect;
    redirect.Bind(old, builder.Load(sums, old->type, own.index, own.guard));
    own.value = redirect(own.value);
    // Distant updates take turns, so that with sorted indices none waits for the one before it.
    const Expr step = builder.IndexVariable(0, length - 1), strand = builder.IndexVariable(0, kScatterStrands - 1);
    part.Replace(axis, {step, strand}, Times(Times(chunk, kScatterStrands) + strand, length) + step);
    if (is_apart) std::ranges::rotate(part.axes, part.axes.end() - 1);
    kernel.cycles += chunks * ScheduleSerial(std::move(fill), target, kernel, body);
    kernel.cycles += chunks * ScheduleSerial(std::move(part), target, kernel, body);
  });
  kernel.AddPhases(std::move(block), /*parallel=*/true, kMaxPhaseCode);

  Nest fold{.builder = &builder};
  const Expr element = fold.AddAxis(size);
  Expr total = builder.Load(store.buffer, old->type, element, always);
  for (int64_t chunk = 0; chunk < chunks; ++chunk)
    total = Apply(CombinerOf(store), {total, builder.Load(sums, old->type, Plus(element, chunk * stride), always)});
  fold.stores = {{store.buffer, element, total, always}};
  Schedule(std::move(fold), target, kernel);
  if (done == rows) return true;
  Nest rest = nest;
  rest.Restrict(axis, done, rows - done);
  Schedule(std::move(rest), target, kernel);
  return true;
}

}  // namespace ferry::cpu
