#include "compiler/cuda/schedule/team.h"

#include "compiler/cuda/target/tuning.h"

namespace ferry::cuda {

using kernel::Axis;
using kernel::Expr;
using kernel::Nest;
using kernel::Op;
using kernel::Type;

int64_t TeamSize::capacity() const { return scope == Scope::kGrid ? kDeviceThreads : threads; }

TeamSize GridSize() { return {Scope::kGrid, kBlockThreads}; }

Team::Team(Writer& writer, Scope scope)
    : TeamSize{scope, scope == Scope::kThread ? 1 : writer.threads()}, writer_(writer) {}

void Team::ForEachTile(int64_t count, Writer::IndexedBody body) const {
  if (scope == Scope::kGrid) return writer_.ForEachBlock(count, body);
  threads == 1 && count <= kMaxRepeatedSteps ? writer_.Unroll(count, body) : writer_.For(count, body);
}

void Team::ForEach(int64_t count, Writer::IndexedBody body) const {
  ForEachTile(llvm::divideCeilSigned(count, threads),
              [&](Expr tile) { writer_.IfBelow(Times(tile, threads) + thread(), count, body); });
}

Point Point::With(llvm::ArrayRef<Axis> axes, Expr offset) const {
  Point point = *this;
  const auto extents = llvm::map_to_vector(axes, [](const Axis& axis) { return axis.extent(); });
  for (auto [axis, value] : llvm::zip(axes, Delinearize(offset, extents)))
    point.values_.emplace_back(axis.variable, value);
  return point;
}

Point Point::With(llvm::ArrayRef<Axis> axes, int64_t offset) const {
  return axes.empty() ? *this : With(axes, axes[0].variable->builder->Index(offset));
}

kernel::Substitution Point::Bind() const {
  kernel::Substitution substitution;
  for (auto [variable, value] : values_) substitution.Bind(variable, value);
  return substitution;
}

void Walk(Writer& writer, llvm::ArrayRef<Axis> axes, int64_t code, const Point& outer,
          llvm::function_ref<void(const Point&)> body) {
  if (axes.empty()) return body(outer);
  const auto step = [&](Expr position) { Walk(writer, axes.drop_front(), code, outer.With(axes[0], position), body); };
  const int64_t extent = axes[0].extent();
  PointsOf(axes) <= kMaxUnrolledCode / code ? writer.Unroll(extent, step) : writer.For(extent, step);
}

void AppendStores(const kernel::Stores& stores, kernel::Substitution& substitution, kernel::Stores& all) {
  for (const kernel::Store& store : stores) {
    all.push_back({store.buffer, substitution(store.index), substitution(store.value), substitution(store.guard)});
  }
}

std::vector<Expr> LoadsUnder(llvm::ArrayRef<Expr> roots) {
  std::vector<Expr> loads = Collect(roots);
  std::erase_if(loads, [](Expr node) { return node->op != Op::kLoad; });
  return loads;
}

int64_t VectorWidth(const Nest& nest, int64_t elements, TeamSize team) {
  const std::vector<Expr> nodes = Collect(nest.Roots());
  int bytes = 1;
  for (const kernel::Store& store : nest.stores) bytes = std::max(bytes, BytesOf(store.value->type));
  for (Expr node : nodes) {
    if (node->op == Op::kLoad) bytes = std::max(bytes, BytesOf(node->type));
  }
  const int64_t busy = std::min(team.capacity(), kMinVectorThreads);
  const int64_t width =
      std::min({kMaxVectorWidth, kVectorBytes / bytes, kMaxVectorCode / std::ssize(nodes), elements / busy});
  return team.threads == 1 ? 1 : static_cast<int64_t>(llvm::bit_floor<uint64_t>(std::max<int64_t>(width, 1)));
}

Axis PeelLanes(Nest& nest, Expr variable, int64_t width) {
  if (width == 1) return {nest.builder->Index(0)};
  const Expr lane = nest.Split(variable, width).second;
  for (std::vector<Axis>* axes : {&nest.axes, &nest.reduced}) {
    std::erase_if(*axes, [&](const Axis& axis) { return axis.variable == lane; });
  }
  return {lane};
}

// Along a short axis, a warp's lanes spill over into others.
Expr CoalescedAxis(const Nest& nest, llvm::ArrayRef<Axis> candidates) {
  const std::vector<Expr> loads = LoadsUnder(nest.StepRoots());
  Expr best;
  double least = 0;
  for (const Axis& axis : candidates) {
    double cost = 0;
    for (Expr load : loads) {
      const std::optional<int64_t> stride = StrideOf(load->operands[0], axis.variable);
      cost += stride ? std::clamp<double>(std::abs(*stride), kSameElement, kOwnSectors) : kUnknownStride;
    }
    cost *= std::max(1.0, kOwnSectors / axis.extent());
    if (!best || cost <= least) std::tie(best, least) = std::pair(axis.variable, cost);
  }
  return best;
}

Values InitsOf(const Nest& nest, const Point& point) {
  kernel::Substitution at = point.Bind();
  return llvm::map_to_vector(nest.accumulators, [&](const kernel::Accumulator& each) { return at(each.init); });
}

Values InputsOf(const Nest& nest, const Point& point) {
  kernel::Substitution at = point.Bind();
  return llvm::map_to_vector(nest.accumulators, [&](const kernel::Accumulator& each) {
    return each.factor ? at(each.input) * at(each.factor) : at(each.input);
  });
}

Values Combine(const Nest& nest, const Values& earlier, const Values& later) {
  kernel::Substitution arguments;
  for (auto [each, value, incoming] : llvm::zip(nest.accumulators, earlier, later)) {
    arguments.Bind(each.value, value);
    arguments.Bind(each.incoming, incoming);
  }
  Values combined;
  for (auto [each, value, incoming] : llvm::zip(nest.accumulators, earlier, later)) {
    const bool is_product = each.factor && incoming->op == Op::kMul && IsFloat(incoming->type);
    combined.push_back(is_product ? Apply(Op::kMulAdd, {incoming->operands[0], incoming->operands[1], value})
                                  : arguments(each.combined));
  }
  return combined;
}

void AppendStores(const Nest& nest, const Point& point, const Values& values, kernel::Stores& all) {
  kernel::Substitution at = point.Bind();
  for (auto [each, value] : llvm::zip(nest.accumulators, values)) at.Bind(each.value, value);
  AppendStores(nest.stores, at, all);
}

Type StoredType(Type type) { return type == Type::kBool ? Type::kI8 : type; }

kernel::Store StoreOf(int buffer, Expr index, Expr value) {
  kernel::Builder& builder = *index->builder;
  return {buffer, index, builder.Cast(Op::kConvertU, value, StoredType(value->type)), builder.Bool(true)};
}

Expr LoadOf(int buffer, Expr index, Type type) {
  const Expr stored = index->builder->Load(buffer, StoredType(type), index, index->builder->Bool(true));
  return type == Type::kBool ? Apply(Op::kNe, {stored, ConstantLike(stored, 0)}) : stored;
}

Registers::Registers(Writer& writer, const Values& inits) : writer_(&writer) {
  for (Expr init : inits) {
    values_.push_back(writer.Load(writer.NewRegisters(init->type, 1), init->type, writer.builder().Index(0)));
  }
  Set(inits);
}

void Registers::AppendStores(const Values& next, kernel::Stores& all) const {
  for (auto [load, value] : llvm::zip(values_, next)) {
    all.push_back({static_cast<int>(load->immediate), load->operands[0], value, load->operands[1]});
  }
}

void Registers::Set(const Values& next) const {
  kernel::Stores stores;
  AppendStores(next, stores);
  writer_->Store(stores);
}

}  // namespace ferry::cuda
