// ferry-opt: MLIR's standard driver with Ferry's dialects, passes and phases.

#include <llvm/ADT/SmallPtrSet.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Pass/PassRegistry.h>
#include <mlir/Tools/mlir-opt/MlirOptMain.h>

#include "mlir/dialects.h"
#include "mlir/phases.h"
#include "tools/mains.h"

int FerryOptMain(int argc, char** argv) {
  llvm::SmallPtrSet<const ferry::PassInfo*, 32> registered;
  for (const ferry::Phase& phase : ferry::kPhases) {
    for (const ferry::PassInfo* pass : phase.passes()) {
      if (registered.insert(pass).second) mlir::registerPass([pass] { return ferry::CreatePass(*pass); });
    }
    const mlir::PassPipelineRegistration<> registration(phase.name, phase.summary,
                                                        [&phase](mlir::OpPassManager& manager) {
                                                          for (const ferry::PassInfo* pass : phase.passes())
                                                            manager.addPass(ferry::CreatePass(*pass));
                                                        });
  }
  mlir::DialectRegistry registry;
  ferry::RegisterDialects(registry);
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Ferry's pass driver\n", registry));
}
