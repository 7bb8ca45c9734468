#include "mlir/io/read.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/SourceMgr.h>
#include <mlir/AsmParser/AsmParser.h>
#include <mlir/AsmParser/AsmParserState.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/DialectResourceBlobManager.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Parser/Parser.h>

#include "mlir/dialects/sdy/sdy.h"
#include "mlir/dialects/vhlo/read.h"
#include "mlir/io/boolean_text.h"
#include "mlir/io/diagnostics.h"
#include "mlir/io/dialects.h"
#include "mlir/io/jax_export.h"
#include "mlir/io/limits.h"
#include "mlir/io/old_syntax.h"
#include "mlir/io/shape_ops.h"

namespace ferry {
namespace {

using Module = mlir::OwningOpRef<mlir::ModuleOp>;

// Files that users pass by mistake, by their first bytes.
constexpr struct {
  llvm::StringLiteral prefix;
  const char* complaint;
} kOtherFormats[] = {
    {"\xFF\xFE", "this text is UTF-16; save it as UTF-8"},
    {"\xFE\xFF", "this text is UTF-16; save it as UTF-8"},
    {"\x93NUMPY", "this is a NumPy array, not a program"},
    {"PK\x03\x04", "this is a zip archive (an .npz file, perhaps), not a program"},
    {"\x1F\x8B", "this file is compressed; gunzip it first"},
    {"HloModule ", "this is XLA's HLO, not StableHLO; in JAX, save lower(...).as_text()"},
    {"version https://git-lfs", "this is a Git LFS pointer; fetch the file with `git lfs pull`"},
};

const char* WhyNotText(llvm::StringRef bytes) {
  for (const auto& [prefix, complaint] : kOtherFormats) {
    if (bytes.starts_with(prefix)) return complaint;
  }
  if (bytes.ltrim().empty()) return "the file is empty";
  const auto is_control = [](unsigned char c) { return c < ' ' && !llvm::isSpace(c); };
  if (llvm::any_of(bytes.take_front(1024), is_control)) {
    return "this is neither StableHLO text, nor VHLO bytecode, nor a serialized jax.export";
  }
  return nullptr;
}

Module ParseText(llvm::StringRef text, mlir::FileLineColLoc file) {
  mlir::MLIRContext* context = file.getContext();
  text.consume_front("\xEF\xBB\xBF");
  if (const char* complaint = WhyNotText(text)) {
    mlir::emitError(file, complaint);
    return nullptr;
  }
  // The copy ends in the NUL that the lexer needs.
  auto copy = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(text.size(), file.getFilename().getValue());
  llvm::copy(text, copy->getBufferStart());
  PackBooleans(copy->getBuffer());
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(std::move(copy), {});
  text = sources.getMemoryBuffer(sources.getMainFileID())->getBuffer();
  auto place_of = [&](llvm::SMLoc position) {
    const auto [line, column] = sources.getLineAndColumn(position);
    return mlir::FileLineColLoc::get(file.getFilename(), line, column);
  };
  if (const std::optional<TextProblem> problem = FindProblemInText(text)) {
    mlir::emitError(place_of(llvm::SMLoc::getFromPointer(problem->position)), problem->message);
    return nullptr;
  }

  // `loc(...)` replaces an op's place in this file. Recording the places costs time, so only such text pays for it.
  mlir::Block block;
  mlir::AsmParserState positions;
  const mlir::ParserConfig config(context, /*verifyAfterParse=*/false);
  if (failed(mlir::parseAsmSourceFile(sources, &block, config, text.contains("loc(") ? &positions : nullptr))) {
    return nullptr;
  }
  block.walk([&](mlir::Operation* op) {
    if (const auto* definition = positions.getOpDef(op)) {
      op->setLoc(mlir::FusedLoc::get(context, {place_of(definition->loc.Start), op->getLoc()}));
    }
  });
  return mlir::detail::constructContainerOpForParserIfNecessary<mlir::ModuleOp>(&block, context, file);
}

Module ParseTextOfAnyAge(llvm::StringRef text, mlir::FileLineColLoc file) {
  {
    const mlir::ScopedDiagnosticHandler silence(file.getContext(), [](mlir::Diagnostic&) {});
    if (Module module = ParseText(text, file)) return module;
  }
  const std::optional<std::string> upgraded = UpgradeSyntax(text, *file.getContext());
  return ParseText(upgraded ? *upgraded : text, file);
}

Module ParseArtifact(llvm::StringRef bytes, mlir::FileLineColLoc file) {
  Module module = vhlo::Read(bytes, file, kMaxRegionDepth);
  if (module)
    module->walk(
        [&](mlir::Operation* op) { op->setLoc(mlir::FusedLoc::get(file.getContext(), {file, op->getLoc()})); });
  return module;
}

// PyTorch's exports keep weights in resources at the end of the file, or leave them out.
mlir::LogicalResult InlineResource(mlir::Operation* op) {
  auto resource =
      mlir::dyn_cast_or_null<mlir::DenseResourceElementsAttr>(op->getInherentAttr("value").value_or(nullptr));
  if (!resource) return mlir::success();
  const mlir::AsmResourceBlob* blob = resource.getRawHandle().getBlob();
  if (!blob) {
    return op->emitError() << "the value of this constant was left out when the program was printed; export it again "
                              "as bytecode (in JAX, `export(...).serialize()`) or print it with no "
                              "`large_elements_limit` or `--mlir-elide-elementsattrs-if-larger`";
  }
  const mlir::ShapedType type = resource.getType();
  const llvm::ArrayRef<char> data = blob->getData();
  bool is_splat = false;
  if (type.hasStaticShape() && type.getElementType().isInteger(1) && std::ssize(data) == type.getNumElements()) {
    op->setAttr("value",
                mlir::DenseElementsAttr::get(type, llvm::ArrayRef(llvm::SmallVector<bool>(data.begin(), data.end()))));
  } else if (type.hasStaticShape() &&
             mlir::isa<mlir::IntegerType, mlir::FloatType, mlir::ComplexType>(type.getElementType()) &&
             mlir::DenseElementsAttr::isValidRawBuffer(type, data, is_splat)) {
    op->setAttr("value", mlir::DenseElementsAttr::getFromRawBuffer(type, data));
  } else {
    return op->emitError() << "this constant's resource has " << data.size() << " bytes, which is not a " << type;
  }
  return mlir::success();
}

// A function may end in either return; VHLO does not tell them apart.
void UseFuncReturn(mlir::Operation* op) {
  mlir::OpBuilder builder(op);
  mlir::func::ReturnOp::create(builder, op->getLoc(), op->getOperands())
      ->setDiscardableAttrs(op->getRawDictionaryAttrs());
  op->erase();
}

// MLIR reads an empty symbol, but prints it as text that it cannot read.
bool HasEmptySymbol(mlir::Operation* op) {
  return llvm::any_of(op->getAttrDictionary(), [](mlir::NamedAttribute attribute) {
    if (auto text = mlir::dyn_cast<mlir::StringAttr>(attribute.getValue()))
      return text.empty() && (attribute.getName() == "sym_name" || attribute.getName() == "call_target_name");
    const auto check = [](mlir::FlatSymbolRefAttr symbol) {
      return mlir::WalkResult(mlir::failure(symbol.getValue().empty()));
    };
    return mlir::isa<mlir::SymbolRefAttr, mlir::ArrayAttr, mlir::DictionaryAttr>(attribute.getValue()) &&
           attribute.getValue().walk(check).wasInterrupted();
  });
}

// Leaves one form of each thing that a program can say in two ways.
mlir::LogicalResult Normalize(mlir::ModuleOp module) {
  const mlir::OperationName constant("stablehlo.constant", module.getContext());
  const mlir::OperationName region_return("stablehlo.return", module.getContext());
  const mlir::WalkResult result = module.walk([&](mlir::Operation* op) -> mlir::WalkResult {
    if (auto named = mlir::dyn_cast<mlir::ModuleOp>(op); named && named.getSymName() == "") named.removeSymNameAttr();
    if (HasEmptySymbol(op)) return op->emitError("the name of a function or of a call's target is empty");
    if (op->getName() == constant) return InlineResource(op);
    const bool is_return = op->getName() == region_return && op->getNumResults() == 0 && op->getNumRegions() == 0;
    if (is_return && mlir::isa<mlir::func::FuncOp>(op->getParentOp())) UseFuncReturn(op);
    return mlir::success();
  });
  return mlir::failure(result.wasInterrupted());
}

// The symbols of `gradient` become those of `module`.
void AddGradient(mlir::ModuleOp module, Module gradient, const std::string& prefix) {
  PrefixSymbols(*gradient, prefix);
  module.getBody()->getOperations().splice(module.end(), gradient->getBody()->getOperations());
}

Module ParseExport(llvm::ArrayRef<JaxExport> orders, mlir::FileLineColLoc file) {
  Module module = ParseArtifact(orders[0].artifact, file);
  std::string prefix;
  for (const JaxExport& order : orders.drop_front()) {
    Module gradient = module ? ParseArtifact(order.artifact, file) : nullptr;
    if (!gradient) return nullptr;
    AddGradient(*module, std::move(gradient), prefix += kGradientPrefix);
  }
  return module;
}

mlir::LogicalResult TreatShardings(mlir::ModuleOp module, Shardings shardings) {
  if (shardings == Shardings::kRemove || sdy::DeclaredPartitions(module) == 1) return sdy::StripShardings(module);
  if (failed(shardings == Shardings::kKeep ? sdy::KeepShardings(module) : sdy::ResolveShardings(module)))
    return mlir::failure();
  return CheckLimits(module);  // Shardy's ops have only now got their types.
}

mlir::LogicalResult CompleteExport(mlir::ModuleOp module, llvm::ArrayRef<JaxExport> orders) {
  std::string prefix;
  for (const JaxExport& order : orders) {
    if (failed(order.Complete(module, prefix + "main"))) return mlir::failure();
    prefix += kGradientPrefix;
  }
  return mlir::success();
}

}  // namespace

void PrefixSymbols(mlir::ModuleOp module, const std::string& prefix) {
  const auto renamed = [&](llvm::StringRef name) { return mlir::StringAttr::get(module.getContext(), prefix + name); };
  mlir::AttrTypeReplacer references;
  references.addReplacement([&](mlir::FlatSymbolRefAttr symbol) {
    return std::pair(mlir::FlatSymbolRefAttr::get(renamed(symbol.getValue())), mlir::WalkResult::skip());
  });
  references.recursivelyReplaceElementsIn(module);
  for (mlir::Operation& op : module.getOps()) {
    if (auto name = op.getAttrOfType<mlir::StringAttr>("sym_name")) op.setAttr("sym_name", renamed(name));
  }
}

bool IsPortableArtifact(std::string_view bytes) { return vhlo::IsPortable(bytes) || !JaxExport::Open(bytes).empty(); }

absl::StatusOr<Module> ReadProgram(std::string_view bytes, std::string_view name, mlir::MLIRContext& context,
                                   const ReadOptions& options) {
  mlir::DialectRegistry registry;
  RegisterDialects(registry);
  context.appendDialectRegistry(registry);
  // The others are loaded when the program turns out to hold them.
  for (const char* dialect : {"func", "hlo", "stablehlo"}) context.getOrLoadDialect(dialect);

  const DiagnosticCollector diagnostics(context, name);
  std::vector<JaxExport> orders = JaxExport::Open(bytes);
  if (!options.with_gradients && !orders.empty()) orders.resize(1);
  const auto file = mlir::FileLineColLoc::get(&context, name, 0, 0);
  Module module = !orders.empty()                   ? ParseExport(orders, file)
                  : bytes.starts_with(vhlo::kMagic) ? ParseArtifact(bytes, file)
                                                    : ParseTextOfAnyAge(bytes, file);
  if (module && succeeded(CheckLimits(*module)) && succeeded(ReplaceShapeOps(*module)) &&
      succeeded(TreatShardings(*module, options.shardings)) && succeeded(Normalize(*module)) &&
      succeeded(mlir::verify(*module)) && succeeded(CompleteExport(*module, orders))) {
    return module;
  }
  const absl::Status status = diagnostics.status();
  return status.ok() ? absl::InvalidArgumentError(std::string(name) + ": error: the program is malformed") : status;
}

}  // namespace ferry
