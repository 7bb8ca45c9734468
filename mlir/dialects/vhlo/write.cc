#include "mlir/dialects/vhlo/write.h"

#include <mlir/Bytecode/BytecodeWriter.h>
#include <mlir/IR/IRMapping.h>
#include <mlir/IR/TypeUtilities.h>

#include "mlir/dialects/stablehlo/attributes.h"
#include "mlir/dialects/stablehlo/type_kinds.h"
#include "mlir/dialects/vhlo/dialect.h"
#include "mlir/dialects/vhlo/encoder.h"
#include "mlir/dialects/vhlo/schema.h"

namespace ferry::vhlo {
namespace {

using mlir::Operation;

constexpr Version kProperties = {0, 15};

int64_t BytecodeVersionOf(Version target) {
  constexpr std::pair<Version, int64_t> kFormats[] = {{kProperties, 6}, {{0, 14}, 4}, {{0, 12}, 3}, {{0, 10}, 1}};
  const auto* format = llvm::find_if(kFormats, [&](const auto& format) { return target >= format.first; });
  return format == std::end(kFormats) ? 0 : format->second;
}

// What the revisions before `revision` cannot hold, or nothing.
llvm::StringRef WhyRevised(const OpSchema& schema, const Revision& revision, const Fields& fields, Operation* op) {
  for (const llvm::StringRef name : revision.added) {
    if (!IsBlank(Lookup(fields, name))) return name;
  }
  if (schema.name == "composite") return op->getNumRegions() > 0 ? "regions" : "";
  return llvm::is_contained(schema.FieldsIn(1), "replica_groups") && op->getNumOperands() > 1 ? "several operands" : "";
}

// What later releases allowed without revising the op.
Requirement Relaxations(const OpSchema& schema, Operation* op) {
  Requirement requirement;
  if (schema.name == "custom_call") {
    if (UsesTypedFfi(op)) requirement.Raise({{1, 3}, "api_version 4"});
    if (llvm::any_of(op->getOperandTypes(), llvm::IsaPred<stablehlo::FutureType>))
      requirement.Raise({{1, 17}, "a future"});
  }
  constexpr llvm::StringRef kReductions[] = {"all_reduce",    "reduce",  "reduce_scatter",
                                             "reduce_window", "scatter", "select_and_scatter"};
  if (llvm::is_contained(kReductions, schema.name)) {
    for (auto [input, result] : llvm::zip(op->getOperands(), op->getResults())) {
      if (getElementTypeOrSelf(input) != getElementTypeOrSelf(result))
        requirement.Raise({{0, 17}, "a wider accumulator"});
    }
  }
  return requirement;
}

// The attributes of a module or a chlo op keep MLIR's own encodings, of which only the plain ones are stable.
bool HasPlainAttributes(Operation* op) {
  const auto result = op->getAttrDictionary().walk([](mlir::Attribute part) {
    const bool is_plain =
        mlir::isa<mlir::ArrayAttr, mlir::DenseArrayAttr, mlir::DenseIntOrFPElementsAttr, mlir::DictionaryAttr,
                  mlir::FlatSymbolRefAttr, mlir::FloatAttr, mlir::IntegerAttr, mlir::StringAttr, mlir::UnitAttr>(part);
    auto typed = mlir::dyn_cast<mlir::TypedAttr>(part);
    const mlir::Type type = typed ? typed.getType() : mlir::NoneType::get(part.getContext());
    const bool has_plain_type =
        mlir::isa<mlir::NoneType, mlir::IndexType>(type) || stablehlo::KindOfElement(type) != stablehlo::kInvalid ||
        (stablehlo::IsOfKind(type, stablehlo::kPlain) && !mlir::cast<mlir::RankedTensorType>(type).getEncoding());
    return is_plain && has_plain_type ? mlir::WalkResult::advance() : mlir::WalkResult::interrupt();
  });
  return !result.wasInterrupted();
}

// Copies a program into the vhlo dialect.
class Converter {
 public:
  Converter(mlir::MLIRContext* context, Version target, bool strip_debug_info)
      : builder_(context), encoder_(context), target_(target), strip_debug_info_(strip_debug_info) {}

  mlir::Location Place(mlir::Location location) { return strip_debug_info_ ? builder_.getUnknownLoc() : location; }

  void Convert(mlir::Block& from, mlir::Block& to) {
    for (Operation& op : from) {
      builder_.setInsertionPointToEnd(&to);
      Requirement requirement;
      const OpSchema* schema = FindSchema(op.getName().getStringRef());
      schema ? Convert(*schema, op, requirement) : Keep(op, requirement);
      const Requirement before = requirement_;
      requirement_.Raise(requirement);
      if (requirement_.version != before.version || requirement_.is_impossible != before.is_impossible) neediest_ = &op;
    }
  }

  Version needed() const { return requirement_.version; }

  mlir::LogicalResult CheckTarget() const {
    if (!requirement_.is_impossible && requirement_.version <= target_) return mlir::success();
    mlir::InFlightDiagnostic error = neediest_->emitError() << neediest_->getName().getStringRef();
    if (!requirement_.reason.empty()) error << " with " << requirement_.reason;
    if (requirement_.is_impossible) return error << " has no form in VHLO";
    return error << " needs version " << requirement_.version.ToString() << " or later, and cannot be written as "
                 << target_.ToString();
  }

 private:
  void Convert(const OpSchema& schema, Operation& op, Requirement& requirement) {
    const Fields fields = ToFields(schema, &op);
    requirement.Raise({schema.first});
    int revision = 1;
    for (auto [index, later] : llvm::enumerate(schema.later)) {
      const llvm::StringRef why_revised = WhyRevised(schema, later, fields, &op);
      if (!why_revised.empty()) requirement.Raise({later.since, why_revised.str()});
      if (target_ >= later.since || !why_revised.empty()) revision = static_cast<int>(index) + 2;
    }
    requirement.Raise(Relaxations(schema, &op));

    mlir::OperationState state(Place(op.getLoc()), "vhlo." + schema.NameIn(revision));
    for (const mlir::Value operand : op.getOperands()) state.operands.push_back(Mapped(operand, requirement));
    for (const mlir::Type type : op.getResultTypes()) state.types.push_back(encoder_.Encode(type, requirement));
    for (const mlir::NamedAttribute other : op.getDiscardableAttrs()) {
      state.addAttribute(other.getName(), encoder_.Encode(other.getValue(), requirement));
    }
    llvm::SmallVector<mlir::Attribute> properties;
    for (const llvm::StringRef name : schema.FieldsIn(revision)) {
      const mlir::Attribute field = Lookup(fields, name);
      const mlir::Attribute encoded =
          name == "api_version" ? encoder_.EncodeApiVersion(field) : encoder_.Encode(field, requirement);
      target_ >= kProperties ? properties.push_back(encoded) : state.addAttribute(name, encoded);
    }
    if (!properties.empty())
      state.getOrAddProperties<FieldsOp::Properties>().fields = builder_.getArrayAttr(properties);
    for (unsigned i = 0; i < op.getNumRegions(); ++i) state.addRegion();
    Operation* converted = builder_.create(state);
    values_.map(op.getResults(), converted->getResults());

    for (auto [from, to] : llvm::zip(op.getRegions(), converted->getRegions())) {
      for (mlir::Block& block : from) {
        mlir::Block& copy = to.emplaceBlock();
        for (const mlir::BlockArgument argument : block.getArguments()) {
          values_.map(argument,
                      copy.addArgument(encoder_.Encode(argument.getType(), requirement), Place(argument.getLoc())));
        }
        Convert(block, copy);
      }
    }
  }

  // An op of sdy, or one of chlo whose type follows from its operand's as the reader needs, stays itself, between
  // casts.
  void Keep(Operation& op, Requirement& requirement) {
    const llvm::StringRef dialect = op.getName().getDialectNamespace();
    const bool can_keep =
        dialect == "sdy" || (dialect == "chlo" && op.hasTrait<mlir::OpTrait::SameOperandsAndResultShape>() &&
                             op.hasTrait<mlir::OpTrait::SameOperandsAndResultElementType>());
    requirement.Raise({kOtherDialects, "", !can_keep});
    if (!can_keep) return;
    if (dialect == "chlo" && !HasPlainAttributes(&op)) requirement.Raise({kNewestVersion, "these attributes", true});
    const auto cast = [&](mlir::Value value, mlir::Type type) {
      return mlir::UnrealizedConversionCastOp::create(builder_, Place(op.getLoc()), type, value).getResult(0);
    };
    const auto bind = [&](mlir::ValueRange old, mlir::ValueRange kept) {
      for (auto [from, to] : llvm::zip(old, kept))
        values_.map(from, cast(to, encoder_.Encode(to.getType(), requirement)));
    };
    mlir::IRMapping operands;
    for (const mlir::Value operand : op.getOperands())
      operands.map(operand, cast(Mapped(operand, requirement), operand.getType()));
    Operation* kept = builder_.cloneWithoutRegions(op, operands);
    kept->setLoc(Place(op.getLoc()));
    bind(op.getResults(), kept->getResults());
    for (auto [from, to] : llvm::zip(op.getRegions(), kept->getRegions())) {
      if (!from.hasOneBlock()) return requirement.Raise({kNewestVersion, "this body", true});
      const llvm::SmallVector<mlir::Location> places(from.getNumArguments(), kept->getLoc());
      mlir::Block* body = builder_.createBlock(&to, {}, from.getArgumentTypes(), places);
      bind(from.getArguments(), body->getArguments());
      Convert(from.front(), *body);
    }
  }

  // The operand is unknown if its op had no form, or, outside a function, stands later. Nothing is written then.
  mlir::Value Mapped(mlir::Value operand, Requirement& requirement) {
    if (!values_.contains(operand)) requirement.Raise({kNewestVersion, "an operand that is defined later", true});
    return values_.lookupOrDefault(operand);
  }

  mlir::OpBuilder builder_;
  Encoder encoder_;
  Version target_;
  bool strip_debug_info_;
  mlir::IRMapping values_;
  Requirement requirement_;
  Operation* neediest_ = nullptr;
};

}  // namespace

mlir::LogicalResult Write(mlir::ModuleOp module, std::optional<Version> version, bool strip_debug_info,
                          llvm::raw_ostream& out) {
  const Version target = version.value_or(kUsualVersion);
  if (!HasPlainAttributes(module)) return module.emitError("the module has an attribute with no form in VHLO");
  module.getContext()->loadDialect<VhloDialect>();
  Converter converter(module.getContext(), target, strip_debug_info);
  mlir::OwningOpRef<mlir::ModuleOp> artifact = mlir::ModuleOp::create(converter.Place(module.getLoc()));
  (*artifact)->setAttrs(module->getAttrDictionary());
  converter.Convert(*module.getBody(), *artifact->getBody());
  if (!version && converter.needed() > target) return Write(module, converter.needed(), strip_debug_info, out);
  if (failed(converter.CheckTarget())) return mlir::failure();
  const std::string producer = std::string(kProducerPrefix) + target.ToString();
  mlir::BytecodeWriterConfig config(producer);
  config.setDesiredBytecodeVersion(BytecodeVersionOf(target));
  return mlir::writeBytecodeToFile(*artifact, out, config);
}

}  // namespace ferry::vhlo
