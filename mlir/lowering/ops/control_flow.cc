// Rules for loops, branches, tuples, tokens and transfers to and from the host.

#include <llvm/Support/SaveAndRestore.h>

#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/lowering/core/quantization.h"
#include "mlir/lowering/ops/random.h"
#include "mlir/lowering/ops/rules.h"

namespace ferry::lowering {
namespace {

// Infeed and outfeed have no handle; these are not valid ones.
constexpr int64_t kInfeedChannel = -1;
constexpr int64_t kOutfeedChannel = -2;

Lowered LowerToOperands(Legalizer& b, Operation* op) { return b.GetAll(op->getOperands()); }

Values LowerGetTupleElement(Legalizer& b, stablehlo::GetTupleElementOp op) {
  int64_t before = 0;
  const auto types = mlir::cast<mlir::TupleType>(op.getOperand().getType()).getTypes();
  for (Type type : types.take_front(op.getIndex())) before += CountTensors(type);
  return ValueRange(b.GetAll(op.getOperand())).slice(before, CountTensors(op.getType()));
}

mlir::TypeRange YieldedTypes(mlir::Region& region) { return region.front().back().getOperandTypes(); }

// What has cost nothing to make need not be stored for a barrier: constants pass around it, which keeps shapes known,
// and a broadcast is made after it.
Values LowerBarrier(Legalizer& b, stablehlo::OptimizationBarrierOp op) {
  Values results = b.GetAll(op->getOperands()), held;
  llvm::SmallVector<std::pair<Value*, hlo::ViewOp>> places;
  for (Value& result : results) {
    auto broadcast = result.getDefiningOp<hlo::ViewOp>();
    if (broadcast && SizeOf(broadcast) <= SizeOf(broadcast.getInput())) broadcast = nullptr;
    const Value source = broadcast ? broadcast.getInput() : result;
    if (ConstantOf(source)) continue;
    if (const mlir::DenseElementsAttr known = b.state().known.Evaluate(result)) {
      result = b.Constant(known);
      continue;
    }
    held.push_back(source);
    places.emplace_back(&result, broadcast);
  }
  // With one array there is no order to keep, and among scalars no memory to save, so these may stay in one kernel.
  if (held.size() > 1 && llvm::any_of(held, RankOf)) {
    held = b.Create<hlo::BarrierOp>(ValueRange(held).getTypes(), held).getResults();
  } else {
    for (Value& value : held) value = b.Map(Kind::opaque, value);
  }
  for (auto [place, value] : llvm::zip(places, held)) {
    auto [result, view] = place;
    *result = view ? b.View(value, ShapeOf(view), view.getDims(), view.getSteps(), view.getOffsets()) : value;
  }
  return results;
}

// A loop that draws random numbers carries their key as a last piece of state.
Lowered LowerWhile(Legalizer& b, stablehlo::WhileOp op) {
  Values inits = b.GetAll(op->getOperands());
  const size_t count = inits.size();
  const bool has_key = b.state().random_key && HasRng(op);
  if (has_key) inits.push_back(NewRandomKey(b));
  auto loop = b.Create<hlo::WhileOp>(ValueRange(inits).getTypes(), inits);
  for (mlir::Region& region : loop->getRegions()) {
    Lowered results;
    b.FillRegion(region, loop.getResultTypes(), [&](ValueRange state) {
      const llvm::SaveAndRestore key(b.state().random_key, has_key ? state.back() : Value());
      results = b.Inline(op->getRegion(region.getRegionNumber()), state.take_front(count));
      Values yielded = results.value_or(Values());
      if (has_key && &region == &loop.getBody()) yielded.push_back(Term(b, state.back()) + 1);
      return yielded;
    });
    if (mlir::failed(results)) return mlir::failure();
  }
  if (YieldedTypes(loop.getBody()) != loop.getResultTypes()) return b.Error() << "changes the shapes of its state";
  return Values(loop.getResults().take_front(count));
}

// Only the branch that is taken is lowered if that is known, as the others may be for other platforms.
Lowered Branch(Legalizer& b, Value index, mlir::MutableArrayRef<mlir::Region> branches) {
  if (const std::optional<Dims> known = b.state().known.Integers(index)) {
    return b.Inline(branches[std::min<uint64_t>(known->front(), branches.size() - 1)], {});
  }
  // The result types are known only afterwards.
  llvm::SmallVector<std::unique_ptr<mlir::Region>> regions;
  for (mlir::Region& branch : branches) {
    regions.push_back(std::make_unique<mlir::Region>());
    Lowered results;
    b.FillRegion(*regions.back(), {}, [&](ValueRange) {
      results = b.Inline(branch, {});
      return results.value_or(Values());
    });
    if (mlir::failed(results)) return mlir::failure();
    if (YieldedTypes(*regions.back()) != YieldedTypes(*regions[0]))
      return b.Error() << "has branches of different shapes";
  }
  auto result = b.Create<hlo::CaseOp>(YieldedTypes(*regions[0]), index, regions.size());
  for (auto [to, from] : llvm::zip(result.getBranches(), regions)) to.takeBody(*from);
  return Values(result.getResults());
}

Lowered LowerCase(Legalizer& b, stablehlo::CaseOp op) { return Branch(b, b.Get(op.getIndex()), op->getRegions()); }

Lowered LowerIf(Legalizer& b, stablehlo::IfOp op) {
  return Branch(b, (~b.GetTerm(op.getPred())).To(b.Int(32)), op->getRegions());
}

llvm::StringRef ChannelName(Operation* op) {
  auto attributes = op->getAttrOfType<mlir::DictionaryAttr>("mhlo.frontend_attributes");
  auto name = attributes ? attributes.getAs<mlir::StringAttr>("_xla_host_transfer_rendezvous") : nullptr;
  return name ? name.getValue() : "";
}

Values Send(Legalizer& b, Operation* op, int64_t channel, llvm::StringRef name) {
  const Values values = b.GetAll(op->getOperands());
  b.Create<hlo::SendOp>(values, channel, name, b.op_builder().getTypeArrayAttr(ValueRange(values).getTypes()));
  return {};
}

Lowered Receive(Legalizer& b, Operation* op, int64_t channel, llvm::StringRef name) {
  llvm::SmallVector<Type> types;
  for (Type type : FlattenTypes(op->getResultTypes())) {
    auto tensor = mlir::dyn_cast<mlir::TensorType>(type);
    if (!tensor) continue;
    if (!tensor.hasStaticShape()) return b.Error() << "needs static shapes";
    types.push_back(mlir::RankedTensorType::get(tensor.getShape(), StorageType(tensor.getElementType())));
  }
  if (auto recv = mlir::dyn_cast<stablehlo::RecvOp>(op); recv && !recv.getIsHostTransfer())
    return TransferBetweenDevices(b, op, types);
  return Values(b.Create<hlo::RecvOp>(types, channel, name, b.op_builder().getTypeArrayAttr(types)).getResults());
}

Lowered LowerSend(Legalizer& b, stablehlo::SendOp op) {
  if (!op.getIsHostTransfer()) return TransferBetweenDevices(b, op, {});
  return Send(b, op, op.getChannelHandle().getHandle(), ChannelName(op));
}

Lowered LowerRecv(Legalizer& b, stablehlo::RecvOp op) {
  return Receive(b, op, op.getChannelHandle().getHandle(), ChannelName(op));
}

Values LowerOutfeed(Legalizer& b, stablehlo::OutfeedOp op) { return Send(b, op, kOutfeedChannel, "outfeed"); }
Lowered LowerInfeed(Legalizer& b, stablehlo::InfeedOp op) { return Receive(b, op, kInfeedChannel, "infeed"); }

Lowered LowerAsyncStart(Legalizer& b, stablehlo::AsyncStartOp op) {
  return b.Inline(op->getRegion(0), b.GetAll(op->getOperands()));
}

}  // namespace

void AddControlFlowRules(RuleTable& rules) {
  for (const char* name :
       {"stablehlo.tuple", "stablehlo.create_token", "stablehlo.after_all", "stablehlo.async_done"}) {
    rules.Add(name, LowerToOperands);
  }
  rules.Add(LowerAsyncStart);
  rules.Add(LowerBarrier);
  rules.Add(LowerGetTupleElement);
  rules.Add(LowerWhile);
  rules.Add(LowerCase);
  rules.Add(LowerIf);
  rules.Add(LowerSend);
  rules.Add(LowerRecv);
  rules.Add(LowerOutfeed);
  rules.Add(LowerInfeed);
}

}  // namespace ferry::lowering
