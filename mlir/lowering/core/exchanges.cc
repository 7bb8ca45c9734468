#include "mlir/lowering/core/exchanges.h"

#include "mlir/lowering/core/entry.h"
#include "mlir/lowering/core/term.h"

namespace ferry::lowering {
namespace {

using hlo::CollectiveKind;

// Up to here, each device reduces the whole of its group's arrays, which takes one exchange instead of two.
constexpr int64_t kMaxStackedBytes = 64 << 10;
constexpr int64_t kMaxUnrolledMembers = 32;

int64_t SizeOfGroups(const DeviceGroups& groups) { return groups.empty() ? 1 : std::ssize(groups[0]); }

}  // namespace

Devices Devices::Of(Operation* op) {
  auto module = op->getParentOfType<mlir::ModuleOp>();
  const auto count = [&](llvm::StringRef name) {
    auto attribute = module->getAttrOfType<mlir::IntegerAttr>(name);
    return attribute ? attribute.getInt() : 1;
  };
  auto platform = module->getAttrOfType<mlir::StringAttr>(kPlatformAttribute);
  return {count(kReplicasAttribute), count(kPartitionsAttribute), !platform || platform == "cpu"};
}

Values Exchanges::Emit(CollectiveKind kind, ValueRange inputs, mlir::TypeRange results, const DeviceGroups& groups,
                       int64_t channel) {
  std::vector<int64_t> devices;
  for (const std::vector<int64_t>& group : groups) llvm::append_range(devices, group);
  return b_.Create<hlo::CollectiveOp>(results, kind, inputs, devices, SizeOfGroups(groups), channel, reason_)
      .getResults();
}

Value Exchanges::DeviceId() {
  if (devices_.count() == 1) return b_.Index(0);
  return Exchanges(b_, devices_)
      .Emit(CollectiveKind::device_id, {}, mlir::RankedTensorType::get({}, b_.Int(32)), {})[0];
}

Value Exchanges::Lookup(ArrayRef<int64_t> table) {
  if (llvm::all_equal(table)) return b_.Index(table[0]);
  const Value entries = b_.Constant(b_.op_builder().getI32TensorAttr(llvm::to_vector_of<int32_t>(table)));
  return b_.Gather(entries, {}, {{Term(b_, DeviceId()) % std::ssize(table)}, {0}, {}});
}

Value Exchanges::Stack(Value input, const DeviceGroups& groups) {
  Dims shape = {SizeOfGroups(groups)};
  llvm::append_range(shape, ShapeOf(input));
  if (shape[0] == 1) return b_.Reshape(input, shape);
  return Emit(CollectiveKind::all_gather, input, TypeOf(input).clone(shape), groups)[0];
}

Value Exchanges::Deal(Value input, int64_t dim, const DeviceGroups& groups) {
  const int64_t members = SizeOfGroups(groups);
  Dims shape(ShapeOf(input));
  shape[dim] /= members;
  shape.insert(shape.begin() + dim, members);
  const Value pieces = b_.MoveDim(b_.Reshape(input, shape), dim, 0);
  return members == 1 ? pieces : Emit(CollectiveKind::all_to_all, pieces, pieces.getType(), groups)[0];
}

Value Exchanges::Unstack(Value stack, int64_t dim) {
  Dims shape(ShapeOf(stack).drop_front());
  shape[dim] *= ShapeOf(stack)[0];
  return b_.Reshape(b_.MoveDim(stack, 0, dim), shape);
}

Value Exchanges::Fold(Value stack, Reducer reducer) {
  const int64_t members = ShapeOf(stack)[0];
  Value total = b_.Pick(stack, 0, 0);
  if (members <= kMaxUnrolledMembers) {
    for (int64_t member = 1; member < members; ++member) total = reducer.combine({total, b_.Pick(stack, 0, member)})[0];
    return total;
  }
  return b_.For(members - 1, total, [&](Value earlier, ValueRange so_far) {
    const Indexing next = {{Term(b_, earlier) + 1}, {0}, OtherDims(RankOf(stack), 0)};
    return reducer.combine({so_far[0], b_.Gather(stack, ShapeOf(total), next)});
  })[0];
}

Value Exchanges::AllGather(Value input, int64_t dim, const DeviceGroups& groups) {
  return Unstack(Stack(input, groups), dim);
}

Value Exchanges::AllToAll(Value input, int64_t split_dim, int64_t concat_dim, const DeviceGroups& groups) {
  return Unstack(Deal(input, split_dim, groups), concat_dim);
}

Value Exchanges::ReduceScatter(Value input, int64_t dim, const DeviceGroups& groups, Reducer reducer) {
  return Fold(Deal(input, dim, groups), reducer);
}

Value Exchanges::AllReduceEqualGroups(Value input, const DeviceGroups& groups, Reducer reducer) {
  const int64_t members = SizeOfGroups(groups), size = SizeOf(input);
  if (members == 1 || size == 0) return input;
  const Type element = ElementTypeOf(input);
  if (reducer.is_sum && devices_.can_sum && PartType(element).getIntOrFloatBitWidth() >= 32)
    return Emit(CollectiveKind::sum, input, input.getType(), groups)[0];
  if (hlo::BytesOf(input) <= kMaxStackedBytes / members) return Fold(Stack(input, groups), reducer);
  const Value padded =
      b_.Pad(b_.Reshape(input, size), b_.Zeros({}, element), llvm::divideCeilSigned(size, members) * members, 0, 0);
  const Value totals = AllGather(ReduceScatter(padded, 0, groups, reducer), 0, groups);
  return b_.Reshape(b_.Slice(totals, 0, 0, size), ShapeOf(input));
}

Value Exchanges::AllReduce(Value input, const DeviceGroups& groups, Reducer reducer) {
  std::map<int64_t, DeviceGroups> by_size;
  Dims size_of_group(devices_.count());
  for (const std::vector<int64_t>& group : groups) {
    by_size[std::ssize(group)].push_back(group);
    for (const int64_t device : group) size_of_group[device] = std::ssize(group);
  }
  Value result;
  for (const auto& [size, alike] : by_size) {
    const Value total = AllReduceEqualGroups(input, alike, reducer);
    result = result ? b_.Map(Kind::select,
                             {b_.Expand(Term(b_, Lookup(size_of_group)) == size, ShapeOf(input)), total, result})
                    : total;
  }
  return result;
}

Value Exchanges::Permute(Value input, const DeviceGroups& pairs) {
  if (pairs.empty()) return b_.Zeros(ShapeOf(input), ElementTypeOf(input));
  return devices_.count() == 1 ? input : Emit(CollectiveKind::permute, input, input.getType(), pairs)[0];
}

Value Exchanges::Broadcast(Value input, const DeviceGroups& groups) {
  DeviceGroups pairs;
  for (const std::vector<int64_t>& group : groups) {
    for (const int64_t device : group) pairs.push_back({group[0], device});
  }
  return Permute(input, pairs);
}

bool IsSum(mlir::Block& combiner, ValueRange results) {
  auto map = results.size() == 1 ? results[0].getDefiningOp<hlo::MapOp>() : nullptr;
  return map && map.getKind() == Kind::add &&
         std::ranges::is_permutation(llvm::to_vector(map.getInputs()),
                                     llvm::to_vector_of<Value>(combiner.getArguments()));
}

}  // namespace ferry::lowering
