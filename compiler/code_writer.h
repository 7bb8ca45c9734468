// From the scheduled functions of a module to the code of an executable, for any device.

#ifndef FERRY_COMPILER_CODE_WRITER_H_
#define FERRY_COMPILER_CODE_WRITER_H_

#include <variant>

#include "compiler/cpu/target/target.h"
#include "compiler/cuda/target/target.h"
#include "compiler/report/dump.h"
#include "compiler/report/steps.h"
#include "mlir/io/diagnostics.h"
#include "proto/executable.pb.h"
#include "proto/options.pb.h"

namespace ferry {

using Target = std::variant<cpu::Target, cuda::Target>;

struct CodeWriter {
  // `buffers` are those of `function`. `preparation` is what hlo-prepare made of it, or null.
  absl::Status Write(mlir::func::FuncOp function, BufferAssignment& buffers, mlir::func::FuncOp preparation,
                     const StepNumbers* steps, proto::Executable& executable) const;

  const Target& target;
  const proto::CompileOptions& options;
  const DiagnosticCollector& diagnostics;
  Dump& dump;
};

}  // namespace ferry

#endif  // FERRY_COMPILER_CODE_WRITER_H_
