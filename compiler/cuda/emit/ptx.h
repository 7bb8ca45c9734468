// From LLVM IR to PTX, and on to a cubin if CUDA's toolkit is installed.

#ifndef FERRY_COMPILER_CUDA_EMIT_PTX_H_
#define FERRY_COMPILER_CUDA_EMIT_PTX_H_

#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "compiler/cuda/target/target.h"

namespace llvm {
class Module;
}  // namespace llvm

namespace ferry::cuda {

// The toolkit is the folder in CUDA_HOME or CUDA_PATH if one is set, else the one that pip has installed, else that of
// the ptxas on the PATH, else /usr/local/cuda. All of these are thread-safe.

// A line for each of its files that the compiler uses: where it is, or that it is missing.
std::vector<std::string> DescribeToolkit();

// Links in what the module calls of the toolkit's libdevice.
absl::StatusOr<std::string> EmitPtx(llvm::Module& module, const Target& target);

// Empty if the toolkit has no ptxas, or too old a one.
absl::StatusOr<std::string> Assemble(const std::string& ptx, const Target& target);

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_EMIT_PTX_H_
