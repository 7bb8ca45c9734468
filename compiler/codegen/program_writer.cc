#include "compiler/codegen/program_writer.h"

#include <llvm/ADT/TypeSwitch.h>

#include "compiler/codegen/describe.h"

namespace ferry {

void ProgramWriter::WriteOp(mlir::Operation* op) {
  if (buffers_.IsIdle(op)) return;
  llvm::TypeSwitch<mlir::Operation*>(op)
      .Case([&](hlo::CopyOp copy) { WriteCopy(copy); })
      .Case([&](hlo::WhileOp loop) { WriteWhile(loop); })
      .Case([&](hlo::CaseOp choice) { WriteCase(choice); })
      .Case<hlo::SendOp, hlo::RecvOp, hlo::CustomCallOp>([&](auto transfer) {
        *executable_.add_transfers() = DescribeTransfer(transfer);
        WriteExchange(op, executable_.transfers_size() - 1);
      })
      .Case([&](hlo::CollectiveOp collective) {
        *executable_.add_collectives() = DescribeCollective(collective);
        WriteExchange(op, ~int64_t{executable_.collectives_size() - 1});
      })
      .Case<hlo::FusionOp, hlo::RowFusionOp, hlo::ArgsortOp, hlo::FftOp, hlo::CholeskyOp, hlo::TriangularSolveOp,
            hlo::LinalgOp, hlo::MatmulOp, hlo::ConvolutionOp, hlo::AttentionOp, hlo::ForEachOp>(
          [&](auto) { WriteComputation(op); })
      .Default([&](mlir::Operation*) {
        llvm::report_fatal_error(op->getName().getStringRef() + " stands outside a fusion");
      });
}

}  // namespace ferry
