#include "compiler/codegen/program_writer.h"

#include <llvm/ADT/TypeSwitch.h>

#include "compiler/codegen/describe.h"
#include "runtime/os/abi.h"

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
      .Default([&](mlir::Operation*) { WriteComputation(op); });
}

int64_t ProgramWriter::OffsetOf(const Slot& constant) {
  std::string& constants = *executable_.mutable_constants();
  const auto [entry, is_new] = offsets_.try_emplace(&constant, llvm::alignTo(constants.size(), abi::kAlignment));
  if (is_new) {
    constants.resize(entry->second);
    AppendElements(constant.data, constants);
  }
  return entry->second;
}

}  // namespace ferry
