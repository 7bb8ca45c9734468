// Emits loads and stores, picking the cheapest instructions that their strides allow.

#ifndef FERRY_COMPILER_CPU_EMIT_EMIT_MEMORY_H_
#define FERRY_COMPILER_CPU_EMIT_EMIT_MEMORY_H_

#include <optional>
#include <vector>

#include <llvm/ADT/MapVector.h>

#include "compiler/cpu/emit/emit_values.h"
#include "compiler/kernel/kernel.h"

namespace ferry::cpu {

struct BoundBuffer {
  llvm::Value* pointer;
  int64_t bytes;
  llvm::MDNode* alias_tag = nullptr;
};

class MemoryEmitter final : public CpuValueEmitter {
 public:
  MemoryEmitter(llvm::IRBuilder<>& ir, const Target& target, std::vector<BoundBuffer> buffers)
      : CpuValueEmitter(ir, target), buffers_(std::move(buffers)) {}

 private:
  // The elements base + offset + stride * lane, for each lane.
  struct Run {
    int buffer;
    kernel::Type type;
    kernel::Expr base;
    int64_t offset;
    int64_t stride;
    int width;
  };
  template <typename Access>
  using Neighbours = llvm::SmallVector<std::pair<Run, Access>>;

  // Nothing if the lanes are not evenly spaced.
  static std::optional<Run> RunOf(int64_t buffer, kernel::Type type, kernel::Expr index);
  // Sorts runs that differ in their offsets alone into lists, by offset.
  template <typename Access>
  static std::vector<Neighbours<Access>> Gather(const Neighbours<Access>& all);

  // Sends a run to its buffer's start where the scalar `guard` fails, so that it needs no mask. Returns whether it
  // could.
  bool MoveInside(Run& run, kernel::Expr guard) const;
  // Also starts the long chains of arithmetic, in turns.
  void LoadTogether(llvm::ArrayRef<kernel::Expr> roots) override;
  // Neighbours share their memory traffic.
  void LoadStrided(llvm::ArrayRef<kernel::Expr> nodes);
  void EmitStores(const kernel::Stores& stores) override;
  llvm::Value* EmitLoad(kernel::Expr load) override;
  void EmitPrefetch(kernel::Expr prefetch) override;
  llvm::SmallVector<llvm::Value*> LoadShuffled(const Run& first, llvm::ArrayRef<int64_t> offsets);
  llvm::SmallVector<llvm::Value*> LoadTransposed(const Run& first, int count);
  llvm::Value* LoadByLanes(kernel::Expr load, const std::optional<Run>& run);
  // Null unless the lanes read a small table.
  llvm::Value* LookUp(kernel::Expr load);
  // Where the lanes turn out to lie close together, a short stretch of the array serves as such a table.
  llvm::Value* LoadNearbyOr(kernel::Expr load, llvm::function_ref<llvm::Value*()> gather);
  llvm::Value* ReadTable(kernel::Expr load, const Run& table, llvm::Value* address, int64_t elements,
                         llvm::Value* places);
  // Lane i of the result is element places[i] of the registers, taken as one array.
  llvm::Value* Permute(llvm::ArrayRef<llvm::Value*> registers, llvm::Value* places);
  bool RepaysTestingMask(const kernel::Store& store) const;
  void StoreAll(const kernel::Stores& stores, llvm::SmallVector<llvm::Value*> values);
  void EmitStore(const kernel::Store& store, llvm::Value* value);
  // As whole vectors, with a mask for the gaps.
  void StoreSpread(const Run& run, llvm::Value* value, llvm::Value* mask);
  void StoreInterleaved(const Run& first, llvm::ArrayRef<llvm::Value*> values);

  llvm::Value* Address(const Run& run, int64_t extra = 0);
  llvm::Value* MaskedAddress(const Run& run, int64_t extra);
  // Takes an element that is dropped by data, on which a branch would often be mispredicted.
  llvm::Value* Bin();
  llvm::Value* Mask(kernel::Expr guard, int width);
  bool PrefersMask(const Run& run, int count) const;
  // Of exactly `count` consecutive elements.
  llvm::Value* Read(const Run& run, llvm::Value* address, int count);
  void Write(const Run& run, llvm::Value* address, llvm::Value* value, int count);
  llvm::Value* Reverse(llvm::Value* vector, int width);
  // Lane i of the result is lane picks[i].second of sources[picks[i].first].
  llvm::Value* Pick(llvm::ArrayRef<llvm::Value*> sources, llvm::ArrayRef<std::pair<int, int>> picks);
  // Both have a vector for each field. The records lie one after another in theirs.
  llvm::SmallVector<llvm::Value*> SplitRecords(llvm::ArrayRef<llvm::Value*> vectors);
  llvm::SmallVector<llvm::Value*> JoinRecords(llvm::ArrayRef<llvm::Value*> fields);
  static int64_t ShufflesForEachField(int64_t fields);
  llvm::Value* Tag(llvm::Instruction* access, int64_t buffer);

  std::vector<BoundBuffer> buffers_;
  llvm::DenseSet<kernel::Expr> prefetched_;
  llvm::DenseSet<int> read_with_mask_;  // buffers
  llvm::Value* bin_ = nullptr;
};

template <typename Access>
std::vector<MemoryEmitter::Neighbours<Access>> MemoryEmitter::Gather(const Neighbours<Access>& all) {
  llvm::MapVector<std::tuple<int, int, kernel::Expr, int64_t, int>, Neighbours<Access>> lists;
  for (const auto& [run, access] : all) {
    lists[{run.buffer, static_cast<int>(run.type), run.base, run.stride, run.width}].emplace_back(run, access);
  }
  std::vector<Neighbours<Access>> sorted;
  for (auto& [key, list] : lists) {
    llvm::sort(list, [](const auto& a, const auto& b) { return a.first.offset < b.first.offset; });
    sorted.push_back(std::move(list));
  }
  return sorted;
}

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_EMIT_EMIT_MEMORY_H_
