// ferry-opt: MLIR's standard driver with Ferry's dialects, passes and phases.

#include <llvm/ADT/SmallPtrSet.h>
#include <llvm/Support/InitLLVM.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/ToolOutputFile.h>
#include <mlir/Bytecode/BytecodeReader.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Pass/PassRegistry.h>
#include <mlir/Support/FileUtilities.h>
#include <mlir/Tools/mlir-opt/MlirOptMain.h>

#include "compiler/cpu/backend.h"
#include "compiler/cuda/libraries/library_calls.h"
#include "mlir/io/boolean_text.h"
#include "mlir/io/convert.h"
#include "mlir/io/dialects.h"
#include "mlir/io/read.h"
#include "mlir/lowering/core/entry.h"
#include "mlir/phases.h"
#include "tools/cli/mains.h"

namespace {

enum class Device : uint8_t { kCpu, kCuda };
enum class Bits : uint8_t { kFour = 4, kEight = 8 };

struct DerivativeOptions : mlir::PassPipelineOptions<DerivativeOptions> {
  ListOption<int64_t> gradient{*this, "gradient", llvm::cl::desc("The numbers of the inputs, for reverse mode")};
  ListOption<int64_t> tangent{*this, "tangent", llvm::cl::desc("Those for forward mode")};
  Option<int64_t> max_trips{*this, "max-trips", llvm::cl::desc("The bound of a loop of unknown length")};
  Option<int64_t> memory_bytes{*this, "memory-bytes", llvm::cl::desc("What a loop may save")};
};

class AskPass : public mlir::PassWrapper<AskPass, mlir::OperationPass<mlir::ModuleOp>> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(AskPass)

  explicit AskPass(const DerivativeOptions& options)
      : request_{{options.gradient.begin(), options.gradient.end()},
                 {options.tangent.begin(), options.tangent.end()},
                 options.max_trips,
                 options.memory_bytes} {}

  void getDependentDialects(mlir::DialectRegistry& registry) const override { ferry::RegisterDialects(registry); }
  void runOnOperation() override {
    const mlir::func::FuncOp entry = ferry::lowering::FindEntry(getOperation());
    if (!entry || mlir::failed(ferry::differentiate::Ask(entry, request_))) signalPassFailure();
  }

 private:
  ferry::differentiate::Request request_;
};

void RegisterPasses() {
  static llvm::cl::opt<Device> device("device", llvm::cl::desc("The device that fusion works for"),
                                      llvm::cl::init(Device::kCpu),
                                      llvm::cl::values(clEnumValN(Device::kCpu, "cpu", "The default"),
                                                       clEnumValN(Device::kCuda, "cuda", "An NVIDIA GPU")));
  static llvm::cl::opt<Bits> bits(
      "quantize", llvm::cl::desc("What hlo-quantize makes of weights"),
      llvm::cl::values(clEnumValN(Bits::kEight, "int8", "Bytes"), clEnumValN(Bits::kFour, "int4", "Nibbles")));
  static llvm::cl::opt<bool> activations("quantize-activations", llvm::cl::desc("It also rounds their other factors"));
  const auto create = [](const ferry::PassInfo* pass) {
    static ferry::hlo::Target target;
    target = device == Device::kCuda ? ferry::cuda::FusionTarget(/*architecture=*/80) : ferry::cpu::FusionTarget();
    target.quantization = {static_cast<int>(bits.getValue()), activations};
    return ferry::CreatePass(*pass, target);
  };
  llvm::SmallPtrSet<const ferry::PassInfo*, 32> registered;
  for (const ferry::Phase& phase : ferry::kPhases) {
    for (const ferry::PassInfo* pass : phase.passes()) {
      if (registered.insert(pass).second) mlir::registerPass([=] { return create(pass); });
    }
    const auto add_passes = [&phase, create](mlir::OpPassManager& manager) {
      for (const ferry::PassInfo* pass : phase.passes()) manager.addPass(create(pass));
    };
    if (phase.passes != ferry::DifferentiationPasses) {
      const mlir::PassPipelineRegistration<> registration(phase.name, phase.summary, add_passes);
      continue;
    }
    const mlir::PassPipelineRegistration<DerivativeOptions> registration(
        phase.name, phase.summary, [add_passes](mlir::OpPassManager& manager, const DerivativeOptions& options) {
          manager.addPass(std::make_unique<AskPass>(options));
          add_passes(manager);
        });
  }
}

// MLIR's driver cannot read the portable formats, so it gets them as text.
std::unique_ptr<llvm::MemoryBuffer> OpenInput(const std::string& path, std::string& error) {
  const std::unique_ptr<llvm::MemoryBuffer> file = mlir::openInputFile(path, &error);
  if (!file) return nullptr;
  absl::StatusOr<std::string> text = ferry::IsPortableArtifact(file->getBuffer())
                                         ? ferry::ConvertProgram(file->getBuffer(), path, {.strip_shardings = true})
                                         : file->getBuffer().str();
  error = std::string(text.status().message());
  if (!text.ok()) return nullptr;
  if (!mlir::isBytecode(*file)) ferry::PackBooleans({text->data(), text->size()});
  return llvm::MemoryBuffer::getMemBufferCopy(*text, file->getBufferIdentifier());
}

}  // namespace

int FerryOptMain(int argc, char** argv) {
  RegisterPasses();
  mlir::DialectRegistry registry;
  ferry::RegisterDialects(registry);
  const auto [from, to] = mlir::registerAndParseCLIOptions(argc, argv, "Ferry's pass driver\n", registry);
  const auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses()) {
    return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, from, to, registry));
  }
  const llvm::InitLLVM print_stack_on_crash(argc, argv);
  std::string error;
  std::unique_ptr<llvm::MemoryBuffer> input = OpenInput(from, error);
  const std::unique_ptr<llvm::ToolOutputFile> output = input ? mlir::openOutputFile(to, &error) : nullptr;
  if (!output) llvm::errs() << error << "\n";
  if (!output) return EXIT_FAILURE;
  std::string printed;
  llvm::raw_string_ostream out(printed);
  const mlir::LogicalResult result = mlir::MlirOptMain(out, std::move(input), registry, config);
  output->os() << (config.shouldEmitBytecode() ? printed : ferry::SpellOutBooleans(printed));
  if (failed(result)) return EXIT_FAILURE;
  output->keep();
  return EXIT_SUCCESS;
}
