// stablehlo-legalize: replaces the module's functions with one of hlo ops, and records its signature.

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/TypeUtilities.h>

#include "mlir/dialects/sdy/sdy.h"
#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/dialects/stablehlo/type_kinds.h"
#include "mlir/lowering/core/entry.h"
#include "mlir/lowering/core/exchanges.h"
#include "mlir/lowering/core/quantization.h"
#include "mlir/lowering/custom_calls/custom_call.h"
#include "mlir/lowering/ops/random.h"
#include "mlir/lowering/ops/rules.h"
#include "mlir/lowering/passes.h"
#include "mlir/lowering/sizes/run_time_sizes.h"

namespace ferry::lowering {
namespace {

using mlir::func::FuncOp;

const RuleTable& Rules() {
  static const RuleTable* const rules = [] {
    auto* table = new RuleTable;
    for (auto add : {AddChloRules, AddCollectiveRules, AddControlFlowRules, AddConvolutionRules, AddCustomCallRules,
                     AddElementwiseRules, AddIndexingRules, AddLinearAlgebraRules, AddMovementRules,
                     AddNormalizationRules, AddRaggedDotRules, AddRandomRules, AddReductionRules, AddSortRules}) {
      add(*table);
    }
    return table;
  }();
  return *rules;
}

// Parameters or results as the user sees them: tuples flattened, tokens kept.
struct Signature {
  llvm::SmallVector<Type> types;
  llvm::SmallVector<llvm::StringRef> names;

  void Add(Type type, llvm::StringRef name) {
    types.push_back(type);
    names.push_back(name);
  }
};

bool IsSupportedElement(Type element) {
  if (IsComplex(element)) return stablehlo::KindOfElement(element) == stablehlo::kComplex;
  if (element.isInteger()) {
    const unsigned width = element.getIntOrFloatBitWidth();
    return !element.isSignedInteger() && llvm::isPowerOf2_32(width) && width <= 64;
  }
  return IsFloat(element) && element.getIntOrFloatBitWidth() <= 64;
}

// A dynamic type takes its sizes from `given`.
FailureOr<Type> ParameterType(FuncOp entry, size_t index, Type declared, mlir::ArrayAttr given) {
  if (mlir::isa<stablehlo::TokenType>(declared)) return declared;
  const auto error = [&] {
    return mlir::emitError(entry.getLoc()) << "@" << entry.getName() << " takes " << declared << " as input " << index;
  };
  auto tensor = mlir::dyn_cast<mlir::TensorType>(declared);
  if (!tensor || !IsSupportedElement(StorageType(tensor.getElementType())))
    return error() << ", which is not supported";
  const Type element = StorageType(tensor.getElementType());
  mlir::Attribute sizes;
  if (!tensor.hasStaticShape()) {
    auto attribute = given && index < given.size() ? mlir::dyn_cast<mlir::TypeAttr>(given[index]) : nullptr;
    tensor = attribute ? mlir::dyn_cast<mlir::TensorType>(attribute.getValue()) : nullptr;
    if (!tensor || !tensor.hasStaticShape()) return error() << "; give the input or its shape";
    if (mlir::failed(mlir::verifyCompatibleShape(tensor, declared))) return error() << ", but it is " << tensor;
    sizes =
        mlir::dyn_cast_if_present<mlir::DenseI64ArrayAttr>(mlir::cast<mlir::RankedTensorType>(tensor).getEncoding());
  }
  return Type(mlir::RankedTensorType::get(tensor.getShape(), element, sizes));
}

// Of the platforms that a program was exported for: Ferry's own, or else the device's, or else the first.
int64_t ChoosePlatform(Operation* module) {
  auto platforms = module->getAttrOfType<mlir::ArrayAttr>("jax.platforms");
  auto device = module->getAttrOfType<mlir::StringAttr>(kPlatformAttribute);
  if (!platforms) return 0;
  for (llvm::StringRef name : {llvm::StringRef("ferry"), device ? device.getValue() : "cpu"}) {
    const auto* found = llvm::find(platforms, mlir::StringAttr::get(module->getContext(), name));
    if (found != platforms.end()) return found - platforms.begin();
  }
  return 0;
}

bool IsSharded(FuncOp entry) {
  const auto has_any = [](mlir::ArrayAttr list) {
    return list && llvm::any_of(list.getAsRange<mlir::DictionaryAttr>(),
                                [](mlir::DictionaryAttr entry) { return entry.contains(sdy::kShardingAttribute); });
  };
  const auto stop_at_sdy = [](Operation* op) {
    return mlir::WalkResult(mlir::failure(op->hasAttr(sdy::kShardingAttribute)));
  };
  return Devices::Of(entry).partitions > 1 && (has_any(entry.getArgAttrsAttr()) || has_any(entry.getResAttrsAttr()) ||
                                               entry.walk(stop_at_sdy).wasInterrupted());
}

void RecordShardings(FuncOp entry, FuncOp function) {
  mlir::Builder builder(entry);
  const auto append = [&](llvm::SmallVector<mlir::Attribute>& list, Type type, mlir::Attribute sharding) {
    list.append(CountTensors(type), sharding && mlir::isa<mlir::TensorType>(type) ? sharding : builder.getUnitAttr());
  };
  llvm::SmallVector<mlir::Attribute> parameters, results;
  for (mlir::BlockArgument argument : entry.getArguments().drop_front(TakesPlatformIndex(entry)))
    append(parameters, argument.getType(), entry.getArgAttr(argument.getArgNumber(), sdy::kShardingAttribute));
  for (auto [index, type] : llvm::enumerate(entry.getResultTypes()))
    append(results, type, entry.getResultAttr(index, sdy::kShardingAttribute));
  parameters.resize(function.getNumArguments(), builder.getUnitAttr());
  function->setAttr(kParameterShardingsAttribute, builder.getArrayAttr(parameters));
  function->setAttr(kResultShardingsAttribute, builder.getArrayAttr(results));
}

LogicalResult LowerFunction(FuncOp entry, FuncOp function) {
  mlir::Block* body = function.addEntryBlock();
  mlir::OpBuilder builder = mlir::OpBuilder::atBlockEnd(body);
  RunTimeSizes sizes(entry->getParentOp()->getAttrOfType<mlir::ArrayAttr>(kSizesAttribute), *body);
  Legalizer::State state(Rules(), sizes);
  Legalizer b(builder, state, entry);

  Signature parameters;
  Values arguments;
  llvm::SmallVector<int64_t> donated, captured;
  auto given = entry->getParentOp()->getAttrOfType<mlir::ArrayAttr>(kInputTypesAttribute);
  if (TakesPlatformIndex(entry)) {
    arguments.push_back(b.FullInt({}, ElementTypeOf(entry.getArgument(0)), ChoosePlatform(entry->getParentOp())));
  }
  for (const auto& [index, parameter] : llvm::enumerate(ParametersOf(entry))) {
    const FailureOr<Type> type = ParameterType(entry, index, parameter.type, given);
    if (mlir::failed(type)) return mlir::failure();
    parameters.Add(*type, parameter.name);
    auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(*type);
    if (!tensor) continue;
    if (parameter.donated && !tensor.getEncoding()) donated.push_back(body->getNumArguments());
    if (parameter.captured && !parameter.donated) captured.push_back(body->getNumArguments());
    arguments.push_back(
        body->addArgument(mlir::RankedTensorType::get(tensor.getShape(), tensor.getElementType()), parameter.location));
    sizes.AddParameter(arguments.back(), tensor);
  }
  sizes.AddSizesArgument(entry.getLoc());
  const bool is_sharded = IsSharded(entry);
  if (HasRng(entry)) {
    const Value seed = body->addArgument(mlir::RankedTensorType::get({}, b.Unsigned(64)), entry.getLoc());
    state.random_key = KeyOfDevice(b, seed, Devices::Of(entry), is_sharded);
    function->setAttr(kTakesSeedAttribute, builder.getUnitAttr());
  }

  Lowered returned = b.Inline(entry.getBody(), arguments);
  if (mlir::failed(returned)) return mlir::failure();

  Signature results;
  Value* next = returned->begin();
  for (auto [index, type] : llvm::enumerate(entry.getResultTypes())) {
    auto given_name = entry.getResultAttrOfType<mlir::StringAttr>(index, "jax.result_info");
    const llvm::SmallVector<Type> leaves = FlattenTypes(type);
    const llvm::StringRef name = given_name && leaves.size() == 1 ? given_name.getValue() : "";
    for (Type leaf : leaves)
      results.Add(mlir::isa<mlir::TensorType>(leaf) ? sizes.Return(b, *next++, name.empty() ? "result" : name) : leaf,
                  name);
  }
  if (const auto [told, given_sizes] = sizes.Finish(b, function); told) {
    parameters.Add(given_sizes.getType(), "");
    results.Add(told.getType(), "");
    returned->push_back(told);
  }
  mlir::func::ReturnOp::create(builder, entry.front().back().getLoc(), *returned);
  EraseDeadOps(*body);

  function.setType(builder.getFunctionType(body->getArgumentTypes(), body->back().getOperandTypes()));
  function->setAttr(kParameterTypesAttribute, builder.getTypeArrayAttr(parameters.types));
  function->setAttr(kParameterNamesAttribute, builder.getStrArrayAttr(parameters.names));
  function->setAttr(kResultTypesAttribute, builder.getTypeArrayAttr(results.types));
  function->setAttr(kResultNamesAttribute, builder.getStrArrayAttr(results.names));
  if (!donated.empty()) function->setAttr(kDonatedAttribute, builder.getDenseI64ArrayAttr(donated));
  if (!captured.empty()) function->setAttr(kCapturedAttribute, builder.getDenseI64ArrayAttr(captured));
  if (is_sharded) RecordShardings(entry, function);
  return mlir::success();
}

LogicalResult Legalize(mlir::ModuleOp module) {
  if (module->hasAttr(kLoweredAttribute)) return mlir::success();
  FuncOp entry = FindEntry(module);
  if (!entry) return mlir::failure();
  mlir::OwningOpRef<FuncOp> function =
      FuncOp::create(entry.getLoc(), entry.getName(), mlir::FunctionType::get(module.getContext(), {}, {}));
  if (mlir::failed(LowerFunction(entry, *function))) return mlir::failure();
  module.getBody()->clear();
  module.push_back(function.release());
  return mlir::success();
}

}  // namespace

const PassInfo kLegalizePass = {"stablehlo-legalize", "Lower the entry function to hlo with static shapes", Legalize};

}  // namespace ferry::lowering
