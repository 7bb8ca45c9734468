#include "compiler/eager/programs.h"

#include <mlir/IR/TypeUtilities.h>

#include "compiler/compiler.h"
#include "compiler/eager/code.h"
#include "compiler/stored_program.h"
#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/io/boolean_text.h"
#include "mlir/io/diagnostics.h"
#include "mlir/io/dialects.h"
#include "mlir/io/read.h"
#include "mlir/lowering/core/entry.h"

namespace ferry::eager {
namespace {

using mlir::Value;
using mlir::ValueRange;
using mlir::func::FuncOp;
using Values = llvm::SmallVector<Value>;

ValueRange CustomCall(Writer& writer, llvm::StringRef target, ValueRange operands, mlir::TypeRange types,
                      mlir::Attribute config = {}) {
  mlir::NamedAttrList attributes;
  attributes.set("call_target_name", writer.builder().getStringAttr(target));
  if (config) attributes.set("mhlo.backend_config", config);
  return stablehlo::CustomCallOp::create(writer.builder(), writer.location(), types, operands, attributes).getResults();
}

Program WritePullback(const std::shared_ptr<Workshop>& workshop, const Program& program, std::span<const size_t> wanted,
                      std::span<const size_t> seeded, const proto::Derivatives& limits) {
  std::vector<Shape> parameters = program.parameters;
  for (size_t result : seeded) parameters.push_back(program.results[result]);
  Writer writer(workshop, parameters, "gradient");
  Values arguments(writer.arguments().drop_back(seeded.size())), operands;
  const ValueRange seeds = writer.arguments().take_back(seeded.size());

  if (FuncOp own = program.code->own_gradient) {
    for (auto [number, type] : llvm::enumerate(own.getArgumentTypes().drop_front(program.parameters.size()))) {
      const size_t place = std::ranges::find(seeded, number) - seeded.begin();
      const int bytes =
          mlir::getElementTypeOrSelf(type).isInteger(1) ? 1 : Info(program.results[number].type()).bytes();
      arguments.push_back(place < seeded.size() ? seeds[place] : writer.Constant(type, std::vector<char>(bytes)));
    }
    const ValueRange gradients = writer.Call(program, arguments, own);
    return writer.Finish(llvm::map_to_vector(wanted, [&](size_t input) { return gradients[input]; }));
  }

  for (size_t input : wanted)
    operands.push_back(arguments[input] = CustomCall(writer, lowering::kVariableTarget, arguments[input],
                                                     arguments[input].getType())[0]);
  const ValueRange results = writer.Call(program, arguments);
  for (size_t result : seeded) operands.push_back(results[result]);
  llvm::append_range(operands, seeds);
  mlir::OpBuilder& builder = writer.builder();
  const auto config = builder.getDictionaryAttr(
      {builder.getNamedAttr("max_trips", builder.getI64IntegerAttr(limits.max_trips())),
       builder.getNamedAttr("memory_bytes", builder.getI64IntegerAttr(limits.memory_bytes()))});
  return writer.Finish(CustomCall(writer, lowering::kGradientTarget, operands,
                                  ValueRange(operands).take_front(wanted.size()).getTypes(), config));
}

}  // namespace

Programs::Programs() : workshop_(std::make_shared<Workshop>()) {
  mlir::DialectRegistry registry;
  RegisterDialects(registry);
  workshop_->context.appendDialectRegistry(registry);
  for (const char* dialect : {"chlo", "func", "stablehlo"}) workshop_->context.getOrLoadDialect(dialect);
}

Program Programs::OfGraph(const Graph& graph) {
  Writer writer(workshop_, graph.parameters, "function");
  Values values;
  const auto pick = [&](const std::vector<int>& numbers) {
    return llvm::map_to_vector(numbers, [&](int number) { return values[number]; });
  };
  for (size_t parameters = 0; const Graph::Call& call : graph.calls)
    llvm::append_range(values, call.program ? writer.Call(*call.program, pick(call.arguments))
                                            : writer.arguments().slice(parameters++, 1));
  return writer.Finish(pick(graph.results));
}

absl::StatusOr<Program> Programs::Read(std::string_view bytes, std::string_view name,
                                       const proto::CompileOptions& options) {
  if (StoredProgram::IsIn(bytes)) {
    FERRY_ASSIGN_OR_RETURN(const StoredProgram stored, StoredProgram::Open(bytes, name, options, nullptr));
    if (!stored.weights.empty() || stored.options.has_derivatives() || stored.options.has_quantization())
      return InvalidArgument(
          std::string(name),
          " was compiled with weights, derivatives or quantization; load the program that it was made of");
    return Read(stored.source, name, stored.options);
  }
  auto code = std::make_shared<Code>(workshop_);
  FERRY_ASSIGN_OR_RETURN(code->module, ReadProgram(bytes, name, workshop_->context, {.with_gradients = true}));
  mlir::ModuleOp module = *code->module;
  const DiagnosticCollector diagnostics(workshop_->context, name);
  if (!options.entry().empty())
    module->setAttr(lowering::kEntryAttribute, mlir::StringAttr::get(module.getContext(), options.entry()));
  FuncOp entry = code->function = lowering::FindEntry(module);
  if (!entry) return diagnostics.status();
  if (lowering::TakesPlatformIndex(entry))
    return InvalidArgument(std::string(name), " is exported for several platforms; export it for one");

  Program program{.code = code};
  FERRY_ASSIGN_OR_RETURN(program.parameters, ShapesFor(entry.getArgumentTypes()));
  FERRY_ASSIGN_OR_RETURN(program.results, ShapesFor(entry.getResultTypes()));
  NoteTraits(module, program);
  auto own = module.lookupSymbol<FuncOp>(std::string(kGradientPrefix) + entry.getName().str());
  if (own && own.getNumArguments() == entry.getNumArguments() + entry.getNumResults() &&
      own.getNumResults() == entry.getNumArguments() && ShapesFor(own.getArgumentTypes()).ok() &&
      ShapesFor(own.getResultTypes()).ok()) {
    code->own_gradient = own;
  }
  PrefixSymbols(module, absl::StrCat("p", workshop_->names_given++, "."));
  for (FuncOp function : module.getOps<FuncOp>()) function.setPrivate();
  return program;
}

absl::StatusOr<Pullback> Programs::PullbackOf(const Program& program, std::span<const size_t> wanted,
                                              std::span<const size_t> seeded, const proto::CompileOptions& options) {
  if (program.has_effects)
    return InvalidArgument(
        "its gradient would run it again, but it draws from stablehlo.rng or has side effects; give it a custom "
        "gradient");
  Pullback pullback{WritePullback(workshop_, program, wanted, seeded, options.derivatives()),
                    {wanted.begin(), wanted.end()}};
  if (program.code->own_gradient) return pullback;
  proto::CompileOptions plain = options;
  plain.clear_derivatives();
  FERRY_ASSIGN_OR_RETURN(const Examined examined, Examine(Serialize(pullback.program), "gradient", plain));
  pullback.inputs.clear();
  for (auto [input, is_connected] : llvm::zip(wanted, examined.is_connected)) {
    if (is_connected) pullback.inputs.push_back(input);
  }
  if (pullback.inputs.size() < wanted.size())
    pullback.program = pullback.inputs.empty()
                           ? Program()
                           : WritePullback(workshop_, program, pullback.inputs, seeded, options.derivatives());
  return pullback;
}

std::string Programs::Serialize(const Program& program, std::span<const Tensor> constants) {
  Writer writer(workshop_, std::span(program.parameters).first(program.parameters.size() - constants.size()), "main");
  Values arguments(writer.arguments());
  for (const Tensor& tensor : constants) arguments.push_back(writer.Constant(tensor));
  const Program whole = writer.Finish(writer.Call(program, arguments));
  FuncOp main = whole.code->function;
  main.setName("main");
  main.setPublic();
  mlir::ModuleOp module = *whole.code->module;
  llvm::SetVector<const Code*> reached;
  reached.insert(program.code.get());
  for (size_t i = 0; i < reached.size(); ++i) {
    for (const auto& callee : reached[i]->callees) reached.insert(callee.get());
    for (mlir::Operation& op : mlir::ModuleOp(*reached[i]->module)) module.push_back(op.clone());
  }
  std::string bytes;
  llvm::raw_string_ostream out(bytes);
  module.print(out, mlir::OpPrintingFlags().assumeVerified().enableDebugInfo());
  return SpellOutBooleans(std::move(bytes));
}

}  // namespace ferry::eager
