// The walk over a scheduled function, from which each back end writes the code that runs its steps in order.

#ifndef FERRY_COMPILER_CODEGEN_PROGRAM_WRITER_H_
#define FERRY_COMPILER_CODEGEN_PROGRAM_WRITER_H_

#include "compiler/buffers/buffer_assignment.h"
#include "mlir/hlo/ir/ops.h"
#include "proto/executable.pb.h"

namespace ferry {

// Fills in the executable's transfers and collectives as it meets them.
class ProgramWriter {
 public:
  ProgramWriter(const BufferAssignment& buffers, proto::Executable& executable)
      : buffers_(buffers), executable_(executable) {}
  virtual ~ProgramWriter() = default;

 protected:
  // Calls one of the following, unless the op is idle.
  void WriteOp(mlir::Operation* op);

  // A fusion, an hlo.for_each, or an op that a library runs.
  virtual void WriteComputation(mlir::Operation* op) = 0;
  virtual void WriteCopy(hlo::CopyOp copy) = 0;
  virtual void WriteWhile(hlo::WhileOp loop) = 0;
  virtual void WriteCase(hlo::CaseOp choice) = 0;
  // With the host or other devices, on the op's operands and results. `index` is as in abi::Context::transfer.
  virtual void WriteExchange(mlir::Operation* op, int64_t index) = 0;

  const BufferAssignment& buffers_;
  proto::Executable& executable_;
};

}  // namespace ferry

#endif  // FERRY_COMPILER_CODEGEN_PROGRAM_WRITER_H_
