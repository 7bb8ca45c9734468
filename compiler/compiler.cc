// The whole way of a program, top to bottom.

#include "compiler/compiler.h"

#include <chrono>

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Pass/PassManager.h>

#include "compiler/borrowed_context.h"
#include "compiler/buffers/buffer_assignment.h"
#include "compiler/code_writer.h"
#include "compiler/codegen/describe.h"
#include "compiler/cpu/backend.h"
#include "compiler/cpu/overlap.h"
#include "compiler/cuda/libraries/library_calls.h"
#include "compiler/parameters.h"
#include "compiler/report/dump.h"
#include "compiler/report/steps.h"
#include "compiler/stored_program.h"
#include "mlir/dialects/sdy/sdy.h"
#include "mlir/io/diagnostics.h"
#include "mlir/io/read.h"
#include "mlir/lowering/core/entry.h"
#include "mlir/phases.h"
#include "runtime/executable/signature.h"
#include "runtime/os/status.h"

namespace ferry {
namespace {

// Notes in a report how long each phase took.
class Stopwatch {
 public:
  explicit Stopwatch(Report* report) : report_(report) {}

  void Finished(const char* phase) {
    const Clock::time_point start = std::exchange(last_, Clock::now());
    if (report_) report_->phases.push_back({phase, std::chrono::duration<double>(last_ - start).count()});
  }

 private:
  using Clock = std::chrono::steady_clock;

  Report* report_;
  Clock::time_point last_ = Clock::now();
};

bool HasXlaShardings(mlir::func::FuncOp entry) {
  const auto has_any = [](mlir::ArrayAttr list) {
    return list && llvm::any_of(list.getAsRange<mlir::DictionaryAttr>(),
                                [](mlir::DictionaryAttr attributes) { return attributes.contains("mhlo.sharding"); });
  };
  return has_any(entry.getArgAttrsAttr()) || has_any(entry.getResAttrsAttr());
}

// Settles how many devices run the program.
mlir::LogicalResult SetDevices(mlir::func::FuncOp entry, const proto::CompileOptions& options,
                               proto::Executable& executable) {
  auto module = entry->getParentOfType<mlir::ModuleOp>();
  const auto choose = [&](int64_t given, int64_t declared) {
    return given != 0 ? given : options.devices_as_declared() ? declared : 1;
  };
  const int64_t declared = sdy::DeclaredPartitions(module);
  const int64_t replicas = choose(options.replicas(), sdy::DeclaredReplicas(module));
  // Shardings in XLA's older form are not read, so a program of whole arrays that has them runs on one device.
  const int64_t partitions = choose(options.partitions(), HasXlaShardings(entry) ? 1 : declared);
  const auto error = [&] { return mlir::emitError(entry.getLoc()); };
  if (replicas < 1 || partitions < 1 || replicas > sdy::kMaxDevices / partitions) {
    return error() << "there cannot be " << replicas << " replicas of " << partitions << " partitions; the limit is "
                   << sdy::kMaxDevices << " devices";
  }
  if (partitions > 1 && declared > 1 && partitions != declared)
    return error() << "the program is written for " << declared << " partitions, not for " << partitions;
  if (partitions > 1 && HasXlaShardings(entry))
    return error() << "the program has GSPMD's shardings, and Ferry reads Shardy's; set jax_use_shardy_partitioner";
  mlir::Builder builder(module);
  for (const llvm::StringRef name : {lowering::kReplicasAttribute, lowering::kPartitionsAttribute})
    module->removeAttr(name);
  if (replicas * partitions == 1) return mlir::success();
  module->setAttr(lowering::kReplicasAttribute, builder.getI64IntegerAttr(replicas));
  module->setAttr(lowering::kPartitionsAttribute, builder.getI64IntegerAttr(partitions));
  if (options.pass_shards()) module->setAttr(lowering::kPassesShardsAttribute, builder.getUnitAttr());
  executable.set_replicas(static_cast<int32_t>(replicas));
  executable.set_partitions(static_cast<int32_t>(partitions));
  return mlir::success();
}

absl::StatusOr<std::vector<Target>> FindTargets(const proto::CompileOptions& options) {
  if (options.device() == "cuda") {
    FERRY_ASSIGN_OR_RETURN(const cuda::Target gpu, cuda::FindTarget(options.arch()));
    return std::vector<Target>{gpu};
  }
  if (!options.device().empty() && options.device() != "cpu")
    return absl::InvalidArgumentError("there is no back end for the device " + options.device());
  if (options.for_library()) {
    FERRY_ASSIGN_OR_RETURN(const std::vector<cpu::Target> levels,
                           cpu::FindLibraryTargets(options.target(), options.cpu()));
    return std::vector<Target>(levels.begin(), levels.end());
  }
  FERRY_ASSIGN_OR_RETURN(cpu::Target cpu, cpu::FindTarget(options.target(), options.cpu()));
  cpu.threads = options.threads();
  return std::vector<Target>{cpu};
}

// Tells the passes what the options say.
void Annotate(mlir::ModuleOp module, const proto::CompileOptions& options) {
  mlir::Builder builder(module);
  const auto set_flag = [&](llvm::StringRef name, bool holds) {
    holds ? module->setAttr(name, builder.getUnitAttr()) : static_cast<void>(module->removeAttr(name));
  };
  if (!options.device().empty()) module->setAttr(lowering::kPlatformAttribute, builder.getStringAttr(options.device()));
  if (!options.entry().empty()) module->setAttr(lowering::kEntryAttribute, builder.getStringAttr(options.entry()));
  if (!options.custom_calls().empty()) {
    const llvm::SmallVector<llvm::StringRef> targets(options.custom_calls().begin(), options.custom_calls().end());
    module->setAttr(lowering::kCustomCallsAttribute, builder.getStrArrayAttr(targets));
  }
  set_flag(lowering::kCapturedStayAttribute, options.interactive() && !options.carry_prepared());
  set_flag(lowering::kPreparesAllAttribute, options.for_library() || options.carry_prepared());
  module->removeAttr(lowering::kSizesAttribute);
  module->removeAttr(lowering::kLoweredAttribute);
  set_flag(lowering::kCallsFfiAttribute, options.calls_ffi());
}

void DescribeSteps(const Report& report, proto::Executable& executable) {
  for (const Report::Step& step : report.steps) {
    proto::Step& described = *executable.add_steps();
    described.set_what(step.what);
    described.set_op_name(step.op_name);
    described.set_place(step.place);
    described.mutable_scopes()->Add(step.scopes.begin(), step.scopes.end());
  }
}

mlir::LogicalResult RunPasses(mlir::ModuleOp module, llvm::ArrayRef<const PassInfo*> list, const hlo::Target& target) {
  mlir::PassManager passes(module.getContext());
  passes.enableVerifier(false);  // ferry-opt checks each pass; here it would take longer than they do
  for (const PassInfo* pass : list) passes.addPass(CreatePass(*pass, target));
  return passes.run(module);
}

mlir::LogicalResult RunPhases(mlir::ModuleOp module, const hlo::Target& target, Dump& dump, Stopwatch& stopwatch) {
  for (const Phase& phase : kPhases) {
    if (phase.passes == DifferentiationPasses && !differentiate::IsDifferentiated(module)) continue;
    if (phase.passes == PartitionPasses && !module->hasAttr(lowering::kPartitionsAttribute)) continue;
    if (phase.passes == WeightPasses && !MultipliesWeights(module)) continue;
    if (mlir::failed(RunPasses(module, phase.passes(), target))) return mlir::failure();
    stopwatch.Finished(phase.name);
    dump.Write(std::string(phase.name) + ".mlir", [&](llvm::raw_ostream& out) { out << module << "\n"; });
  }
  return mlir::success();
}

}  // namespace

absl::StatusOr<Examined> Examine(std::string_view program, std::string_view name,
                                 const proto::CompileOptions& options) {
  const BorrowedContext borrowed(program);
  mlir::MLIRContext& context = borrowed.get();
  FERRY_ASSIGN_OR_RETURN(const mlir::OwningOpRef<mlir::ModuleOp> module, ReadProgram(program, name, context));
  Annotate(*module, options);
  const DiagnosticCollector diagnostics(context, name);
  if (mlir::failed(RunPasses(*module, LegalizingPasses(), cpu::FusionTarget()))) return diagnostics.status();
  Examined examined{.is_connected = differentiate::FindConnected(*module)};
  proto::Executable described;
  DescribeSignature(lowering::FindEntry(*module), described);
  for (const proto::TensorType& type : described.results()) {
    FERRY_ASSIGN_OR_RETURN(examined.results.emplace_back(), ShapeFromProto(type));
  }
  return examined;
}

absl::StatusOr<proto::Executable> Compile(std::string_view program, std::string_view name,
                                          const proto::CompileOptions& options, const ShapeSource& shapes,
                                          Report* report, CompileInputs inputs) {
  if (StoredProgram::IsIn(program)) {
    FERRY_ASSIGN_OR_RETURN(const StoredProgram stored, StoredProgram::Open(program, name, options, shapes));
    llvm::append_range(inputs.weights, stored.weights);
    return Compile(stored.source, name, stored.options, stored.shapes, report, std::move(inputs));
  }
  Stopwatch stopwatch(report);
  FERRY_ASSIGN_OR_RETURN(const std::vector<Target> targets, FindTargets(options));
  Dump dump(options.dump_to());

  stopwatch.Finished("start");
  inputs.on_progress("reading the program");
  const BorrowedContext borrowed(program);
  mlir::MLIRContext& context = borrowed.get();
  const bool is_partitioned = options.partitions() > 1 || (options.partitions() == 0 && options.devices_as_declared());
  absl::StatusOr<mlir::OwningOpRef<mlir::ModuleOp>> read =
      ReadProgram(program, name, context,
                  {is_partitioned ? Shardings::kResolve : Shardings::kRemove,
                   options.entry().starts_with(kGradientPrefix) || !options.derivatives().gradient().empty()});
  if (!read.ok()) return read.status();
  mlir::ModuleOp module = read->get();
  Annotate(module, options);
  dump.Write("input.mlir", [&](llvm::raw_ostream& out) { out << module << "\n"; });

  if (report) CountOps(module, *report);
  stopwatch.Finished("read");

  const DiagnosticCollector diagnostics(context, name);
  const mlir::func::FuncOp entry = lowering::FindEntry(module);
  if (!entry) return diagnostics.status();
  FERRY_RETURN_IF_ERROR(SetNames(entry, options));
  FERRY_ASSIGN_OR_RETURN(Weights weights, SetWeights(entry, std::move(inputs.weights)));
  FERRY_RETURN_IF_ERROR(options.sizes().empty() ? SetInputShapes(entry, shapes) : SetSizes(entry, options));
  proto::Executable executable;
  if (mlir::failed(SetDevices(entry, options, executable))) return diagnostics.status();
  if (!weights.empty() && executable.replicas() > 0) return InvalidArgument("weights are bound for one device only");
  DescribeForFramework(entry, executable);
  if (options.has_derivatives()) {
    FERRY_ASSIGN_OR_RETURN(const differentiate::Request request, FindDerivatives(entry, options.derivatives()));
    if (mlir::failed(differentiate::Ask(entry, request))) return diagnostics.status();
  }
  inputs.on_progress("optimizing");
  const auto* gpu = std::get_if<cuda::Target>(targets.data());
  hlo::Target device = gpu ? cuda::FusionTarget(gpu->number) : cpu::FusionTarget();
  device.quantization = {options.quantization().weight_bits(), options.quantization().activations()};
  if (!llvm::is_contained({0, 4, 8}, device.quantization.weight_bits))
    return InvalidArgument("weights are quantized to 8 or 4 bits");
  if (mlir::failed(RunPhases(module, device, dump, stopwatch))) return diagnostics.status();
  auto functions = llvm::to_vector(module.getOps<mlir::func::FuncOp>());
  llvm::erase_if(functions,
                 [first = functions[0]](mlir::func::FuncOp each) { return each != first && each.isPrivate(); });
  const mlir::func::FuncOp function = functions[0], preparation = functions.size() > 1 ? functions[1] : nullptr;

  DescribeSignature(function, executable);
  if (function->hasAttr(lowering::kSizesAttribute) &&
      (!std::holds_alternative<cpu::Target>(targets[0]) || options.interactive() || executable.replicas() > 0)) {
    return absl::UnimplementedError(
        absl::StrCat(std::string(name), ": sizes that are known only at run time are for one CPU, outside JAX"));
  }
  if (!gpu) cpu::OverlapLoops(function->getRegion(0).front());
  mlir::FailureOr<BufferAssignment> buffers =
      AssignBuffers(function, AlignmentOf(targets[0]), DonatedArguments(function), /*lodges_in_results=*/!gpu);
  if (mlir::failed(buffers)) return diagnostics.status();
  Report own_report;
  Report& listed = report ? *report : own_report;
  const StepNumbers steps = report || options.mark_steps() ? ListSteps(function, *buffers, listed) : StepNumbers();
  if (options.mark_steps()) DescribeSteps(listed, executable);
  stopwatch.Finished("buffers");

  CodeWriter writer(targets, options, std::move(weights), diagnostics, dump, inputs.on_progress, executable);
  FERRY_RETURN_IF_ERROR(writer.Write(function, *buffers, preparation, options.mark_steps() ? &steps : nullptr));
  if (report) ListReasons(function, steps, *report);
  stopwatch.Finished("code");
  if (!dump.status().ok()) return dump.status();
  return executable;
}

}  // namespace ferry
