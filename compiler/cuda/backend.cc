#include "compiler/cuda/backend.h"

#include <llvm/Support/ThreadPool.h>

#include "compiler/cuda/commands.h"
#include "compiler/cuda/ptx.h"

namespace ferry::cuda {
namespace {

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
  std::deque<KernelModule> modules;
  if (mlir::failed(WriteCommands(function, buffers, modules, executable))) return diagnostics.status();
  proto::cuda::Code& code = *executable.mutable_cuda();
  code.set_arch(target.arch);
  dump.Write("commands.txt", [&](llvm::raw_ostream& out) { out << code.main().DebugString(); });

  std::vector<absl::Status> statuses(modules.size());
  llvm::DefaultThreadPool pool;
  for (auto [number, each] : llvm::enumerate(modules)) {
    dump.Write("code" + std::to_string(number) + ".ll", [&](llvm::raw_ostream& out) { out << each.module; });
    pool.async([&target, module = &each.module, compiled = code.add_modules(), status = &statuses[number]] {
      *status = CompileModule(*module, target, *compiled);
    });
  }
  pool.wait();

  absl::Status status;
  for (auto [number, each] : llvm::enumerate(statuses)) {
    dump.Write("code" + std::to_string(number) + ".ptx",
               [&](llvm::raw_ostream& out) { out << code.modules(number).ptx(); });
    status.Update(each);
  }
  return status;
}

}  // namespace ferry::cuda
