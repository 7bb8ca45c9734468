// A value is inlined if each of its elements is then computed once, or if it is so cheap that computing it a few times
// beats a trip through memory. Everything else is stored, so fusion never multiplies work.

#include "mlir/fusion/storage.h"

#include <mlir/Interfaces/SideEffectInterfaces.h>
#include <mlir/Transforms/RegionUtils.h>

#include "mlir/hlo/analysis/access.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;

constexpr size_t kMaxCopies = 8;      // of a cheap value
constexpr size_t kMaxChoices = 3;     // pieces of a concatenation that are all read for each element
constexpr int kMaxCheapCost = 3;      // in instructions, if it reads an array of its own size
constexpr int kMaxIndexOnlyCost = 8;  // if it reads none
constexpr int kMovementCost = 2;      // of a pad, concatenation or gather

constexpr size_t kMaxSharedInputs = 2;    // stored for the sake of one inlined value, before that is stored instead
constexpr size_t kMaxAlignedInputs = 12;  // likewise, if that is read at the same indices

constexpr int kMaxUnpackingCost = 12;       // of a factor that is made of narrower elements as its product reads it
constexpr int64_t kMaxUnpackingRatio = 64;  // of its bytes to theirs: one bit to an f64

constexpr int64_t kMinSlicedRow = 16;
constexpr int64_t kMinStoredTranspose = 16 << 10;  // elements; fewer stay in L1 or nearly
constexpr int kMaxSearch = 64;                     // ops visited to see whether an update reads its own target

constexpr Decision kShared = {Storage::kKernel, "it is read in several places, and costs too much to compute in each"};

bool IsAnchor(Operation* op) { return mlir::isa<ReduceOp, DotOp, ScanOp, ScatterOp>(op); }
// A dynamic slice of long rows, such as one layer's weights in a scan over layers, only moves an address.
bool IsSliceOfRows(Operation* op) {
  auto gather = mlir::dyn_cast<GatherOp>(op);
  return gather && BytesOf(gather) > kMaxSmallBytes && gather.getDims().back() == RankOf(gather.getInput()) - 1 &&
         ShapeOf(gather).back() >= kMinSlicedRow && llvm::none_of(gather.getStarts(), RankOf);
}

bool IsFree(Operation* op) { return mlir::isa<ViewOp, ReshapeOp, IotaOp>(op) || IsSplat(op) || IsSliceOfRows(op); }
bool IsComputed(Operation* op) { return mlir::isa<MapOp, PadOp, ConcatenateOp, GatherOp>(op); }

// Of an op that is free or computed, in instructions.
int CostOf(Operation* op) {
  auto map = mlir::dyn_cast<MapOp>(op);
  return map ? InfoOf(map.getKind()).cost : IsFree(op) ? 0 : kMovementCost;
}

// Positive for a conversion that widens, and negative for one that narrows.
int64_t BytesAddedBy(Operation* op) {
  auto map = mlir::dyn_cast<MapOp>(op);
  return map && map.getKind() == Kind::convert ? BytesOf(map) - BytesOf(op->getOperand(0)) : 0;
}

// Whether the op reads some element of the operand more than once.
bool Repeats(mlir::OpOperand& operand) {
  Operation* op = operand.getOwner();
  const int64_t size = SizeOf(operand.get());
  if (auto dot = mlir::dyn_cast<DotOp>(op)) return SizeOf(dot) * llvm::product_of(dot.getContractedShape()) > size;
  if (mlir::isa<ViewOp, GatherOp>(op)) return SizeOf(op->getResult(0)) > size;
  return size == 1 && llvm::any_of(op->getOperands(), [](Value other) { return SizeOf(other) > 1; });
}

// One place where a value would be computed: in a kernel, at the indices that a chain of ops gives.
struct Site {
  Operation* kernel;
  int path;  // equal for equal indices; 0 is the kernel's own
  bool repeated;
  bool uncut;  // the loops cannot be cut at the edges of a concatenation

  bool operator==(const Site&) const = default;
};

// Whether `op` is a large transpose whose input runs along what the site takes a step of at a time: the rows of a
// scatter, or the matrices of a batch.
bool ReadsAcross(const Site& site, Operation* op) {
  auto view = mlir::dyn_cast<ViewOp>(op);
  if (!view || RankOf(view) < 2 || SizeOf(view) != SizeOf(view.getInput()) || SizeOf(view) < kMinStoredTranspose ||
      view.getDims()[0] != RankOf(view.getInput()) - 1 || ShapeOf(view)[0] < kMinSlicedRow ||
      SizeOf(view) / ShapeOf(view)[0] < kMinSlicedRow) {
    return false;
  }
  // Storing it all would cost more than a few updates do.
  if (auto scatter = mlir::dyn_cast<ScatterOp>(site.kernel))
    return site.uncut && kMinSlicedRow * SizeOf(scatter.getUpdates()[0]) >= SizeOf(view);
  auto dot = mlir::dyn_cast<DotOp>(site.kernel);
  return dot && site.repeated && RankOf(dot) > 0 && ShapeOf(dot)[0] == ShapeOf(view)[0] &&
         llvm::is_contained(dot.getLhsDims(), 0) && llvm::is_contained(dot.getRhsDims(), 0);
}

// What computing a value again takes, if everything that is not cheap is stored.
struct Recipe {
  int cost = 0;
  int arrays = 1;  // that it reads and that are as large as itself
  bool cheap = false;
};

struct Facts {
  Recipe recipe;
  bool needed_in_memory = false;
  bool unpacks_factor = false;       // it is part of an expression that Unpacks has accepted
  llvm::SmallVector<Site, 2> sites;  // at most kMaxCopies + 1 are kept
  Operation* last_kernel = nullptr;
  int64_t weight = 0;  // of a kernel, so far
};

// Expressions that share most of their work, as the two parts of a complex function do, and are then read at other
// indices. Storing just their results lets all that they share stay in registers. So it does for one that
// follows another step by step, as a polynomial's derivative does, and would else come after all of those steps.
using Waists = llvm::DenseSet<Operation*>;

Waists FindWaists(mlir::Block& block, const Decisions& decisions) {
  Waists waists;
  llvm::DenseMap<Operation*, llvm::SmallSetVector<Operation*, kMaxAlignedInputs + 1>> shared_inputs;
  for (Operation& op : block) {
    const auto decided = decisions.find(&op);
    if (decided == decisions.end()) continue;
    llvm::SmallSetVector<Operation*, kMaxAlignedInputs + 1> own;
    for (mlir::OpOperand& operand : op.getOpOperands()) {
      const auto inputs = shared_inputs.find(operand.get().getDefiningOp());
      if (inputs == shared_inputs.end() || Repeats(operand)) continue;
      if (IsAligned(operand)) {
        if (own.size() <= kMaxAlignedInputs) own.insert_range(inputs->second);
      } else if (inputs->second.size() > kMaxSharedInputs && mlir::isa<ViewOp, GatherOp, ConcatenateOp, PadOp>(op)) {
        waists.insert(inputs->first);
      }
    }
    const bool is_inlined = decided->second.storage == Storage::kInlined;
    if (is_inlined && own.size() > kMaxAlignedInputs && mlir::isa<MapOp>(op)) waists.insert(&op);
    if (decided->second.reason == kShared.reason || waists.contains(&op)) {
      shared_inputs[&op].insert(&op);
    } else if (is_inlined && !own.empty()) {
      shared_inputs[&op] = std::move(own);
    }
  }
  return waists;
}

class Chooser {
 public:
  Chooser(mlir::Block& block, const Target& target, const Demands& demands, const Waists& waists)
      : block_(block), target_(target), demands_(demands), waists_(waists) {
    facts_.reserve(block.getOperations().size());
    for (Operation& op : block) facts_[&op].recipe = RecipeFor(&op);
    for (Operation& op : block) {
      for (Value target : MayOverwrite(&op)) overwriters_.try_emplace(target, &op);
    }
  }

  Decisions Choose() {
    Decisions chosen;
    for (Operation& op : llvm::reverse(block_)) {
      Facts& facts = facts_[&op];
      if (!facts.needed_in_memory && facts.sites.empty() && mlir::wouldOpBeTriviallyDead(&op)) continue;
      const Storage storage = (chosen[&op] = Decide(&op, facts)).storage;
      if (storage == Storage::kKernel) {
        facts.sites = {{&op, 0, false, false}};
        facts.last_kernel = &op;
        for (Value size : demands_.lookup(&op).Sizes()) NeedInMemory(size);
      }
      if (storage == Storage::kAlone || storage == Storage::kBoth) {
        for (Value input : InputsOf(&op)) NeedInMemory(input);
      } else {
        PassSitesOn(&op, facts);
      }
    }
    return chosen;
  }

 private:
  Facts* FactsOf(Value value) {
    auto found = facts_.find(value.getDefiningOp());
    return found == facts_.end() ? nullptr : &found->second;
  }

  void NeedInMemory(Value value) {
    if (Facts* facts = FactsOf(value)) facts->needed_in_memory = true;
  }

  Recipe RecipeFor(Operation* op) {
    if (!IsFree(op) && !IsComputed(op)) return {};
    auto map = mlir::dyn_cast<MapOp>(op);
    Recipe recipe{.cost = CostOf(op), .arrays = 0, .cheap = true};
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      const Value input = operand.get();
      if (Repeats(operand) ||
          llvm::is_contained(op->getOperands().take_front(map ? operand.getOperandNumber() : 0), input)) {
        continue;
      }
      const Facts* facts = FactsOf(input);
      if (facts && facts->recipe.cheap) {
        recipe.cost += facts->recipe.cost;
        recipe.arrays += facts->recipe.arrays;
      } else {
        ++recipe.arrays;
        // Copying this op would force its input into memory, which storing the op itself avoids. Better a
        // narrow input than a wide result, though.
        recipe.cheap &= !facts || !input.hasOneUse() || BytesAddedBy(op) > 0;
      }
    }
    recipe.cheap &= recipe.arrays <= 1 && recipe.cost <= (recipe.arrays == 0 ? kMaxIndexOnlyCost : kMaxCheapCost);
    return recipe;
  }

  Decision Decide(Operation* op, const Facts& facts) {
    auto store = [](const char* reason) { return Decision{Storage::kKernel, reason}; };
    constexpr Decision kInline = {Storage::kInlined};
    if (IsAnchor(op)) return store("it has loops of its own, which only elementwise consumers can share");
    if (!IsFree(op) && !IsComputed(op)) return {Storage::kAlone};
    if (facts.needed_in_memory) {
      if (IsReshape(op) || (IsSplat(op) && BytesOf(op->getResult(0)) <= kMaxSmallBytes)) return {Storage::kBoth};
      return store("a result, loop, branch, update, transfer or library routine needs it in memory");
    }
    if (op->getNumOperands() == 0) return kInline;
    if (waists_.contains(op)) return store("its consumer would have to read many shared values instead");
    if (BytesAddedBy(op) < 0 && op->getOperand(0).hasOneUse() &&
        target_.IsForLibrary(op->getOperand(0).getDefiningOp()))
      return store("a library narrows a product as it writes it");
    if (OutlivesInput(op, facts)) return store("its input is overwritten before its consumer runs");
    const int64_t limit = IsFree(op) ? 2 * kMaxKernelWeight : kMaxKernelWeight;  // better to cut at a computed value
    if (llvm::any_of(facts.sites, [&](const Site& site) { return facts_[site.kernel].weight >= limit; })) {
      return store("its consumer's kernel is full");
    }
    if (llvm::any_of(facts.sites, [&](const Site& site) { return ReadsAcross(site, op); }))
      return store("its consumer would fetch a cache line for each element");
    if (IsFree(op)) return kInline;
    // A library pads a convolution's input as it reads it.
    if (mlir::isa<PadOp>(op) &&
        llvm::all_of(facts.sites, [&](const Site& site) { return target_.IsForLibrary(site.kernel); }))
      return kInline;
    if (mlir::isa<ConcatenateOp>(op) && op->getNumOperands() > kMaxChoices &&
        llvm::any_of(facts.sites, [](const Site& site) { return site.uncut; })) {
      return store("a consumer would choose among its many pieces for each element");
    }
    if (llvm::any_of(facts.sites, [](const Site& site) { return site.repeated; })) {
      // Widening on the way into a matrix product's packed panels is free.
      const bool is_free = BytesAddedBy(op) > 0 || facts.unpacks_factor || Unpacks(op);
      return is_free && facts.sites.size() <= kMaxCopies ? kInline : store("a consumer reads each element many times");
    }
    if (facts.sites.size() <= (facts.recipe.cheap ? kMaxCopies : 1)) return kInline;
    return kShared;
  }

  // Whether `root` is a factor that a few instructions make of much less memory, as quantized weights are. Computing it
  // again for each block of the product then costs less than reading it. Marks its ops.
  bool Unpacks(Operation* root) {
    if (!llvm::all_of(root->getUsers(), llvm::IsaPred<DotOp>)) {
      Operation* user = root->hasOneUse() ? *root->user_begin() : nullptr;
      if (!user || !IsReshape(user) || !llvm::all_of(user->getUsers(), llvm::IsaPred<DotOp>)) return false;
    }
    llvm::SmallSetVector<Operation*, 8> ops;
    llvm::SmallDenseSet<Value> stored;
    ops.insert(root);
    int64_t cost = 0, bytes = 0;
    // As a block's scale is. Loops compute it once for many elements.
    const auto is_of_broadcasts = [&](Operation* op) {
      return facts_[op].recipe.cheap && facts_[op].recipe.arrays == 0;
    };
    for (size_t i = 0; i < ops.size(); ++i) {
      cost += is_of_broadcasts(ops[i]) ? 0 : CostOf(ops[i]);
      if (cost > kMaxUnpackingCost || i == kMaxSearch) return false;
      for (mlir::OpOperand& operand : ops[i]->getOpOperands()) {
        Operation* maker = operand.get().getDefiningOp();
        const bool is_part = FactsOf(operand.get()) && !Repeats(operand) &&
                             (IsFree(maker) || (mlir::isa<MapOp, ConcatenateOp>(maker) &&
                                                (maker->hasOneUse() || is_of_broadcasts(maker))));
        if (is_part) ops.insert(maker);
        if (!is_part && stored.insert(operand.get()).second) bytes += BytesOf(operand.get());
      }
    }
    // What is smaller stays in cache, and what reads no array, such as a one-hot matrix, is no weight.
    const int64_t own = BytesOf(root->getResult(0));
    if (own < target_.sizes.min_unpacked_bytes || 3 * bytes > 2 * own || kMaxUnpackingRatio * bytes < own) return false;
    for (Operation* op : ops) facts_[op].unpacks_factor = true;
    return true;
  }

  // Whether inlining would read a small part of an array after another op has had the chance to overwrite it in place.
  bool OutlivesInput(Operation* op, const Facts& facts) {
    Operation* overwriter = overwriters_.lookup(op->getOperand(0));
    return overwriter && !facts.last_kernel->isBeforeInBlock(overwriter) &&
           2 * SizeOf(op->getResult(0)) <= SizeOf(op->getOperand(0));
  }

  bool Reaches(Value from, mlir::ValueRange targets) {
    llvm::SmallSetVector<Value, 16> seen;
    seen.insert(from);
    for (size_t i = 0; i < seen.size() && i < kMaxSearch; ++i) {
      if (llvm::is_contained(targets, seen[i])) return true;
      Operation* op = seen[i].getDefiningOp();
      if (FactsOf(seen[i]) && (IsFree(op) || IsComputed(op))) seen.insert_range(op->getOperands());
    }
    return false;
  }

  void PassSitesOn(Operation* op, const Facts& facts) {
    for (const Site& site : facts.sites) facts_[site.kernel].weight += WeightOf(op);
    mlir::visitUsedValuesDefinedAbove(op->getRegions(), [&](mlir::OpOperand* use) { NeedInMemory(use->get()); });
    const mlir::OperandRange overwritten = OverwrittenBy(op);
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      Facts* input = FactsOf(operand.get());
      if (!input) continue;
      if (!overwritten.empty() && Reaches(operand.get(), overwritten)) input->needed_in_memory = true;
      if (!input->last_kernel || input->last_kernel->isBeforeInBlock(facts.last_kernel))
        input->last_kernel = facts.last_kernel;
      // The operands of a reduce or scatter are read at the same indices; those of these ops are not.
      const unsigned role = mlir::isa<ConcatenateOp, GatherOp, DotOp>(op) ? operand.getOperandNumber() : 0;
      const bool repeats = Repeats(operand), same_indices = IsAligned(operand);
      auto scatter = mlir::dyn_cast<ScatterOp>(op);
      const bool uncut = scatter ? !scatter.getUnique() : IsAnchor(op) || (mlir::isa<GatherOp>(op) && role == 0);
      for (Site site : facts.sites) {
        if (!same_indices) site.path = paths_.try_emplace({site.path, op, role}, paths_.size() + 1).first->second;
        site.repeated |= repeats;
        site.uncut |= uncut;
        if (input->sites.size() <= kMaxCopies && !llvm::is_contained(input->sites, site)) input->sites.push_back(site);
      }
    }
  }

  mlir::Block& block_;
  const Target& target_;
  const Demands& demands_;
  const Waists& waists_;
  llvm::DenseMap<Operation*, Facts> facts_;  // has every op of the block from the start, so references last
  llvm::DenseMap<Value, Operation*> overwriters_;
  llvm::DenseMap<std::tuple<int, Operation*, unsigned>, int> paths_;
};

}  // namespace

int64_t WeightOf(Operation* op) {
  auto map = mlir::dyn_cast<MapOp>(op);
  return map ? std::max(1, InfoOf(map.getKind()).cost / 2) : IsSplat(op) ? 0 : 1;
}

Decisions ChooseStorage(mlir::Block& block, const Target& target, const Demands& demands) {
  Decisions decisions = Chooser(block, target, demands, {}).Choose();
  const Waists waists = FindWaists(block, decisions);
  if (!waists.empty()) decisions = Chooser(block, target, demands, waists).Choose();
  return decisions;
}

}  // namespace ferry::hlo
