// The whole way of a program, top to bottom.

#include "compiler/compiler.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Pass/PassManager.h>

#include "compiler/buffer_assignment.h"
#include "compiler/cpu/backend.h"
#include "compiler/describe.h"
#include "compiler/dump.h"
#include "mlir/io/diagnostics.h"
#include "mlir/io/read.h"
#include "mlir/phases.h"

namespace ferry {
namespace {

absl::Status RunPhases(mlir::ModuleOp module, std::string_view name, Dump& dump) {
  DiagnosticCollector diagnostics(*module.getContext(), name);
  for (const Phase& phase : kPhases) {
    mlir::PassManager passes(module.getContext());
    passes.enableVerifier(false);  // ferry-opt checks each pass; here it would take longer than they do
    for (const PassInfo* pass : phase.passes()) passes.addPass(CreatePass(*pass));
    if (mlir::failed(passes.run(module))) return diagnostics.status();
    dump.Write(std::string(phase.name) + ".mlir", [&](llvm::raw_ostream& out) { out << module << "\n"; });
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<proto::Executable> Compile(std::string_view program, std::string_view name,
                                          const proto::CompileOptions& options) {
  const absl::StatusOr<cpu::Target> target = cpu::FindTarget(options.cpu());
  if (!target.ok()) return target.status();
  Dump dump(options.dump_to());

  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  absl::StatusOr<mlir::OwningOpRef<mlir::ModuleOp>> read = ReadProgram(program, name, context);
  if (!read.ok()) return read.status();
  mlir::ModuleOp module = read->get();
  if (!options.entry().empty()) module->setAttr("ferry.entry", mlir::StringAttr::get(&context, options.entry()));
  dump.Write("input.mlir", [&](llvm::raw_ostream& out) { out << module << "\n"; });

  if (absl::Status status = RunPhases(module, name, dump); !status.ok()) return status;
  mlir::func::FuncOp function = *module.getOps<mlir::func::FuncOp>().begin();

  proto::Executable executable;
  DescribeSignature(function, executable);
  const BufferAssignment buffers = AssignBuffers(function);
  cpu::GenerateCode(function, buffers, *target, dump, executable);
  if (!dump.status().ok()) return dump.status();
  return executable;
}

}  // namespace ferry
