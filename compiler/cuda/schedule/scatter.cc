// Scatters whose updates may collide. A few updates are applied in order. Many go at once, by atomic operations.

#include "compiler/cuda/schedule/schedule.h"
#include "compiler/cuda/target/tuning.h"
#include "compiler/kernel/terms.h"

namespace ferry::cuda {
namespace {

using kernel::Axis;
using kernel::Expr;
using kernel::Nest;
using kernel::Op;
using kernel::Store;
using kernel::Type;

// Takes out the axes along which updates never collide: those of a dimension that no start moves along.
std::vector<Axis> TakeFreeAxes(Nest& nest) {
  const kernel::Terms index(nest.stores[0].index);
  std::vector<Axis> free;
  std::erase_if(nest.axes, [&](const Axis& axis) {
    const int64_t stride = index.CoefficientOf(axis.variable);
    const bool is_free = !axis.ordered && llvm::count(llvm::make_second_range(index.terms), stride) == 1;
    if (is_free) free.push_back(axis);
    return is_free;
  });
  return free;
}

// The loads under `value` of what the scatter writes.
std::vector<Expr> OldValuesIn(Expr value, const Nest& nest) {
  std::vector<Expr> loads = LoadsUnder(value);
  std::erase_if(loads, [&](Expr load) {
    return llvm::none_of(nest.stores, [&](const Store& store) { return store.buffer == load->immediate; });
  });
  return loads;
}

void CompareAndSwapUntilDone(Writer& writer, const Store& store, Expr old) {
  kernel::Builder& builder = writer.builder();
  const Type bits = kernel::IntegerOfBits(BitsOf(old->type));
  const Registers seen(writer, {writer.AtomicLoad(store.buffer, bits, store.index)});
  writer.While(
      [&] {
        const Expr expected = writer.Let(seen.values()[0]);
        kernel::Substitution with_seen;
        with_seen.Bind(old, builder.Cast(Op::kBitcast, expected, old->type));
        const Expr desired = builder.Cast(Op::kBitcast, with_seen(store.value), bits);
        writer.If(Apply(Op::kNe, {desired, expected}),
                  [&] { seen.Set({writer.CompareAndSwap(store.buffer, store.index, expected, desired)}); });
        return Apply(Op::kNe, {seen.values()[0], expected});
      },
      [] {});
}

void UpdateAtomically(Writer& writer, const Store& store, const Nest& nest) {
  const Expr value = store.value;
  const std::vector<Expr> olds = OldValuesIn(value, nest);
  if (olds.empty()) return writer.AtomicStore(store.buffer, store.index, value);  // the combiner folded away here
  const Expr old = olds[0];
  Expr update;
  if (Writer::HasAtomic(value->op, value->type) && llvm::is_contained(value->operands, old)) {
    update = value->operands[value->operands[0] == old ? 1 : 0];
  }
  if (!update || !OldValuesIn(update, nest).empty()) return CompareAndSwapUntilDone(writer, store, old);
  // The atomic sum of f32 flushes subnormals. Beside an update of this size none matters, and none results.
  constexpr double kLeastSafeUpdate = 0x1p-100;
  const Expr is_tiny =
      value->type == Type::kF32
          ? writer.Let(Apply(Op::kLt, {Apply(Op::kAbs, update), ConstantLike(update, kLeastSafeUpdate)}))
          : writer.builder().Bool(false);
  writer.If(~is_tiny, [&] { writer.AtomicUpdate(value->op, store.buffer, store.index, update); });
  writer.If(is_tiny, [&] { CompareAndSwapUntilDone(writer, store, old); });
}

// `visit` gets the stores of each update that fits, and its position in the order of the updates.
void LaunchOverUpdates(const Nest& nest, kernel::Kernel& kernel,
                       llvm::function_ref<void(Writer&, const kernel::Stores&, Expr)> visit) {
  Writer::AddLaunch(kernel, kBlockThreads, [&](Writer& writer) {
    Team(writer, Scope::kGrid).ForEach(PointsOf(nest.axes), [&](Expr position) {
      kernel::Stores stores;
      AppendStores(nest, Point().With(nest.axes, position), {}, stores);
      writer.If(stores[0].guard, [&] { visit(writer, stores, position); });
    });
  });
}

// The last update of each element wins, as on a CPU: the updates first agree on which that is.
void ScheduleOverwrite(const Nest& nest, kernel::Kernel& kernel) {
  kernel::Builder& builder = kernel.builder;
  const Type type = llvm::isInt<32>(PointsOf(nest.axes)) ? Type::kI32 : Type::kI64;
  const int winners =
      kernel.AddBuffer(kernel::Buffer::Kind::kWorkspace, (nest.stores[0].index->max + 1) * BytesOf(type));
  const auto number = [&](Expr position) { return builder.Cast(Op::kConvertS, position, type); };
  LaunchOverUpdates(nest, kernel, [&](Writer& writer, const kernel::Stores& stores, Expr /*position*/) {
    writer.AtomicStore(winners, stores[0].index, builder.Int(type, 0));
  });
  LaunchOverUpdates(nest, kernel, [&](Writer& writer, const kernel::Stores& stores, Expr position) {
    writer.AtomicUpdate(Op::kMaxS, winners, stores[0].index, number(position));
  });
  LaunchOverUpdates(nest, kernel, [&](Writer& writer, const kernel::Stores& stores, Expr position) {
    writer.If(Apply(Op::kEq, {writer.Load(winners, type, stores[0].index), number(position)}),
              [&] { writer.Store(stores); });
  });
}

}  // namespace

bool ScheduleAtomicScatter(const Nest& nest, kernel::Kernel& kernel) {
  Nest serial = nest;
  TakeFreeAxes(serial);
  if (PointsOf(serial.axes) <= kMaxSerialScatter) return false;
  if (llvm::all_of(nest.stores, [&](const Store& store) { return OldValuesIn(store.value, nest).empty(); })) {
    ScheduleOverwrite(nest, kernel);
    return true;
  }
  // No atomic operation spans two arrays.
  const auto stands_alone = [&](const Store& store) {
    const std::vector<Expr> olds = OldValuesIn(store.value, nest);
    return olds.size() == 1 && olds[0]->immediate == store.buffer;
  };
  if (!llvm::all_of(nest.stores, stands_alone)) return false;
  LaunchOverUpdates(nest, kernel, [&](Writer& writer, const kernel::Stores& stores, Expr /*position*/) {
    for (const Store& store : stores) UpdateAtomically(writer, store, nest);
  });
  return true;
}

void WriteOrderedScatter(Nest nest, const Team& team) {
  const std::vector<Axis> free = TakeFreeAxes(nest);
  team.ForEach(PointsOf(free), [&](Expr number) {
    Walk(team.writer(), nest.axes, std::ssize(Collect(nest.Roots())), Point().With(free, number),
         [&](const Point& point) {
           kernel::Stores stores;
           AppendStores(nest, point, {}, stores);
           team.writer().Store(stores);
         });
  });
}

}  // namespace ferry::cuda
