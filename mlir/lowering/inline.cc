// stablehlo-inline: replaces calls and composites with their callees' bodies, and drops the functions left unused.

#include <algorithm>
#include <vector>

#include <llvm/ADT/SetVector.h>
#include <mlir/IR/IRMapping.h>
#include <mlir/IR/SymbolTable.h>
#include <mlir/IR/Verifier.h>

#include "mlir/dialects/chlo/ops.h"
#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/io/diagnostics.h"
#include "mlir/io/limits.h"
#include "mlir/lowering/core/composites.h"
#include "mlir/lowering/core/entry.h"
#include "mlir/lowering/passes.h"

namespace ferry::lowering {
namespace {

using mlir::LogicalResult;
using mlir::Operation;
using mlir::func::FuncOp;

constexpr int64_t kMaxOps = 2'000'000;
constexpr size_t kMaxScopeLength = 500;  // or names would grow with the square of the calls' depth

// Null unless `op` is to be inlined.
mlir::StringAttr CalleeName(Operation* op) {
  if (auto call = mlir::dyn_cast<mlir::func::CallOp>(op)) return call.getCalleeAttr().getAttr();
  auto composite = mlir::dyn_cast<stablehlo::CompositeOp>(op);
  return composite && !IsNative(composite) ? composite.getDecompositionAttr().getAttr() : nullptr;
}

// Serializing a ragged dot makes it a composite, whose decomposition does the work of all rows for each group.
void RestoreRaggedDot(stablehlo::CompositeOp composite) {
  constexpr size_t kLists = 6;
  const auto is_static = [](mlir::Type type) {
    return llvm::isa<mlir::RankedTensorType>(type) && mlir::cast<mlir::RankedTensorType>(type).hasStaticShape();
  };
  const mlir::DictionaryAttr attributes = composite.getCompositeAttributesAttr();
  if (composite.getName() != chlo::RaggedDotOp::getOperationName() || !attributes ||
      !llvm::all_of(composite->getOperandTypes(), is_static))
    return;
  const auto lists = attributes.getAs<mlir::ArrayAttr>("ragged_dot_dimension_numbers");
  if (!lists || lists.size() != kLists) return;
  llvm::SmallVector<llvm::SmallVector<int64_t>> dims;
  for (const mlir::Attribute list : lists) {
    const auto numbers = mlir::dyn_cast<mlir::DenseIntElementsAttr>(list);
    if (!numbers || !numbers.getElementType().isInteger(64)) return;
    dims.emplace_back(numbers.getValues<int64_t>());
  }
  if (composite->getNumOperands() != 3 || composite->getNumResults() != 1) return;
  mlir::OpBuilder builder(composite);
  mlir::MLIRContext* context = builder.getContext();
  context->loadDialect<chlo::ChloDialect>();
  const auto precisions = attributes.getAs<mlir::ArrayAttr>("precision_config");
  const bool is_highest = precisions && llvm::is_contained(precisions, builder.getStringAttr("HIGHEST"));
  const mlir::Attribute highest = chlo::PrecisionAttr::get(context, stablehlo::Precision::HIGHEST);
  auto dot = chlo::RaggedDotOp::create(
      builder, composite.getLoc(), composite.getType(0), composite.getOperand(0), composite.getOperand(1),
      composite.getOperand(2),
      chlo::RaggedDotDimensionNumbersAttr::get(context, dims[0], dims[1], dims[2], dims[3], dims[4], dims[5]),
      is_highest ? builder.getArrayAttr({highest, highest}) : nullptr);
  const mlir::ScopedDiagnosticHandler quiet(context, [](mlir::Diagnostic&) { return mlir::success(); });
  if (mlir::failed(mlir::verify(dot))) return dot.erase();
  composite->replaceAllUsesWith(dot);
  composite.erase();
}

class Inliner {
 public:
  explicit Inliner(mlir::ModuleOp module) : symbols_(module) {}

  LogicalResult Run(mlir::ModuleOp module, FuncOp entry) {
    kept_.insert(entry);
    int64_t total = 0;
    for (size_t i = 0; i < kept_.size(); ++i) {
      if (mlir::failed(Measure(kept_[i]))) return mlir::failure();
      const Summary& summary = summaries_[kept_[i]];
      total += summary.ops;
      if (total > kMaxOps) {
        return mlir::emitError(entry.getLoc()) << "with its calls inlined, the program has over " << kMaxOps << " ops";
      }
      if (summary.nesting > kMaxRegionDepth) {
        return mlir::emitError(entry.getLoc()) << "the program nests regions over " << kMaxRegionDepth << " deep";
      }
    }
    for (FuncOp function : kept_) InlineInto(function);
    for (FuncOp function : llvm::make_early_inc_range(module.getOps<FuncOp>())) {
      if (!kept_.contains(function)) function.erase();
    }
    return mlir::success();
  }

 private:
  struct Call {
    Operation* op;
    int64_t nesting;
  };
  // Once `finished`, the counts include those of the callees.
  struct Summary {
    int64_t ops = 0;
    int64_t nesting = 0;
    std::vector<Call> pending;
    bool finished = false;
  };

  void Summarize(mlir::Region& region, int64_t nesting, Summary& summary) {
    summary.nesting = std::max(summary.nesting, nesting);
    for (Operation& op : region.getOps()) {
      ++summary.ops;
      if (CalleeName(&op)) {
        summary.pending.push_back({&op, nesting});
        continue;
      }
      if (mlir::isa<stablehlo::CompositeOp, stablehlo::CustomCallOp>(op)) {
        op.getAttrDictionary().walk([&](mlir::FlatSymbolRefAttr symbol) {
          if (auto function = symbols_.lookup<FuncOp>(symbol.getAttr())) kept_.insert(function);
        });
      }
      for (mlir::Region& inner : op.getRegions()) Summarize(inner, nesting + 1, summary);
    }
  }

  // Searches the call graph depth first, so that a bad program is refused before anything is copied.
  LogicalResult Measure(FuncOp root) {
    std::vector<FuncOp> stack;
    const auto visit = [&](FuncOp function) {
      if (!summaries_.contains(function)) Summarize(function.getBody(), 0, summaries_[function]);
      stack.push_back(function);
    };
    visit(root);
    while (!stack.empty()) {
      Summary& caller = summaries_[stack.back()];
      if (caller.pending.empty()) {
        caller.finished = true;
        stack.pop_back();
        continue;
      }
      const Call call = caller.pending.back();
      const mlir::StringAttr name = CalleeName(call.op);
      auto callee = symbols_.lookup<FuncOp>(name);
      if (!callee || !callee.getBody().hasOneBlock()) {
        return mlir::emitError(call.op->getLoc()) << "@" << name.getValue() << " needs a body of one block";
      }
      const auto found = summaries_.find(callee);
      if (found == summaries_.end()) {
        visit(callee);
      } else if (!found->second.finished) {
        return mlir::emitError(call.op->getLoc()) << "@" << name.getValue() << " is recursive, which is not supported";
      } else {
        caller.ops = std::min(caller.ops + found->second.ops, kMaxOps + 1);
        caller.nesting = std::max(caller.nesting, call.nesting + found->second.nesting);
        caller.pending.pop_back();
      }
    }
    return mlir::success();
  }

  void InlineInto(FuncOp function) {
    std::vector<Operation*> calls;
    const auto collect = [&](Operation* op) {
      if (!CalleeName(op)) return mlir::WalkResult::advance();
      calls.push_back(op);
      return mlir::WalkResult::skip();
    };
    function->walk<mlir::WalkOrder::PreOrder>(collect);
    while (!calls.empty()) {
      Operation* call = calls.back();
      calls.pop_back();
      mlir::Block& body = symbols_.lookup<FuncOp>(CalleeName(call)).front();
      mlir::OpBuilder builder(call);
      mlir::IRMapping mapping;
      mapping.map(body.getArguments(), call->getOperands());
      // JAX traces its library's functions once, so only the call knows the user's line, and the scopes around it.
      const mlir::FileLineColRange origin = OriginOf(call->getLoc());
      const std::string scope = OpNameOf(call->getLoc());
      mlir::Location caller = origin ? mlir::Location(origin) : builder.getUnknownLoc();
      if (!scope.empty())
        caller = mlir::NameLoc::get(builder.getStringAttr(llvm::StringRef(scope).take_back(kMaxScopeLength)), caller);
      for (Operation& op : body.without_terminator()) {
        builder.clone(op, mapping)->walk<mlir::WalkOrder::PreOrder>([&](Operation* copy) {
          if (!mlir::isa<mlir::UnknownLoc>(caller)) copy->setLoc(mlir::CallSiteLoc::get(copy->getLoc(), caller));
          return collect(copy);
        });
      }
      for (auto [result, returned] : llvm::zip(call->getResults(), body.back().getOperands())) {
        result.replaceAllUsesWith(mapping.lookup(returned));
      }
      call->erase();
    }
  }

  mlir::SymbolTable symbols_;
  llvm::DenseMap<FuncOp, Summary> summaries_;
  llvm::SetVector<FuncOp> kept_;  // the entry, and what the ops that stay refer to
};

LogicalResult Inline(mlir::ModuleOp module) {
  module.walk(RestoreRaggedDot);
  const FuncOp entry = FindEntry(module);
  return entry ? Inliner(module).Run(module, entry) : mlir::failure();
}

}  // namespace

const PassInfo kInlinePass = {"stablehlo-inline", "Inline calls and composites into the entry function", Inline};

}  // namespace ferry::lowering
