#include "compiler/cuda/emit/ptx.h"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/Module.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Pass.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/FileUtilities.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/Process.h>
#include <llvm/Support/Program.h>
#include <llvm/Transforms/Scalar.h>

#include "compiler/codegen/target_machine.h"
#include "runtime/cuda/driver/packages.h"

namespace ferry::cuda {
namespace {

constexpr char kPtxas[] = "/bin/ptxas", kLibdevice[] = "/nvvm/libdevice/libdevice.10.bc";
constexpr char kRemedy[] = "pip install \"ferry-compiler[cuda13]\", or set CUDA_HOME to the toolkit's folder";

std::string ToolkitOf(llvm::StringRef ptxas) {
  return llvm::sys::path::parent_path(llvm::sys::path::parent_path(ptxas)).str();
}

std::string FindToolkit() {
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (auto folder = llvm::sys::Process::GetEnv(variable); folder && !folder->empty()) return *folder;
  }
  for (const char* pattern : {"cu[0-9]*/bin/ptxas", "cuda_nvcc/bin/ptxas"}) {
    if (const std::vector<std::string> found = FindInPackages(pattern); !found.empty()) return ToolkitOf(found.back());
  }
  llvm::SmallString<0> ptxas;
  if (auto found = llvm::sys::findProgramByName("ptxas"); found && !llvm::sys::fs::real_path(*found, ptxas)) {
    return ToolkitOf(ptxas);
  }
  return "/usr/local/cuda";
}

absl::Status LinkLibdevice(llvm::Module& module) {
  std::string wanted;
  for (llvm::Function& function : module) {
    if (!function.isDeclaration() || function.isIntrinsic()) continue;
    wanted = function.getName();
    function.setName("__nv_" + wanted);
  }
  if (wanted.empty()) return absl::OkStatus();

  const std::string path = FindToolkit() + kLibdevice;
  const auto failure = [&](const std::string& cause) {
    return absl::FailedPreconditionError("the program needs " + wanted + " from CUDA's libdevice, but " + path +
                                         " cannot be read: " + cause + "; " + kRemedy);
  };
  auto bytes = llvm::MemoryBuffer::getFile(path);
  if (!bytes) return failure(bytes.getError().message());
  auto library = llvm::getOwningLazyBitcodeModule(std::move(*bytes), module.getContext());
  if (!library) return failure(llvm::toString(library.takeError()));
  (*library)->setTargetTriple(module.getTargetTriple());
  (*library)->setDataLayout(module.getDataLayout());
  if (llvm::Linker::linkModules(module, std::move(*library), llvm::Linker::LinkOnlyNeeded)) {
    return failure("it does not link");
  }
  for (llvm::Function& function : module) {
    if (!function.isDeclaration() && function.getCallingConv() != llvm::CallingConv::PTX_Kernel) {
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
    }
  }
  return absl::OkStatus();
}

class TemporaryFile {
 public:
  absl::Status Create(llvm::StringRef suffix, llvm::StringRef contents = "") {
    int descriptor = -1;
    std::error_code error = llvm::sys::fs::createTemporaryFile("ferry", suffix, descriptor, path_);
    if (!error) {
      remover_.setFile(path_);
      llvm::raw_fd_ostream out(descriptor, /*shouldClose=*/true);
      out << contents;
      out.close();
      error = out.error();
      out.clear_error();
    }
    return error ? absl::UnavailableError("cannot write a temporary file for ptxas: " + error.message())
                 : absl::OkStatus();
  }

  llvm::StringRef path() const { return path_; }
  std::string Read() const {
    const auto contents = llvm::MemoryBuffer::getFile(path_);
    return contents ? (*contents)->getBuffer().str() : "";
  }

 private:
  llvm::SmallString<0> path_;
  llvm::FileRemover remover_;
};

absl::StatusOr<std::string> RunPtxas(const std::string& ptxas, const std::string& ptx, const std::string& arch) {
  TemporaryFile input, output, log;
  for (absl::Status status : {input.Create("ptx", ptx), output.Create("cubin"), log.Create("log")}) {
    if (!status.ok()) return status;
  }
  std::string error;
  if (llvm::sys::ExecuteAndWait(ptxas, {ptxas, "--gpu-name", arch, input.path(), "-o", output.path()}, std::nullopt,
                                {llvm::StringRef(), log.path(), log.path()}, 0, 0, &error) != 0) {
    return absl::InternalError(ptxas + " failed for " + arch + ": " + error + log.Read());
  }
  return output.Read();
}

}  // namespace

absl::StatusOr<std::string> EmitPtx(llvm::Module& module, const Target& target) {
  const llvm::Triple triple(kTriple);
  const auto machine = CreateTargetMachine(triple, target.arch, target.features, llvm::CodeGenOptLevel::Less);
  module.setTargetTriple(triple);
  module.setDataLayout(machine->createDataLayout());
  if (absl::Status status = LinkLibdevice(module); !status.ok()) return status;

  llvm::legacy::PassManager passes;
  llvm::SmallString<0> ptx;
  llvm::raw_svector_ostream out(ptx);
  AddPasses(
      *machine, [&] { passes.add(llvm::createCFGSimplificationPass()); }, llvm::CodeGenFileType::AssemblyFile, out,
      passes);
  passes.run(module);
  return std::string(ptx);
}

absl::StatusOr<std::string> Assemble(const std::string& ptx, const Target& target) {
  const std::string ptxas = FindToolkit() + kPtxas;
  if (!llvm::sys::fs::can_execute(ptxas)) return "";
  absl::StatusOr<std::string> cubin = RunPtxas(ptxas, ptx, target.gpu);
  if (cubin.ok()) return cubin;
  // One that cannot take even the first lines is too old for the GPU or for this PTX.
  const std::string header = ptx.substr(0, ptx.find('\n', ptx.find(".address_size"))) + "\n";
  return RunPtxas(ptxas, header, target.gpu).ok() ? cubin : "";
}

std::vector<std::string> DescribeToolkit() {
  const auto describe = [](const std::string& title, const std::string& path) {
    return llvm::sys::fs::exists(path) ? title + " is " + path : title + " is not at " + path + "; " + kRemedy;
  };
  return {describe("ptxas", FindToolkit() + kPtxas), describe("libdevice", FindToolkit() + kLibdevice)};
}

}  // namespace ferry::cuda
