#include "compiler/run_preparation.h"

#include <map>

#include "mlir/hlo/analysis/access.h"
#include "runtime/cpu/cpu_device.h"
#include "runtime/io/file.h"
#include "runtime/library/library.h"
#include "runtime/os/process_limits.h"
#include "runtime/os/status.h"

namespace ferry {
namespace {

// The allocator would keep a large block, and malloc the pages of a small one.
void GiveBack(Buffer buffer) {
  if (buffer.IsSoleOwner()) DiscardPages(buffer);
  buffer = {};
  HostAllocator::Default().Trim();
}

class Discarder final : public RunObserver {
 public:
  void After(int step, Buffer buffer) { waiting_.emplace(step, std::move(buffer)); }

  void StepBegins(int64_t step) override {
    for (; !waiting_.empty() && waiting_.begin()->first < step; waiting_.erase(waiting_.begin()))
      GiveBack(std::move(waiting_.begin()->second));
  }
  void TaskBegins(int /*thread*/) override {}
  void TaskEnds(int /*thread*/) override {}

 private:
  std::multimap<int, Buffer> waiting_;
};

}  // namespace

std::vector<int> LastReads(mlir::func::FuncOp function, const BufferAssignment& buffers, const StepNumbers& steps) {
  std::vector<int> last_reads(function.getNumArguments());
  int last = 0;
  for (mlir::Operation& op : function.front()) {
    op.walk([&](mlir::Operation* inner) { last = std::max(last, steps.lookup(inner)); });
    for (const mlir::Value input : hlo::InputsOf(&op)) {
      const Slot& slot = buffers.slots[buffers.SlotOf(input)];
      if (slot.kind == Slot::Kind::kParameter) last_reads[slot.position] = last;
    }
  }
  return last_reads;
}

absl::StatusOr<std::vector<Tensor>> RunPreparation(const proto::Executable& code, std::vector<Tensor> arguments,
                                                   const std::vector<int>& last_reads) {
  const DeviceOptions whatever_the_environment = {.threads = UsableCpuCount(), .flush_subnormals = false};
  FERRY_ASSIGN_OR_RETURN(const auto device,
                         cpu::CpuPlatform(library::FindRoutine).OpenDevice(0, whatever_the_environment));
  FERRY_ASSIGN_OR_RETURN(const auto loaded, device->Load(code));
  Discarder discarder;
  for (auto [argument, last_read] : llvm::zip(arguments, last_reads)) {
    const Buffer& memory = argument.buffer();
    discarder.After(last_read, memory);
    argument = Tensor(Shape(ElementType::kU8, {memory.size()}), Buffer(memory.data(), memory.size()));
  }
  FERRY_ASSIGN_OR_RETURN(std::vector<Tensor> results, loaded->Run(arguments, {.observer = &discarder}));
  discarder.StepBegins(INT64_MAX);
  for (Tensor& result : results) result = Tensor(result.shape(), result.buffer());
  return results;
}

int64_t MoveIntoPool(Tensor& tensor, ConstantPool& pool) {
  constexpr int64_t kPieceBytes = 4 << 20;
  Buffer memory = std::exchange(tensor, {}).buffer();
  const int64_t position = pool.Add({});
  for (int64_t done = 0; done < memory.size(); done += kPieceBytes) {
    const Buffer piece(memory.data() + done, std::min(kPieceBytes, memory.size() - done));
    pool.Add(BytesOf(piece));
    if (memory.IsSoleOwner()) DiscardPages(piece);
  }
  GiveBack(std::move(memory));
  return position;
}

}  // namespace ferry
