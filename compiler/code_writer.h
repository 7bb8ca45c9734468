// From the scheduled functions of a module to the code of an executable, for any device.

#ifndef FERRY_COMPILER_CODE_WRITER_H_
#define FERRY_COMPILER_CODE_WRITER_H_

#include <variant>

#include "compiler/codegen/constant_pool.h"
#include "compiler/cpu/target/target.h"
#include "compiler/cuda/target/target.h"
#include "compiler/parameters.h"
#include "compiler/report/dump.h"
#include "compiler/report/steps.h"
#include "mlir/io/diagnostics.h"
#include "proto/executable.pb.h"
#include "proto/options.pb.h"

namespace ferry {

using Target = std::variant<cpu::Target, cuda::Target>;

// Of the arrays in the arena and among the constants.
int64_t AlignmentOf(const Target& target);

class CodeWriter {
 public:
  // There is one target, or for a library several CPUs. `executable` has its signature.
  CodeWriter(llvm::ArrayRef<Target> targets, const proto::CompileOptions& options, Weights weights,
             const DiagnosticCollector& diagnostics, Dump& dump,
             llvm::function_ref<void(const std::string&)> on_progress, proto::Executable& executable);

  // Called once. `buffers` are those of `function`. `preparation` is what hlo-prepare made of it, or null.
  absl::Status Write(mlir::func::FuncOp function, BufferAssignment& buffers, mlir::func::FuncOp preparation,
                     const StepNumbers* steps);

 private:
  absl::Status WriteStage(const Target& target, mlir::func::FuncOp function, BufferAssignment& buffers,
                          const StepNumbers* steps, ConstantPool& pool, proto::Executable& stage) const;
  absl::Status WriteFallbacks(mlir::func::FuncOp function, BufferAssignment& buffers);
  absl::Status WritePreparation(mlir::func::FuncOp preparation);
  absl::Status CarryPrepared(mlir::func::FuncOp function, mlir::func::FuncOp preparation, BufferAssignment& buffers);
  // Makes constants of the parameters of `function` that are weights, and renumbers the others. `origins` holds each
  // one's number in the program.
  void EmbedWeights(mlir::func::FuncOp function, llvm::ArrayRef<int64_t> origins, BufferAssignment& buffers);
  int64_t PositionOf(int64_t weight);
  void DescribeWeights();

  const llvm::ArrayRef<Target> targets_;
  const proto::CompileOptions& options_;
  const DiagnosticCollector& diagnostics_;
  Dump& dump_;
  const llvm::function_ref<void(const std::string&)> on_progress_;
  proto::Executable& executable_;
  ConstantPool pool_;
  Weights weights_;                       // Each loses its tensor once it has served
  std::map<int64_t, int64_t> positions_;  // Of those in the pool
};

}  // namespace ferry

#endif  // FERRY_COMPILER_CODE_WRITER_H_
