// The program of one op. The dialect has verifiers and no rules of inference, so results whose types are not given get
// the first plausible ones that verify, with dynamic sizes that lowering then settles.

#include <mlir/AsmParser/AsmParser.h>
#include <mlir/IR/TypeUtilities.h>
#include <mlir/IR/Verifier.h>

#include "compiler/compiler.h"
#include "compiler/eager/code.h"
#include "mlir/dialects/stablehlo/checker.h"
#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/io/diagnostics.h"
#include "mlir/io/limits.h"

namespace ferry::eager {
namespace {

using mlir::Operation;
using mlir::Type;
using Types = llvm::SmallVector<Type>;

constexpr std::pair<std::string_view, size_t> kSizeOperands[] = {{"dynamic_broadcast_in_dim", 1},
                                                                 {"dynamic_conv", 2},
                                                                 {"dynamic_gather", 2},
                                                                 {"dynamic_iota", 0},
                                                                 {"dynamic_pad", 2},
                                                                 {"dynamic_reshape", 1},
                                                                 {"real_dynamic_slice", 1},
                                                                 {"rng", 2},
                                                                 {"set_dimension_size", 1}};

// Their results are the caller's choice, so a guess would verify and do something else.
bool ChoosesResults(Operation* op) {
  using namespace stablehlo;  // NOLINT(google-build-using-namespace)
  return mlir::isa<BitcastConvertOp, BroadcastInDimOp, ConvertOp, DynamicIotaOp, ReshapeOp, RngBitGeneratorOp>(op);
}

std::vector<Types> PlausibleResults(Operation* op, mlir::DictionaryAttr attributes) {
  const size_t count = op->getNumResults();
  std::vector<Types> all;
  if (auto value = attributes.getAs<mlir::TypedAttr>("value"); value && count == 1) all.push_back({value.getType()});
  if (op->getNumOperands() == 0 || ChoosesResults(op)) return all;
  if (op->getNumOperands() >= count && FirstSizeOperand(op->getName().getStringRef()) == SIZE_MAX)
    all.emplace_back(op->getOperands().take_front(count).getTypes());
  if (op->getNumRegions() > 0) all.emplace_back(op->getRegion(0).front().back().getOperandTypes());

  mlir::Builder builder(op->getContext());
  const Type first = mlir::getElementTypeOrSelf(op->getOperand(0));
  const Types own = llvm::map_to_vector(op->getOperands(), stablehlo::ElementOf);
  std::vector<Types> elements = {
      own, {own.back()}, {builder.getI1Type()}, {builder.getI32Type()}, {first, builder.getI32Type()}};
  if (auto complex = mlir::dyn_cast<mlir::ComplexType>(first)) elements.push_back({complex.getElementType()});
  if (mlir::isa<mlir::FloatType>(first)) elements.push_back({mlir::ComplexType::get(first)});
  for (Types& each : elements) {
    each.resize(count, each.back());
    for (int64_t rank = 0; rank <= kMaxRank; ++rank) {
      all.push_back(llvm::map_to_vector(each, [&](Type element) -> Type {
        return mlir::RankedTensorType::get(llvm::SmallVector<int64_t>(rank, mlir::ShapedType::kDynamic), element);
      }));
    }
  }
  std::erase_if(all, [&](const Types& types) { return types.size() != count; });
  return all;
}

// The verifier's complaint, without a place.
absl::Status Verify(Operation* op, mlir::TypeRange types) {
  for (auto [result, type] : llvm::zip(op->getResults(), types)) result.setType(type);
  std::string complaint;
  const mlir::ScopedDiagnosticHandler handler(op->getContext(),
                                              [&](mlir::Diagnostic& diagnostic) { complaint = diagnostic.str(); });
  return mlir::succeeded(mlir::verify(op)) ? absl::OkStatus() : InvalidArgument(complaint);
}

// Of several complaints, one that is not about the guess says most.
absl::Status InferResults(Operation* op, mlir::DictionaryAttr attributes) {
  absl::Status best = InvalidArgument(op->getName().getStringRef().str(), " needs `result_types`");
  bool is_telling = false;
  for (const Types& types : PlausibleResults(op, attributes)) {
    const absl::Status status = Verify(op, types);
    if (status.ok()) return status;
    const llvm::StringRef complaint(status.message().data(), status.message().size());
    if (!is_telling && !complaint.contains('?') && !complaint.contains("result"))
      std::tie(best, is_telling) = std::pair(status, true);
  }
  return best;
}

// Text that the parser reads whole, between `open` and `close`.
template <typename Parsed, typename Parse>
absl::StatusOr<Parsed> ParseList(Parse parse, const char* open, std::string_view text, const char* close,
                                 mlir::MLIRContext& context) {
  std::string complaint = "it is not one list";
  const mlir::ScopedDiagnosticHandler handler(&context,
                                              [&](mlir::Diagnostic& diagnostic) { complaint = diagnostic.str(); });
  const std::string whole = open + std::string(text) + close;
  if (const auto parsed = mlir::dyn_cast_if_present<Parsed>(parse(whole))) return parsed;
  return InvalidArgument("cannot read `", std::string(text), "`: ", complaint);
}

// An op drops what it does not know, or what is of the wrong kind, in silence.
absl::Status CheckTaken(Operation* op, mlir::DictionaryAttr attributes) {
  for (const mlir::NamedAttribute& given : attributes) {
    const bool is_own = llvm::is_contained(op->getName().getAttributeNames(), given.getName());
    if (!is_own && !given.getName().strref().contains('.') && !mlir::isa<stablehlo::CustomCallOp>(op))
      return InvalidArgument(op->getName().getStringRef().str(), " has no attribute `", given.getName().str(), "`");
    if (is_own && op->getAttr(given.getName()) != given.getValue())
      return InvalidArgument(op->getName().getStringRef().str(), " needs another kind of value for `",
                             given.getName().str(), "`");
  }
  return absl::OkStatus();
}

}  // namespace

size_t FirstSizeOperand(std::string_view op) {
  const auto* found =
      std::ranges::find(kSizeOperands, op.substr(op.find('.') + 1), &std::pair<std::string_view, size_t>::first);
  return found == std::end(kSizeOperands) ? SIZE_MAX : found->second;
}

absl::StatusOr<Program> Programs::OfOp(const OpRequest& request, const proto::CompileOptions& options) {
  mlir::MLIRContext& context = workshop_->context;
  const auto name = mlir::RegisteredOperationName::lookup(request.name, &context);
  if (!name || !llvm::is_contained({"stablehlo", "chlo"}, name->getDialectNamespace()) ||
      name->hasTrait<mlir::OpTrait::IsTerminator>())
    return InvalidArgument("there is no op `", std::string(request.name),
                           "`; a name is as in stablehlo.add or chlo.erf");
  FERRY_ASSIGN_OR_RETURN(
      const auto attributes,
      ParseList<mlir::DictionaryAttr>([&](llvm::StringRef text) { return mlir::parseAttribute(text, &context); }, "{",
                                      request.attributes, "}", context));
  FERRY_ASSIGN_OR_RETURN(const auto given, ParseList<mlir::TupleType>(
                                               [&](llvm::StringRef text) { return mlir::parseType(text, &context); },
                                               "tuple<", request.result_types, ">", context));
  if (given.size() > 0 && given.size() != request.result_count)
    return InvalidArgument("there are ", given.size(), " `result_types` for ", request.result_count, " results");
  FERRY_RETURN_IF_ERROR(ShapesFor(given.getTypes()).status());

  std::vector<Shape> parameters = request.operands;
  for (const Region& region : request.regions)
    llvm::append_range(parameters, llvm::ArrayRef(region.program->parameters).take_back(region.captured));
  Writer writer(workshop_, parameters, request.name);
  mlir::OpBuilder& builder = writer.builder();
  mlir::OperationState state(writer.location(), *name, writer.arguments().take_front(request.operands.size()),
                             Types(request.result_count, builder.getNoneType()), attributes.getValue());
  for (auto [operand, sizes] : llvm::zip(llvm::reverse(state.operands), llvm::reverse(request.sizes)))
    operand = writer.Constant(sizes);
  for (size_t i = 0; i < request.regions.size(); ++i) state.addRegion();
  Operation* op = builder.create(state);
  FERRY_RETURN_IF_ERROR(CheckTaken(op, attributes));
  mlir::ValueRange captured = writer.arguments().drop_front(request.operands.size());
  for (auto [region, wanted] : llvm::zip(op->getRegions(), request.regions)) {
    mlir::Block* block = builder.createBlock(&region);
    for (const Shape& shape : llvm::ArrayRef(wanted.program->parameters).drop_back(wanted.captured))
      block->addArgument(TypeFor(shape, context), writer.location());
    llvm::SmallVector<mlir::Value> arguments(block->getArguments());
    llvm::append_range(arguments, captured.take_front(wanted.captured));
    captured = captured.drop_front(wanted.captured);
    stablehlo::ReturnOp::create(builder, writer.location(), mlir::TypeRange(), writer.Call(*wanted.program, arguments));
  }

  FERRY_RETURN_IF_ERROR(given.size() == request.result_count ? Verify(op, given.getTypes())
                                                             : InferResults(op, attributes));
  Program open = writer.Finish(op->getResults());
  if (auto call = mlir::dyn_cast<stablehlo::CustomCallOp>(op)) open.target = call.getCallTargetName();
  if (open.results.size() == request.result_count) return open;
  FERRY_ASSIGN_OR_RETURN(const Examined examined, Examine(Serialize(open), request.name, options));
  FERRY_RETURN_IF_ERROR(
      Verify(op, llvm::map_to_vector(examined.results, [&](const Shape& shape) { return TypeFor(shape, context); })));
  return writer.Finish(op->getResults());
}

}  // namespace ferry::eager
