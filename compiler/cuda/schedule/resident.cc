#include "compiler/cuda/schedule/resident.h"

#include <llvm/ADT/SetVector.h>

#include "compiler/cuda/schedule/nests.h"
#include "compiler/cuda/schedule/schedule.h"
#include "compiler/cuda/target/tuning.h"
#include "compiler/scalar/elementwise.h"
#include "mlir/hlo/analysis/access.h"

namespace ferry::cuda {
namespace {

using kernel::Expr;
using kernel::Op;
using kernel::Type;
using mlir::Operation;
using mlir::Value;

// Visits `op`, and what its loops and branches hold, but not the insides of fusions.
void VisitSteps(Operation* op, llvm::function_ref<void(Operation*)> visit) {
  op->walk<mlir::WalkOrder::PreOrder>([&](Operation* inner) {
    visit(inner);
    return hlo::IsControlFlow(inner) ? mlir::WalkResult::advance() : mlir::WalkResult::skip();
  });
}

bool IsUsedAfter(Value value, Operation* last) {
  return llvm::any_of(value.getUsers(), [&](Operation* user) {
    if (mlir::isa<hlo::ReshapeOp, hlo::ViewOp>(user)) return IsUsedAfter(user->getResult(0), last);
    return last->isBeforeInBlock(last->getBlock()->findAncestorOpInBlock(*user));
  });
}

// Where the kernel keeps a slot.
struct Place {
  Value example;
  int home = -1;    // its buffer in global memory
  int buffer = -1;  // that one, or one in shared memory or registers
  bool comes_in = false, goes_out = false;
  bool in_registers = false;  // then every thread has its own copy, and computes it
  llvm::SmallVector<Operation*, 2> writers;
};

class ResidentWriter {
 public:
  ResidentWriter(llvm::ArrayRef<Operation*> ops, const BufferAssignment& buffers, kernel::Kernel& kernel)
      : ops_(ops), buffers_(buffers), kernel_(kernel), is_loop_(mlir::isa<hlo::WhileOp>(ops[0])) {}

  std::vector<int> Lower() {
    FindPlaces();
    ChooseRegisters();
    std::vector<int> slots;
    for (auto& [slot, place] : places_) {
      place.buffer = place.home = kernel_.AddBuffer(kernel::Buffer::Kind::kArgument, buffers_.slots[slot].bytes);
      slots.push_back(slot);
    }
    stop_flag_ = kernel_.AddBuffer(kernel::Buffer::Kind::kArgument, sizeof(int32_t));
    slots.push_back(kStopFlagSlot);
    // What a loop only reads is live throughout, so nothing shares its part of the arena.
    kernel_.arguments_may_overlap = !is_loop_;
    Writer::AddLaunch(kernel_, ChooseThreads(), [&](Writer& writer) { Write(writer); });
    return slots;
  }

 private:
  Place& PlaceOf(Value value) {
    Place& place = places_[buffers_.SlotOf(value)];
    if (!place.example) place.example = value;
    return place;
  }

  void FindPlaces() {
    const llvm::SmallPtrSet<Operation*, 16> members(ops_.begin(), ops_.end());
    const auto is_made_inside = [&](Value value) {
      Operation* maker = value.getDefiningOp() ? value.getDefiningOp() : value.getParentBlock()->getParentOp();
      return !mlir::isa<hlo::ConstantOp>(maker) && members.contains(ops_[0]->getBlock()->findAncestorOpInBlock(*maker));
    };
    for (Operation* top : ops_) {
      VisitSteps(top, [&](Operation* op) {
        if (mlir::isa<hlo::ConstantOp, hlo::ReshapeOp, hlo::ViewOp>(op)) return;
        for (Value input : op->getOperands()) PlaceOf(input).comes_in |= !is_made_inside(SourceOf(input));
        for (Value result : op->getResults()) PlaceOf(result).goes_out |= op == top && IsUsedAfter(result, ops_.back());
        if (!HasNest(op) || buffers_.IsIdle(op)) return;
        steps_.push_back(op);
        for (Value result : op->getResults()) PlaceOf(result).writers.push_back(op);
      });
    }
  }

  bool IsRepeated(Operation* op) {
    return llvm::all_of(op->getResults(), [&](Value result) { return PlaceOf(result).in_registers; });
  }

  // A tiny value is in registers if every op that writes it is cheap, and writes only such values.
  void ChooseRegisters() {
    for (auto& [slot, place] : places_) {
      const int64_t size = hlo::SizeOf(place.example);
      place.in_registers = size > 0 && size <= kMaxRegisterElements && llvm::all_of(place.writers, [](Operation* op) {
                             const Extent extent = ExtentOf(op);
                             return extent.points * extent.steps <= kMaxRepeatedSteps;
                           });
    }
    for (bool changed = true; std::exchange(changed, false);) {
      for (Operation* op : steps_) {
        if (IsRepeated(op)) continue;
        for (Value result : op->getResults()) changed |= std::exchange(PlaceOf(result).in_registers, false);
      }
    }
  }

  int ChooseThreads() {
    int64_t wanted = 1;
    for (Operation* op : steps_) {
      const Extent extent = ExtentOf(op);
      if (IsRepeated(op) || extent.points * extent.steps <= kMaxRegisterElements) continue;
      const bool shares_steps = mlir::isa<hlo::FusionOp>(op) && !extent.collides;
      wanted = std::max({wanted, int64_t{kWarpThreads},
                         extent.points * (shares_steps ? std::max<int64_t>(extent.steps / kChunkSteps, 1) : 1)});
    }
    if (!is_loop_ && wanted > 1) return kBlockThreads;  // so that it can share a launch
    return std::min<int>(kMaxResidentThreads, llvm::PowerOf2Ceil(wanted));
  }

  // The smallest values get shared memory first. One that is in global memory anyway moves only for a loop.
  void AllocatePlaces() {
    auto by_size = llvm::to_vector(llvm::make_pointer_range(llvm::make_second_range(places_)));
    std::ranges::sort(by_size, {}, [](Place* place) { return std::pair(hlo::BytesOf(place->example), place->home); });
    int64_t room = kKeptSharedBytes;
    for (Place* place : by_size) {
      const int64_t bytes = static_cast<int64_t>(llvm::alignTo(hlo::BytesOf(place->example), kVectorBytes));
      const bool is_quick_to_move = is_loop_ && hlo::SizeOf(place->example) <= kMinSplitSteps * writer_->threads();
      if (place->in_registers) {
        place->buffer =
            writer_->NewRegisters(scalar::StorageType(hlo::ElementTypeOf(place->example)), hlo::SizeOf(place->example));
      } else if (bytes > 0 && bytes <= room && (is_quick_to_move || (!place->comes_in && !place->goes_out))) {
        place->buffer = writer_->NewShared(bytes);
        room -= bytes;
      }
    }
  }

  void Write(Writer& writer) {
    writer_ = &writer;
    if (is_loop_) trips_.emplace(writer, Values{writer.builder().Int(Type::kI32, 0)});
    AllocatePlaces();
    for (auto& [slot, place] : places_) {
      if (place.buffer == place.home || !place.comes_in) continue;
      Touch({{slot, place.home}}, place.in_registers ? Memories() : Memories{{slot, place.buffer}});
      WriteNest(CopyNest(place.home, place.buffer, place.example, writer.builder()),
                Team(writer, place.in_registers ? Scope::kThread : Scope::kBlock));
    }
    for (Operation* op : ops_) WriteOp(op);
    for (auto& [slot, place] : places_) {
      if (place.buffer == place.home || !place.goes_out || place.writers.empty()) continue;
      Touch(MemoriesOf(place.example), {{slot, place.home}});
      WriteNest(CopyNest(place.buffer, place.home, place.example, writer.builder()), Team(writer, Scope::kBlock));
    }
  }

  //===--- Barriers ---===//

  using Memory = std::pair<int, int>;  // a slot, and one of its buffers
  using Memories = llvm::SmallVector<Memory>;

  Memories MemoriesOf(mlir::ValueRange values) {
    Memories memories;
    for (Value value : values) {
      if (!PlaceOf(value).in_registers) memories.emplace_back(buffers_.SlotOf(value), PlaceOf(value).buffer);
    }
    return memories;
  }

  bool Overlap(Memory a, Memory b) {
    const Slot &x = buffers_.slots[a.first], &y = buffers_.slots[b.first];
    const auto is_in_arena = [&](Memory memory, const Slot& slot) {
      return slot.kind == Slot::Kind::kArena && memory.second == places_[memory.first].home;
    };
    return a == b || (is_in_arena(a, x) && is_in_arena(b, y) && x.position < y.position + y.bytes &&
                      y.position < x.position + x.bytes);
  }

  // Call before each access. Adds a barrier if it might conflict with one that another thread has made since the last.
  void Touch(const Memories& reads, const Memories& writes) {
    const auto meet = [&](llvm::ArrayRef<Memory> now, const auto& before) {
      return llvm::any_of(now, [&](Memory a) { return llvm::any_of(before, [&](Memory b) { return Overlap(a, b); }); });
    };
    if (meet(reads, written_) || meet(writes, written_) || meet(writes, read_)) Synchronize();
    read_.insert_range(reads);
    written_.insert_range(writes);
  }

  void Synchronize() {
    if (!read_.empty() || !written_.empty()) writer_->Barrier();
    read_.clear();
    written_.clear();
  }

  //===--- Ops ---===//

  void WriteBlock(mlir::Block& block) {
    for (Operation& op : block.without_terminator()) WriteOp(&op);
  }

  void WriteOp(Operation* op) {
    if (buffers_.IsIdle(op)) return;
    if (auto loop = mlir::dyn_cast<hlo::WhileOp>(op)) return WriteWhile(loop);
    if (auto choice = mlir::dyn_cast<hlo::CaseOp>(op)) return WriteCase(choice);
    auto nest = NestOf(op, [&](Value value) { return PlaceOf(value).buffer; }, writer_->builder());
    if (!nest) return;
    Touch(MemoriesOf(op->getOperands()), MemoriesOf(op->getResults()));
    WriteNest(std::move(*nest), Team(*writer_, IsRepeated(op) ? Scope::kThread : Scope::kBlock));
  }

  Expr ReadScalar(Value value, Type type) {
    Touch(MemoriesOf(value), {});
    return writer_->Let(writer_->Load(PlaceOf(value).buffer, type, writer_->builder().Index(0)));
  }

  void WriteWhile(hlo::WhileOp loop) {
    Synchronize();
    llvm::SetVector<Memory> read, written;  // by the condition, which is also the last thing that the loop does
    writer_->While(
        [&] {
          mlir::Block& condition = loop.getCondition().front();
          WriteBlock(condition);
          const Expr flag = ReadScalar(condition.back().getOperand(0), Type::kI8);
          std::tie(read, written) = std::pair(read_, written_);
          return Apply(Op::kNe, {flag, ConstantLike(flag, 0)});
        },
        [&] {
          WriteBlock(loop.getBody().front());
          Synchronize();
          PollStopFlag();
        });
    std::tie(read_, written_) = std::pair(read, written);
  }

  // One thread reads the flag, so that all of them agree on it.
  void PollStopFlag() {
    kernel::Builder& builder = writer_->builder();
    const Expr trips = trips_->values()[0], zero = builder.Index(0);
    trips_->Set({(trips + ConstantLike(trips, 1)) & ConstantLike(trips, kTripsPerPoll - 1)});
    writer_->If(Apply(Op::kEq, {trips, ConstantLike(trips, 0)}), [&] {
      writer_->WithScratch([&] {
        const int seen = writer_->NewShared(sizeof(int32_t));
        writer_->If(IsBelow(writer_->thread(), 1),
                    [&] { writer_->Store(seen, zero, writer_->AtomicLoad(stop_flag_, Type::kI32, zero)); });
        writer_->Barrier();
        const Expr flag = writer_->Let(writer_->Load(seen, Type::kI32, zero));
        writer_->Barrier();
        writer_->ReturnIf(Apply(Op::kNe, {flag, ConstantLike(flag, 0)}));
      });
    });
  }

  void WriteCase(hlo::CaseOp choice) {
    const Expr index = ReadScalar(choice.getIndex(), Type::kI32);
    const Expr chosen = Apply(Op::kMinU, {index, ConstantLike(index, choice.getNumRegions() - 1)});
    Synchronize();
    for (mlir::Region& branch : choice.getBranches()) {
      writer_->If(Apply(Op::kEq, {chosen, ConstantLike(index, branch.getRegionNumber())}), [&] {
        WriteBlock(branch.front());
        Synchronize();
      });
    }
  }

  const llvm::ArrayRef<Operation*> ops_;
  const BufferAssignment& buffers_;
  kernel::Kernel& kernel_;
  const bool is_loop_;
  llvm::MapVector<int, Place> places_;  // by slot
  std::vector<Operation*> steps_;       // the ops that compute
  int stop_flag_ = -1;
  Writer* writer_ = nullptr;
  std::optional<Registers> trips_;          // since the last poll
  llvm::SetVector<Memory> read_, written_;  // since the last barrier
};

}  // namespace

bool FitsInBlock(Operation* top, const BufferAssignment& buffers) {
  const bool is_loop = mlir::isa<hlo::WhileOp>(top);
  bool fits = true;
  int64_t ops = 0;
  llvm::DenseSet<int> slots;
  VisitSteps(top, [&](Operation* op) {
    if (!fits || buffers.IsIdle(op)) return;
    for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults())) slots.insert(buffers.SlotOf(value));
    if (!HasNest(op)) {
      fits = mlir::isa<hlo::CaseOp>(op) || (is_loop && mlir::isa<hlo::WhileOp>(op));
      return;
    }
    const Extent extent = ExtentOf(op);
    fits = extent.work <= (is_loop ? kMaxWorkInLoop : kMaxWorkInRun) &&
           (!extent.collides || extent.steps <= kMaxSerialScatter) && ++ops <= (is_loop ? kMaxOpsInLoop : kMaxOpsInRun);
  });
  return fits && slots.size() < kMaxParameters / (is_loop ? 1 : kMaxOpsInRun);
}

std::vector<int> LowerResident(llvm::ArrayRef<Operation*> ops, const BufferAssignment& buffers,
                               kernel::Kernel& kernel) {
  return ResidentWriter(ops, buffers, kernel).Lower();
}

}  // namespace ferry::cuda
