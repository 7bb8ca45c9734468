#include "compiler/cuda/backend.h"

#include <llvm/IR/Module.h>
#include <llvm/Support/ThreadPool.h>

#include "compiler/cuda/emit/ptx.h"
#include "compiler/cuda/launches.h"
#include "compiler/cuda/planner.h"
#include "compiler/cuda/schedule/lower_op.h"

namespace ferry::cuda {
namespace {

// Each has a context of its own, so that they compile in parallel.
struct Unit {
  llvm::LLVMContext context;
  llvm::Module module{"ferry", context};
  absl::Status status;
};

absl::Status CompileModule(llvm::Module& module, const Target& target, proto::cuda::Module& compiled) {
  absl::StatusOr<std::string> ptx = EmitPtx(module, target);
  if (!ptx.ok()) return ptx.status();
  compiled.set_ptx(*std::move(ptx));
  absl::StatusOr<std::string> cubin = Assemble(compiled.ptx(), target);
  if (!cubin.ok()) return cubin.status();
  compiled.set_cubin(*std::move(cubin));
  return absl::OkStatus();
}

}  // namespace

absl::Status GenerateCode(mlir::func::FuncOp function, const BufferAssignment& buffers, const Target& target,
                          const DiagnosticCollector& diagnostics, Dump& dump, proto::Executable& executable) {
  KernelTable table(buffers, LowerOp);
  const mlir::FailureOr<Plan> plan = MakePlan(function, buffers, table, executable);
  if (mlir::failed(plan)) return diagnostics.status();
  const std::vector<Module> modules = WriteLaunches(*plan, executable);
  proto::cuda::Code& code = *executable.mutable_cuda();
  code.set_arch(target.arch);
  table.DumpTo(dump);
  dump.Write("commands.txt", [&](llvm::raw_ostream& out) {
    for (const Module& module : modules) {
      for (const auto& [symbol, bundle] : module.bundles) Print(bundle, out << symbol << "\n");
    }
    out << code.main().DebugString();
  });

  std::vector<Unit> units(modules.size());
  llvm::DefaultThreadPool pool;
  for (auto [number, unit, module] : llvm::enumerate(units, modules)) {
    unit.context.setDiscardValueNames(true);
    for (const PhaseOf phase : module.phases) DefineLaunch(phase, unit.module);
    for (const auto& [symbol, bundle] : module.bundles) DefineBundle(bundle, symbol, unit.module);
    dump.Write("code" + std::to_string(number) + ".ll", [&](llvm::raw_ostream& out) { out << unit.module; });
    pool.async([&target, &unit, compiled = code.add_modules()] {
      unit.status = CompileModule(unit.module, target, *compiled);
    });
  }
  pool.wait();

  absl::Status status;
  for (auto [number, unit] : llvm::enumerate(units)) {
    dump.Write("code" + std::to_string(number) + ".ptx",
               [&](llvm::raw_ostream& out) { out << code.modules(number).ptx(); });
    status.Update(unit.status);
  }
  return status;
}

}  // namespace ferry::cuda
