// The verifiers of transfers and collectives.

#include "mlir/dialects/stablehlo/checker.h"
#include "mlir/dialects/stablehlo/ops.h"

namespace ferry::stablehlo {
namespace {

using mlir::LogicalResult;

// The ids in a table of processes. A splat of any size yields two, which is enough to show the repeat.
Shape IdsIn(mlir::DenseIntElementsAttr table) {
  if (table.isSplat()) return Shape(std::min<int64_t>(table.size(), 2), table.getSplatValue<int64_t>());
  return Shape(table.getValues<int64_t>());
}

void CheckPairs(Checker& check, mlir::DenseIntElementsAttr pairs) {
  if (!pairs) return;
  const DimList shape = pairs.getType().getShape();
  check.That(shape.size() == 2 && shape[1] == 2, "C1", "needs source_target_pairs of shape [N, 2], not {}", {shape});
  if (check.failed() || pairs.empty()) return;
  check.That(!pairs.isSplat() || shape[0] == 1, "C2", "has the same pair twice");
  Shape ends[2];
  for (auto [i, id] : llvm::enumerate(IdsIn(pairs))) {
    check.That(id >= 0, "C4", "names the process {}", {id});
    ends[i % 2].push_back(id);
  }
  check.Unique("C2", "its sources", ends[0]);
  check.Unique("C3", "its targets", ends[1]);
}

void CheckTensorsThenToken(Checker& check, Checker::Constraint constraint, mlir::TypeRange results) {
  check.That(!results.empty() && mlir::isa<TokenType>(results.back()), constraint, "needs a token as its last result");
  if (check.failed()) return;
  for (const mlir::Type type : results.drop_back()) {
    auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
    check.That(tensor && tensor.hasStaticShape(), constraint, "receives tensors of static shape, not {}", {type});
  }
}

// Channel types: 1 is between devices, 2 to the host and 3 from it.
LogicalResult VerifyTransfer(Checker& check, ChannelHandleAttr channel, bool is_host_transfer, int64_t host_type,
                             mlir::DenseIntElementsAttr pairs) {
  const int64_t expected = is_host_transfer ? host_type : 1;
  check.That(channel.getType() == expected, "C5", "with is_host_transfer = {} needs a channel of type {}, not {}",
             {is_host_transfer ? "true" : "false", expected, channel.getType()});
  CheckPairs(check, pairs);
  return check.result();
}

struct GroupRules {
  Checker::Constraint constraints;
  bool may_be_ragged = false;  // short groups are filled with -1
  bool may_skip_ids = false;
};

// Returns the size of a group, or kDynamic if the groups are axes of a mesh.
int64_t CheckGroups(Checker& check, mlir::Operation* op, const GroupRules& rules) {
  const bool global_ids = op->hasAttr("use_global_device_ids");
  auto channel = op->getAttrOfType<ChannelHandleAttr>("channel_handle");
  check.That(!global_ids || (channel && channel.getHandle() > 0), rules.constraints,
             "with use_global_device_ids needs a channel whose handle is above 0");
  auto groups = op->getAttrOfType<mlir::DenseIntElementsAttr>("replica_groups");
  if (!groups) return kDynamic;
  const DimList shape = groups.getType().getShape();
  check.That(shape.size() == 2, rules.constraints, "needs replica_groups of rank 2, not of shape {}", {shape});
  check.That(!global_ids || !groups.empty(), rules.constraints, "with use_global_device_ids needs replica_groups");
  if (check.failed()) return kDynamic;
  if (groups.empty()) return 0;
  Shape ids = IdsIn(groups);
  if (rules.may_be_ragged) llvm::erase(ids, -1);
  check.Unique(rules.constraints, "replica_groups", ids);
  for (const int64_t id : ids) {
    check.That(id >= 0 && (rules.may_skip_ids || id < std::ssize(ids)), rules.constraints,
               "names the process {} among {} in replica_groups", {id, ids.size()});
  }
  return shape[1];
}

// The operands that are communicated, one for each result. A last one may hold the root of each.
mlir::ValueRange CheckPayload(Checker& check, Checker::Constraint constraint, mlir::Operation* op) {
  mlir::ValueRange payload = op->getOperands();
  if (op->hasAttr("has_dynamic_root") && !payload.empty()) {
    payload = payload.drop_back();
    check.TypesAre(constraint, "its roots", op->getOperands().back().getType(),
                   mlir::RankedTensorType::get(std::ssize(payload), mlir::IntegerType::get(op->getContext(), 32)));
  }
  check.That(!payload.empty() && payload.size() == op->getNumResults(), constraint,
             "needs one result for each operand that it communicates, and at least one");
  return check.failed() ? mlir::ValueRange() : payload;
}

LogicalResult VerifyReduction(mlir::Operation* op, const GroupRules& rules, Checker::Constraint body,
                              Checker::Constraint shapes) {
  Checker check(op);
  CheckGroups(check, op, rules);
  for (auto [operand, result] : llvm::zip(CheckPayload(check, shapes, op), op->getResults())) {
    check.Reducer(body, op->getRegion(0), operand, result);
    check.ShapeIs(shapes, "a result", result, ShapeOf(operand));
  }
  return check.result();
}

}  // namespace

LogicalResult InfeedOp::verify() {
  Checker check(*this);
  CheckTensorsThenToken(check, "C1 to C3", getResultTypes());
  if (const mlir::ArrayAttr layouts = getLayoutAttr(); layouts && !check.failed()) {
    auto is_layout = [](mlir::Attribute layout) {
      auto list = mlir::dyn_cast<mlir::ArrayAttr>(layout);
      return list && llvm::all_of(list, llvm::IsaPred<mlir::IntegerAttr>);
    };
    check.That(layouts.size() == getNumResults() - 1 && llvm::all_of(layouts, is_layout), "",
               "needs a layout with a list of integers for each tensor");
  }
  return check.result();
}

LogicalResult RecvOp::verify() {
  Checker check(*this);
  CheckTensorsThenToken(check, "", getResultTypes());
  return VerifyTransfer(check, getChannelHandle(), getIsHostTransfer(), 3, getSourceTargetPairsAttr());
}

LogicalResult SendOp::verify() {
  Checker check(*this);
  return VerifyTransfer(check, getChannelHandle(), getIsHostTransfer(), 2, getSourceTargetPairsAttr());
}

LogicalResult AllGatherOp::verify() {
  Checker check(*this);
  const int64_t dim = getAllGatherDimAttr().getInt();
  CheckGroups(check, *this, {"C2 to C5"});
  for (auto [operand, result] : llvm::zip(CheckPayload(check, "C6", *this), getResults())) {
    Shape shape(ShapeOf(operand));
    check.Dimensions("C1", "all_gather_dim", dim, std::ssize(shape));
    if (check.failed()) break;
    // Across partitions a group is larger than replica_groups shows, so only a multiple can be checked.
    const int64_t part = std::exchange(shape[dim], kDynamic);
    check.SameElements("C6", {operand, result});
    check.ShapeIs("C6", "a result", result, shape);
    if (check.failed()) break;
    const int64_t whole = ShapeOf(result)[dim];
    check.That(part == kDynamic || (part > 0 && (whole == kDynamic || whole % part == 0)), "C6",
               "cannot gather parts of size {} into size {}", {part, whole});
  }
  return check.result();
}

LogicalResult AllReduceOp::verifyRegions() {
  return VerifyReduction(*this, {.constraints = "C1 to C4", .may_be_ragged = true}, "C5, C7", "C6");
}

LogicalResult CollectiveReduceOp::verifyRegions() {
  return VerifyReduction(*this, {.constraints = "C1, C2", .may_be_ragged = true}, "C4", "C3");
}

LogicalResult AllToAllOp::verify() {
  Checker check(*this);
  const int64_t count = getSplitCountAttr().getInt();
  check.Positive("C4", "split_count", count);
  const int64_t group = CheckGroups(check, *this, {"C5 to C7"});
  check.That(MayEqual(group, count), "C8", "splits into {} parts for groups of {}", {count, group});
  for (auto [operand, result] : llvm::zip(CheckPayload(check, "C9", *this), getResults())) {
    Shape shape(ShapeOf(operand));
    check.Dimensions("C1", "split_dimension", getSplitDimensionAttr().getInt(), std::ssize(shape));
    check.Dimensions("C3", "concat_dimension", getConcatDimensionAttr().getInt(), std::ssize(shape));
    if (check.failed()) break;
    int64_t& split = shape[getSplitDimension()];
    check.That(split == kDynamic || split % count == 0, "C2", "cannot split a dimension of size {} into {} parts",
               {split, count});
    if (split != kDynamic) split /= count;
    int64_t& joined = shape[getConcatDimension()];
    if (joined != kDynamic) joined = std::min<uint64_t>(llvm::SaturatingMultiply<uint64_t>(joined, count), INT64_MAX);
    check.SameElements("C9", {operand, result});
    check.ShapeIs("C9", "a result", result, shape);
  }
  return check.result();
}

LogicalResult CollectiveBroadcastOp::verify() {
  Checker check(*this);
  CheckGroups(check, *this, {.constraints = "C1, C2", .may_skip_ids = true});
  check.TypesAre("C3, C4", "its results", getResultTypes(), CheckPayload(check, "C3 to C5", *this));
  return check.result();
}

LogicalResult ReduceScatterOp::verifyRegions() {
  Checker check(*this);
  const int64_t dim = getScatterDimensionAttr().getInt();
  Shape shape(ShapeOf(getOperand()));
  check.Dimensions("C2", "scatter_dimension", dim, std::ssize(shape));
  CheckGroups(check, *this, {"C3 to C6"});
  check.Reducer("C7, C9", getComputation(), getOperand(), getResult());
  if (check.failed()) return check.result();
  const int64_t whole = std::exchange(shape[dim], kDynamic);
  check.ResultShape("C8", shape);
  if (check.failed()) return check.result();
  const int64_t part = ShapeOf(getResult())[dim];
  check.That(whole != 0 && part != 0 && (whole == kDynamic || part == kDynamic || whole % part == 0), "C1, C8",
             "cannot scatter a dimension of size {} into parts of size {}", {whole, part});
  return check.result();
}

LogicalResult CollectivePermuteOp::verify() {
  Checker check(*this);
  CheckPairs(check, getSourceTargetPairs());
  check.TypesAre("C5", "its result", getType(), getOperand().getType());
  return check.result();
}

LogicalResult AsyncStartOp::verifyRegions() {
  Checker check(*this);
  mlir::Block& body = getBody().front();
  check.That(body.getOperations().size() == 2, "C1", "needs a body of one op and a return");
  if (check.failed()) return check.result();
  check.That(
      mlir::isa<AllGatherOp, AllReduceOp, AllToAllOp, CollectiveBroadcastOp, CollectivePermuteOp, CollectiveReduceOp,
                DynamicSliceOp, DynamicUpdateSliceOp, ReduceScatterOp, SliceOp>(body.front()),
      "C2", "runs a collective or a slice, not {}", {body.front().getName().getStringRef()});
  check.Signature("C3, C4", "body", getBody(), getOperandTypes(), getType().getTypes());
  return check.result();
}

LogicalResult AsyncDoneOp::verify() {
  Checker check(*this);
  check.TypesAre("C1", "its result", getType(), getOperand().getType().getTypes());
  return check.result();
}

}  // namespace ferry::stablehlo
