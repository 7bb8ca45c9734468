#include "compiler/code_writer.h"

#include "compiler/codegen/describe.h"
#include "compiler/cpu/backend.h"
#include "compiler/cuda/backend.h"
#include "compiler/cuda/target/tuning.h"
#include "compiler/report/cost.h"
#include "compiler/run_preparation.h"
#include "mlir/fusion/storage.h"
#include "mlir/lowering/core/entry.h"
#include "runtime/os/abi.h"
#include "runtime/os/process_limits.h"
#include "runtime/os/status.h"

namespace ferry {
namespace {

using mlir::func::FuncOp;

llvm::ArrayRef<int64_t> CapturedBy(FuncOp preparation) {
  return preparation->getAttrOfType<mlir::DenseI64ArrayAttr>(lowering::kCapturedAttribute).asArrayRef();
}

// No host ever sees a preparation's arrays.
void DescribeAsBytes(mlir::ValueRange values, google::protobuf::RepeatedPtrField<proto::TensorType>& types) {
  for (const mlir::Value value : values) {
    proto::TensorType& type = *types.Add();
    type.set_element_type("ui8");
    type.add_dims(hlo::BytesOf(value));
  }
}

void DescribePreparation(FuncOp preparation, bool takes_arguments, proto::Executable& stage) {
  stage.set_entry(preparation.getName().str());
  DescribeAsBytes(preparation.front().back().getOperands(), *stage.mutable_results());
  if (!takes_arguments) return;
  DescribeAsBytes(preparation.getArguments(), *stage.mutable_parameters());
  for (const int64_t number : CapturedBy(preparation)) stage.add_captured(static_cast<int32_t>(number));
}

// The first target whose code this machine can run, so that all such machines get the same bits; or else its own.
absl::StatusOr<Target> RunnableTarget(llvm::ArrayRef<Target> targets) {
  FERRY_ASSIGN_OR_RETURN(cpu::Target host, cpu::FindTarget("", ""));
  host.threads = UsableCpuCount();
  for (const Target& each : targets) {
    cpu::Target target = std::get<cpu::Target>(each);
    target.threads = host.threads;
    target.has_unwind_tables = false;
    if (target.triple == host.triple && (target.required_features & ~host.required_features) == 0) return target;
  }
  return host;
}

}  // namespace

int64_t AlignmentOf(const Target& target) {
  return std::holds_alternative<cuda::Target>(target) ? cuda::kBufferAlignment : abi::kAlignment;
}

CodeWriter::CodeWriter(llvm::ArrayRef<Target> targets, const proto::CompileOptions& options, Weights weights,
                       const DiagnosticCollector& diagnostics, Dump& dump,
                       llvm::function_ref<void(const std::string&)> on_progress, proto::Executable& executable)
    : targets_(targets),
      options_(options),
      diagnostics_(diagnostics),
      dump_(dump),
      on_progress_(on_progress),
      executable_(executable),
      pool_(*executable.mutable_constants(), AlignmentOf(targets[0])),
      weights_(std::move(weights)) {
  for (int64_t number = 0; proto::TensorType& parameter : *executable.mutable_parameters()) {
    if (parameter.element_type() != "token") parameter.set_is_weight(weights_.contains(number++));
  }
  if (options.weights_at_load()) weights_.clear();
}

absl::Status CodeWriter::Write(FuncOp function, BufferAssignment& buffers, FuncOp preparation,
                               const StepNumbers* steps) {
  if (!weights_.empty()) {
    // Growing would hold the pool twice. What is never written costs no memory.
    int64_t most = 0;
    for (const Slot& slot : buffers.slots)
      most += slot.kind == Slot::Kind::kArena ? 0 : slot.bytes + AlignmentOf(targets_[0]);
    executable_.mutable_constants()->reserve(most);
  }
  const bool carries = preparation && (options_.carry_prepared() || options_.for_library()) &&
                       std::holds_alternative<cpu::Target>(targets_[0]);
  if (carries) FERRY_RETURN_IF_ERROR(CarryPrepared(function, preparation, buffers));
  EmbedWeights(function, llvm::to_vector(llvm::seq<int64_t>(function.getNumArguments())), buffers);
  DescribeAliases(buffers, executable_);
  FERRY_RETURN_IF_ERROR(WriteStage(targets_[0], function, buffers, steps, pool_, executable_));
  FERRY_RETURN_IF_ERROR(WriteFallbacks(function, buffers));
  if (preparation && !carries) FERRY_RETURN_IF_ERROR(WritePreparation(preparation));
  DescribeWeights();
  return absl::OkStatus();
}

absl::Status CodeWriter::WriteStage(const Target& target, FuncOp function, BufferAssignment& buffers,
                                    const StepNumbers* steps, ConstantPool& pool, proto::Executable& stage) const {
  const Cost cost = CostOf(function);
  stage.mutable_cost()->set_flops(cost.flops);
  stage.mutable_cost()->set_bytes(cost.bytes);
  if (const auto* gpu = std::get_if<cuda::Target>(&target)) {
    on_progress_("generating code");
    pool.Place(buffers, 0);
    return cuda::GenerateCode(function, buffers, *gpu, diagnostics_, dump_, stage);
  }
  const auto& cpu = std::get<cpu::Target>(target);
  on_progress_("generating code for " + cpu.cpu);
  pool.Place(buffers, hlo::kMaxSmallBytes + 1);
  cpu::GenerateCode(function, buffers, steps, cpu, options_.interactive(), dump_, stage);
  return absl::OkStatus();
}

absl::Status CodeWriter::WriteFallbacks(FuncOp function, BufferAssignment& buffers) {
  for (const Target& target : targets_.drop_front()) {
    proto::Executable other;
    FERRY_RETURN_IF_ERROR(WriteStage(target, function, buffers, nullptr, pool_, other));
    executable_.set_arena_bytes(std::max(executable_.arena_bytes(), other.arena_bytes()));
    executable_.set_worker_scratch_bytes(std::max(executable_.worker_scratch_bytes(), other.worker_scratch_bytes()));
    executable_.add_fallbacks()->Swap(other.mutable_cpu());
  }
  return absl::OkStatus();
}

absl::Status CodeWriter::WritePreparation(FuncOp preparation) {
  executable_.set_run_constants_bytes(std::ssize(executable_.constants()));
  DescribePreparation(preparation, /*takes_arguments=*/weights_.empty(), *executable_.mutable_preparation());
  mlir::FailureOr<BufferAssignment> buffers = AssignBuffers(preparation, AlignmentOf(targets_[0]));
  if (mlir::failed(buffers)) return diagnostics_.status();
  EmbedWeights(preparation, CapturedBy(preparation), *buffers);
  return WriteStage(targets_[0], preparation, *buffers, nullptr, pool_, *executable_.mutable_preparation());
}

// Runs `preparation` here, and makes constants of the last parameters in `buffers`, which are for its results.
absl::Status CodeWriter::CarryPrepared(FuncOp function, FuncOp preparation, BufferAssignment& buffers) {
  FERRY_ASSIGN_OR_RETURN(const Target here, RunnableTarget(targets_));
  proto::Executable code;
  DescribePreparation(preparation, /*takes_arguments=*/true, code);
  mlir::FailureOr<BufferAssignment> own_buffers = AssignBuffers(preparation, AlignmentOf(here));
  if (mlir::failed(own_buffers)) return diagnostics_.status();
  Report listing;
  const StepNumbers steps = ListSteps(preparation, *own_buffers, listing);
  ConstantPool own_pool(*code.mutable_constants(), AlignmentOf(here));
  FERRY_RETURN_IF_ERROR(WriteStage(here, preparation, *own_buffers, &steps, own_pool, code));

  std::vector<Tensor> arguments;
  for (const int64_t number : CapturedBy(preparation)) {
    const bool is_spent = options_.for_library() && function.getArgument(number).use_empty();
    arguments.push_back(is_spent ? std::exchange(weights_.at(number), {}) : weights_.at(number));
  }
  on_progress_("preparing the weights");
  FERRY_ASSIGN_OR_RETURN(std::vector<Tensor> results,
                         RunPreparation(code, std::move(arguments), LastReads(preparation, *own_buffers, steps)));
  const int64_t first = function.getNumArguments() - preparation.getNumResults();
  for (Slot& slot : buffers.own_slots()) {
    if (slot.kind != Slot::Kind::kParameter || slot.position < first) continue;
    slot = {Slot::Kind::kConstant, slot.bytes, MoveIntoPool(results[slot.position - first], pool_)};
  }
  return absl::OkStatus();
}

void CodeWriter::EmbedWeights(FuncOp function, llvm::ArrayRef<int64_t> origins, BufferAssignment& buffers) {
  std::vector<int64_t> numbers;
  for (int64_t next = 0; const int64_t origin : origins) numbers.push_back(weights_.contains(origin) ? -1 : next++);
  for (Alias& alias : buffers.aliases) alias.parameter = numbers[alias.parameter];
  for (Slot& slot : buffers.own_slots()) {
    if (slot.kind != Slot::Kind::kParameter) continue;
    if (numbers[slot.position] >= 0) {
      slot.position = numbers[slot.position];
    } else {
      const bool is_read = !function.getArgument(slot.position).use_empty();
      slot = {Slot::Kind::kConstant, slot.bytes, is_read ? PositionOf(origins[slot.position]) : 0};
    }
  }
}

int64_t CodeWriter::PositionOf(int64_t weight) {
  const auto [entry, is_new] = positions_.try_emplace(weight);
  if (is_new) entry->second = MoveIntoPool(weights_.at(weight), pool_);
  return entry->second;
}

// A .ferry file keeps them all, to be compiled again.
void CodeWriter::DescribeWeights() {
  google::protobuf::RepeatedPtrField<proto::TensorType> all;
  all.Swap(executable_.mutable_parameters());
  for (int32_t number = -1; proto::TensorType& type : all) {
    if (type.element_type() == "token" || !weights_.contains(++number)) {
      executable_.add_parameters()->Swap(&type);
      continue;
    }
    proto::Weight& weight = *executable_.add_weights();
    weight.mutable_type()->Swap(&type);
    weight.set_parameter(number);
    weight.set_position(options_.for_library() && !positions_.contains(number) ? -1 : PositionOf(number));
  }
}

}  // namespace ferry
