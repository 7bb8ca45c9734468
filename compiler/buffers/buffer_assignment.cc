// Works like a register allocator: copy everywhere, which is always right, then merge the two sides of each copy whose
// lifetimes do not overlap.

#include "compiler/buffers/buffer_assignment.h"

#include <deque>
#include <map>

#include <mlir/IR/Builders.h>

#include "compiler/buffers/arena.h"
#include "mlir/fusion/storage.h"
#include "mlir/hlo/analysis/access.h"
#include "mlir/hlo/ir/overlap.h"
#include "mlir/hlo/ir/reasons.h"
#include "mlir/io/diagnostics.h"

namespace ferry {
namespace {

using mlir::Operation;
using mlir::Value;

constexpr int64_t kMaxLocalTotal = 64 << 10;
constexpr int64_t kMinReusedBytes = 256 << 10;  // smaller arrays save little, and their short rows would need masks
constexpr int64_t kMaxBufferBytes = int64_t{1} << 44;  // keeps sums of sizes from overflowing

struct Copies {
  std::vector<hlo::CopyOp> all;
  std::vector<std::pair<Value, Value>> same_buffer;
};

// In front of `place`, or else of the operand's owner.
Value CopyOperand(mlir::OpOperand& operand, Copies& copies, Operation* place = nullptr) {
  mlir::OpBuilder builder(place ? place : operand.getOwner());
  const Value value = operand.get();
  operand.set(
      copies.all.emplace_back(hlo::CopyOp::create(builder, operand.getOwner()->getLoc(), value.getType(), value)));
  return operand.get();
}

void CopyYields(mlir::Block& block, Copies& copies) {
  Operation* yield = block.getTerminator();
  // State that moves to another position is saved first, since its own buffer is about to be written.
  for (mlir::OpOperand& operand : yield->getOpOperands()) {
    auto state = mlir::dyn_cast<mlir::BlockArgument>(SourceOf(operand.get()));
    if (state && state.getOwner() == &block && state.getArgNumber() != operand.getOperandNumber())
      CopyOperand(operand, copies);
  }
  for (auto [operand, result] : llvm::zip(yield->getOpOperands(), block.getParentOp()->getResults())) {
    copies.same_buffer.emplace_back(CopyOperand(operand, copies), result);
  }
}

// The copies of inner regions come first, so that they have the first claim to be removed.
void InsertCopies(mlir::Block& block, Copies& copies) {
  for (Operation& op : block) {
    if (auto loop = mlir::dyn_cast<hlo::WhileOp>(op)) {
      for (mlir::Region& region : op.getRegions()) {
        InsertCopies(region.front(), copies);
        for (auto [state, result] : llvm::zip(region.getArguments(), op.getResults()))
          copies.same_buffer.emplace_back(state, result);
      }
      CopyYields(loop.getBody().front(), copies);
    } else if (mlir::isa<hlo::CaseOp>(op)) {
      for (mlir::Region& branch : op.getRegions()) {
        InsertCopies(branch.front(), copies);
        CopyYields(branch.front(), copies);
      }
    }
  }
  llvm::DenseMap<Operation*, Operation*> starts;  // overlapping loops all start with the first
  for (Operation& op : block) {
    for (Operation* loop : hlo::OverlappingFrom(&op)) starts[loop] = &op;
    for (size_t i = 0; i < hlo::OverwrittenBy(&op).size(); ++i) {
      copies.same_buffer.emplace_back(CopyOperand(op.getOpOperand(i), copies, starts.lookup(&op)), op.getResult(i));
    }
    if (!hlo::SpoilsOperands(&op)) continue;
    for (mlir::OpOperand& operand : op.getOpOperands()) CopyOperand(operand, copies);
  }
}

bool CanOverwrite(Operation* op, Value input, Value result);

// The stage that makes the result must be the only one to read the input.
bool CanOverwriteByRows(hlo::RowFusionOp group, Value input, mlir::OpResult result) {
  mlir::Block& body = group.getBody().front();
  const Value made = body.back().getOperand(result.getResultNumber());
  return llvm::all_of(llvm::zip(group.getOperands(), body.getArguments()), [&](auto each) {
    const auto [operand, argument] = each;
    return SourceOf(operand) != input || (argument.hasOneUse() && *argument.user_begin() == made.getDefiningOp() &&
                                          CanOverwrite(made.getDefiningOp(), argument, made));
  });
}

bool CanOverwriteInRoutine(Value input, mlir::OpResult result) {
  const mlir::OpOperand* replaceable = hlo::ReplaceableBy(result);
  return replaceable && llvm::all_of(result.getOwner()->getOpOperands(), [&](mlir::OpOperand& operand) {
           return (SourceOf(operand.get()) == input) == (&operand == replaceable);
         });
}

// Whether `op` may write `result` over `input` while it reads it.
bool CanOverwrite(Operation* op, Value input, Value result) {
  if (mlir::isa_and_present<hlo::CopyOp>(op)) return true;
  if (auto group = mlir::dyn_cast_if_present<hlo::RowFusionOp>(op))
    return CanOverwriteByRows(group, input, mlir::cast<mlir::OpResult>(result));
  auto fusion = mlir::dyn_cast_if_present<hlo::FusionOp>(op);
  if (!fusion)
    return op && op == result.getDefiningOp() && CanOverwriteInRoutine(input, mlir::cast<mlir::OpResult>(result));
  if (const mlir::OperandRange targets = hlo::OverwrittenBy(op); !targets.empty()) {
    return targets[mlir::cast<mlir::OpResult>(result).getResultNumber()] == input;
  }
  return llvm::all_of(hlo::AccessesOf(fusion), [&](const auto& read) {
    const Value operand = op->getOperand(mlir::cast<mlir::BlockArgument>(read.first).getArgNumber());
    return SourceOf(operand) != input || read.second.aligned;
  });
}

// A stretch of time in which a buffer holds a value.
struct Turn {
  Value value;
  Interval interval;
};

// Values that take turns in one buffer.
struct Group {
  std::multimap<int, Turn> by_start;
  Slot slot;
};

class Coalescer {
 public:
  explicit Coalescer(const Liveness& liveness) : liveness_(liveness) {
    for (const auto& [value, lifetime] : liveness.lifetimes()) {
      group_of_[value] = static_cast<int>(groups_.size());
      groups_.push_back({.slot = {.kind = Slot::Kind::kArena, .bytes = hlo::BytesOf(value)}});
      for (const Interval interval : lifetime) groups_.back().by_start.emplace(interval.start, Turn{value, interval});
    }
  }

  Group& GroupOf(Value value) { return groups_[group_of_.at(SourceOf(value))]; }
  std::vector<Group>& groups() { return groups_; }

  void Merge(Value a, Value b) {
    Group *small = &GroupOf(a), *large = &GroupOf(b);
    if (small == large) return;
    if (small->by_start.size() > large->by_start.size()) std::swap(small, large);
    if (small->slot.kind != Slot::Kind::kArena) large->slot = small->slot;
    for (const auto& [start, turn] : small->by_start) group_of_[turn.value] = static_cast<int>(large - groups_.data());
    large->by_start.merge(small->by_start);
  }

  bool CanMerge(Value a, Value b) {
    return &GroupOf(a) != &GroupOf(b) && Compatible(GroupOf(a).slot, GroupOf(b).slot) && TakeTurns(a, b);
  }

  bool TakeTurns(Value a, Value b) {
    const Group *small = &GroupOf(a), *large = &GroupOf(b);
    if (small->by_start.size() > large->by_start.size()) std::swap(small, large);
    return llvm::all_of(small->by_start, [&](const auto& member) {
      const auto next = large->by_start.upper_bound(member.first);
      return (next == large->by_start.end() || Precedes(member.second, next->second)) &&
             (next == large->by_start.begin() || Precedes(std::prev(next)->second, member.second));
    });
  }

 private:
  // Parameters and constants are read-only, and a small value is better off in registers than in a result.
  static bool Compatible(const Slot& a, const Slot& b) {
    if (a.kind != Slot::Kind::kArena) return b.kind == Slot::Kind::kArena && Compatible(b, a);
    return b.kind == Slot::Kind::kArena || (b.kind == Slot::Kind::kResult && b.bytes > hlo::kMaxSmallBytes);
  }

  bool Precedes(const Turn& early, const Turn& late) const {
    const Interval first = early.interval, second = late.interval;
    if (first.end != second.start) return first.end < second.start;
    return first.start < second.start && CanOverwrite(liveness_.OpAt(second.start), early.value, late.value);
  }

  const Liveness& liveness_;
  std::vector<Group> groups_;
  llvm::DenseMap<Value, int> group_of_;
};

void PinSlots(mlir::func::FuncOp function, const Liveness& liveness, Coalescer& coalescer) {
  auto pin_in_order = [&](mlir::ValueRange values, Slot::Kind kind) {
    for (auto [number, value] : llvm::enumerate(values)) {
      coalescer.GroupOf(value).slot = {
          .kind = kind, .bytes = hlo::BytesOf(value), .position = static_cast<int64_t>(number)};
    }
  };
  pin_in_order(function.getArguments(), Slot::Kind::kParameter);
  pin_in_order(function.front().getTerminator()->getOperands(), Slot::Kind::kResult);
  for (const auto& [value, lifetime] : liveness.lifetimes()) {
    if (auto constant = value.getDefiningOp<hlo::ConstantOp>()) {
      coalescer.GroupOf(value).slot = {
          .kind = Slot::Kind::kConstant, .bytes = hlo::BytesOf(value), .data = constant.getValue()};
    }
  }
}

// Puts a copy in the place of each donated argument. Unlike the argument, it may be overwritten.
std::vector<hlo::CopyOp> CopyDonated(mlir::func::FuncOp function, llvm::ArrayRef<int64_t> donated) {
  auto builder = mlir::OpBuilder::atBlockBegin(&function.front());
  std::vector<hlo::CopyOp> copies;
  for (const int64_t number : donated) {
    Value argument = function.getArgument(number);
    if (argument.use_empty()) continue;
    copies.push_back(hlo::CopyOp::create(builder, argument.getLoc(), argument.getType(), argument));
    argument.replaceAllUsesExcept(copies.back(), copies.back());
  }
  return copies;
}

// Finds each of `donated` a result to live in. One that finds none goes back to being its argument.
std::vector<Alias> AliasDonated(llvm::ArrayRef<hlo::CopyOp> donated, mlir::ValueRange results, const Liveness& liveness,
                                Coalescer& coalescer) {
  constexpr int kMaxTries = 8;  // keeps the search linear
  llvm::DenseMap<mlir::Type, std::deque<Value>> free_results;
  for (Value result : donated.empty() ? mlir::ValueRange() : results) free_results[result.getType()].push_back(result);
  auto is_result = [&](Value value) { return coalescer.GroupOf(value).slot.kind == Slot::Kind::kResult; };
  auto is_alone = [&](Value value) {
    return llvm::all_of(coalescer.GroupOf(value).by_start,
                        [&](const auto& turn) { return turn.second.value == value; });
  };
  auto move_to = [&](Value value, Value result) {
    if (hlo::BytesOf(value) <= hlo::kMaxSmallBytes && !is_alone(value))
      return false;  // state that belongs in registers
    if (is_result(value) || !is_result(result) || !coalescer.TakeTurns(value, result)) return false;
    coalescer.Merge(value, result);
    return true;
  };
  // Best is a result of the op that reads it last, which then writes what it has in cache. Of several, callers expect
  // state to keep its order: the second donated array of a type becomes the second result of that type.
  for (const bool in_order : {true, false}) {
    llvm::DenseMap<mlir::Type, size_t> counts;
    for (hlo::CopyOp copy : donated) {
      const std::deque<Value>& alike = free_results[copy.getType()];
      const size_t place = counts[copy.getType()]++;
      Operation* reader = liveness.OpAt(liveness.lifetimes().lookup(copy).back().end);
      for (Value made : reader ? reader->getResults() : mlir::ValueRange()) {
        const bool is_next = place < alike.size() && &coalescer.GroupOf(made) == &coalescer.GroupOf(alike[place]);
        if (made.getType() == copy.getType() && is_next == in_order) move_to(copy, made);
      }
    }
  }
  std::vector<Alias> aliases;
  for (hlo::CopyOp copy : donated) {
    std::deque<Value>& candidates = free_results[copy.getType()];
    for (int tries = 0; tries < kMaxTries && !is_result(copy) && !candidates.empty(); ++tries) {
      if (!move_to(copy, candidates.front())) candidates.push_back(candidates.front());
      candidates.pop_front();
    }
    if (is_result(copy)) {
      aliases.push_back({coalescer.GroupOf(copy.getInput()).slot.position, coalescer.GroupOf(copy).slot.position});
    } else if (is_alone(copy)) {
      coalescer.Merge(copy, copy.getInput());
    }
  }
  return aliases;
}

// The operands that are worth trying as the place of a large result.
mlir::ValueRange PlacesFor(mlir::OpResult result) {
  Operation* op = result.getOwner();
  if (mlir::OpOperand* operand = hlo::ReplaceableBy(result))
    return op->getOperands().slice(operand->getOperandNumber(), 1);
  auto fusion = mlir::dyn_cast<hlo::FusionOp>(op);
  if (!fusion ||
      llvm::any_of(fusion.getBody().front(), llvm::IsaPred<hlo::DotOp, hlo::ReduceOp, hlo::ScatterOp, hlo::ScanOp>))
    return {};
  return op->getOperands();
}

// An elementwise fusion or a routine writes over what it is the last to read, which saves memory and traffic to it.
void ReuseInputs(mlir::func::FuncOp function, Coalescer& coalescer) {
  function.walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
    for (const mlir::OpResult result : op->getResults()) {
      const mlir::ValueRange places = hlo::BytesOf(result) < kMinReusedBytes ? mlir::ValueRange() : PlacesFor(result);
      const auto spent = llvm::find_if(places, [&](Value input) {
        return hlo::SizeOf(input) == hlo::SizeOf(result) && hlo::BytesOf(input) == hlo::BytesOf(result) &&
               coalescer.CanMerge(input, result);
      });
      if (spent != places.end()) coalescer.Merge(*spent, result);
    }
    return mlir::isa<hlo::FusionOp, hlo::RowFusionOp>(op) ? mlir::WalkResult::skip() : mlir::WalkResult::advance();
  });
}

// The memory and the time that a group takes.
ArenaBlock BlockOf(const Group& group, const Liveness& liveness) {
  int end = 0;
  for (const auto& [start, turn] : group.by_start) end = std::max(end, turn.interval.end);
  const auto& [start, first] = *group.by_start.begin();
  const Interval span = liveness.WithOverlaps({start, end});
  return {.first_use = span.start,
          .last_use = span.end,
          .bytes = group.slot.bytes,
          .element_bytes = hlo::ElementBytes(hlo::ElementTypeOf(first.value))};
}

// Temporaries that are dead before a result is first written may lie in its memory.
void LodgeInResults(std::vector<Group>& groups, const Liveness& liveness) {
  std::vector<Slot*> temporaries, results;
  std::vector<ArenaBlock> blocks, hosts;
  for (Group& group : groups) {
    const bool is_result = group.slot.kind == Slot::Kind::kResult;
    if (group.by_start.empty() || group.slot.bytes <= hlo::kMaxSmallBytes ||
        (!is_result && group.slot.kind != Slot::Kind::kArena)) {
      continue;
    }
    (is_result ? results : temporaries).push_back(&group.slot);
    (is_result ? hosts : blocks).push_back(BlockOf(group, liveness));
  }
  for (auto [slot, host] : llvm::zip(temporaries, FindHosts(blocks, hosts))) {
    if (host >= 0) *slot = {.kind = Slot::Kind::kResult, .bytes = slot->bytes, .position = results[host]->position};
  }
}

std::string WhyCopied(hlo::CopyOp copy, const BufferAssignment& assignment, const Liveness& liveness) {
  const Slot::Kind from = assignment.slots[assignment.SlotOf(copy.getInput())].kind;
  if (assignment.MayBeOneBuffer(copy))
    return "it starts from an input, whose memory it takes over only if the caller donates it";
  if (from == Slot::Kind::kParameter) return "it starts from an input, which must stay as it is unless it is donated";
  if (from == Slot::Kind::kConstant) return "it starts from a constant, which later runs need too";
  if (llvm::any_of(copy->getUsers(), hlo::SpoilsOperands))
    return "a Fourier transform works in it, and its value is still needed";
  Operation* last = liveness.OpAt(liveness.lifetimes().lookup(SourceOf(copy.getInput())).back().end);
  if (last && last != copy) return "the old value is still read later, at " + PlaceOf(last->getLoc());
  if (from == Slot::Kind::kResult) return "the old value lies in one of the results";
  return "its place holds a value that is still read while this one is computed";
}

mlir::LogicalResult AddCallees(mlir::func::FuncOp function, int64_t alignment, BufferAssignment& assignment) {
  assignment.own_slot_count = assignment.slots.size();
  const mlir::WalkResult walked = function.walk([&](hlo::ForEachOp each) -> mlir::WalkResult {
    auto callee = mlir::cast<mlir::func::FuncOp>(each.getFunction());
    if (assignment.arena_bytes_of_callee.contains(callee)) return mlir::success();
    const mlir::FailureOr<BufferAssignment> inner = AssignBuffers(callee, alignment);
    if (mlir::failed(inner)) return mlir::failure();
    for (const auto& [value, slot] : inner->slot_of_source)
      assignment.slot_of_source[value] = slot + static_cast<int>(assignment.slots.size());
    llvm::append_range(assignment.slots, inner->slots);
    assignment.free_room.insert_range(inner->free_room);
    assignment.arena_bytes_of_callee[callee] = inner->arena_bytes;
    return mlir::success();
  });
  return mlir::failure(walked.wasInterrupted());
}

}  // namespace

bool BufferAssignment::IsIdle(Operation* op) const {
  return mlir::isa<hlo::ConstantOp, hlo::ReshapeOp, hlo::ViewOp>(op) || op->hasTrait<mlir::OpTrait::IsTerminator>() ||
         (mlir::isa<hlo::CopyOp>(op) && !Moves(op));
}

bool BufferAssignment::MayBeOneBuffer(Operation* op) const {
  return !aliases.empty() && mlir::isa<hlo::CopyOp>(op) &&
         slots[SlotOf(op->getOperand(0))].kind == Slot::Kind::kParameter &&
         slots[SlotOf(op->getResult(0))].kind == Slot::Kind::kResult;
}

mlir::FailureOr<BufferAssignment> AssignBuffers(mlir::func::FuncOp function, int64_t alignment,
                                                llvm::ArrayRef<int64_t> donated, bool lodges_in_results) {
  const std::vector<hlo::CopyOp> donated_copies = CopyDonated(function, donated);
  Copies copies;
  InsertCopies(function.front(), copies);
  for (mlir::OpOperand& result : function.front().getTerminator()->getOpOperands()) CopyOperand(result, copies);

  const Liveness liveness(function.front());
  for (const auto& [value, lifetime] : liveness.lifetimes()) {
    if (hlo::BytesOf(value) > kMaxBufferBytes)
      return mlir::emitError(value.getLoc())
             << "a " << value.getType() << " would have to be in memory, and the limit for one array is 16 TiB";
  }
  Coalescer coalescer(liveness);
  PinSlots(function, liveness, coalescer);
  for (auto [a, b] : copies.same_buffer) coalescer.Merge(a, b);
  for (hlo::CopyOp copy : copies.all) {
    if (coalescer.CanMerge(copy.getInput(), copy)) coalescer.Merge(copy.getInput(), copy);
  }

  BufferAssignment assignment;
  assignment.aliases = AliasDonated(donated_copies, function.front().back().getOperands(), liveness, coalescer);
  ReuseInputs(function, coalescer);
  if (lodges_in_results) LodgeInResults(coalescer.groups(), liveness);
  std::vector<ArenaBlock> blocks;
  int64_t local_bytes = 0;
  for (Group& group : coalescer.groups()) {
    if (group.by_start.empty()) continue;
    for (const auto& [start, turn] : group.by_start)
      assignment.slot_of_source[turn.value] = static_cast<int>(assignment.slots.size());
    Slot& slot = assignment.slots.emplace_back(group.slot);
    if (slot.kind != Slot::Kind::kArena) continue;
    if (slot.bytes <= hlo::kMaxSmallBytes && local_bytes < kMaxLocalTotal) {
      slot.kind = Slot::Kind::kLocal;
      local_bytes += slot.bytes;
    } else {
      slot.position = std::ssize(blocks);
      blocks.push_back(BlockOf(group, liveness));
    }
  }
  assignment.arena_bytes = PackArena(blocks, alignment);
  for (auto [time, room] : llvm::enumerate(FindFreeRoom(blocks, assignment.arena_bytes, alignment))) {
    if (Operation* op = liveness.OpAt(static_cast<int>(time))) assignment.free_room[op] = room;
  }
  for (Slot& slot : assignment.slots) {
    if (slot.kind == Slot::Kind::kArena) slot.position = blocks[slot.position].offset;
  }
  for (hlo::CopyOp copy : llvm::concat<const hlo::CopyOp>(donated_copies, copies.all)) {
    if (assignment.Moves(copy) && hlo::BytesOf(copy) > hlo::kMaxSmallBytes)
      Explain(copy, kWhyCopied, WhyCopied(copy, assignment, liveness));
  }
  if (mlir::failed(AddCallees(function, alignment, assignment))) return mlir::failure();
  return assignment;
}

}  // namespace ferry
