#include "compiler/kernel/kernel.h"

#include "compiler/kernel/rewrite.h"
#include "runtime/os/abi.h"

namespace ferry::kernel {

void Walk(const Block& block, llvm::function_ref<void(const Statement&)> visit) {
  for (const Statement& statement : block) {
    visit(statement);
    if (const auto* loop = std::get_if<Loop>(&statement)) Walk(loop->body, visit);
    if (const auto* branch = std::get_if<If>(&statement)) Walk(branch->body, visit);
    if (const auto* loop = std::get_if<While>(&statement)) {
      Walk(loop->prelude, visit);
      Walk(loop->body, visit);
    }
  }
}

int Kernel::AddBuffer(Buffer::Kind kind, int64_t bytes) {
  buffers.push_back({kind, bytes});
  return static_cast<int>(buffers.size()) - 1;
}

int64_t Kernel::PlaceBuffers(Buffer::Kind kind) {
  int64_t used = 0;
  for (Buffer& buffer : buffers) {
    if (buffer.kind != kind) continue;
    buffer.offset = used;
    used += static_cast<int64_t>(llvm::alignTo(buffer.bytes, abi::kAlignment));
  }
  return used;
}

void Kernel::AddPhases(Block block, bool parallel, int64_t max_size, PoolSizes pools) {
  auto next = block.begin();
  if (parallel) {
    Loop& loop = std::get<Loop>(*next++);
    phases.push_back({.tasks = loop.count(),
                      .task = loop.variable,
                      .body = std::move(loop.body),
                      .live_tasks = loop.trips,
                      .pools = pools});
  }
  if (next == block.end()) return;
  block.erase(block.begin(), next);
  if (phases.empty() || phases.back().tasks > 1 || phases.back().pools != pools || serial_size > max_size) {
    phases.push_back({.task = builder.Index(0), .pools = pools});
    serial_size = 0;
  }
  serial_size += CodeSize(block);
  llvm::move(block, std::back_inserter(phases.back().body));
}

bool Kernel::is_parallel() const {
  return llvm::any_of(phases, [](const Phase& phase) { return phase.tasks > 1; });
}

void AppendLoop(Block& block, int64_t count, Builder& builder, llvm::function_ref<void(Expr, Block&)> body,
                Expr trips) {
  if (count == 0) return;
  Loop loop{.variable = builder.IndexVariable(0, count - 1), .trips = trips && !trips->is(count) ? trips : Expr()};
  body(loop.variable, count == 1 ? block : loop.body);
  if (count > 1) block.emplace_back(std::move(loop));
}

std::vector<Expr> RootsOf(const Statement& statement) {
  std::vector<Expr> roots;
  std::visit(
      llvm::makeVisitor(
          [&](const Stores& stores) {
            for (const Store& store : stores) roots.insert(roots.end(), {store.index, store.value, store.guard});
          },
          [&](const Lets& lets) {
            for (const Let& let : lets) roots.push_back(let.value);
          },
          [&](const Loop& loop) {
            for (const Carried& carried : loop.carried) roots.insert(roots.end(), {carried.init, carried.next});
            if (loop.trips) roots.push_back(loop.trips);
          },
          [&](const If& branch) { roots = {branch.condition}; }, [&](const While& loop) { roots = {loop.condition}; },
          [&](const Shuffle& shuffle) { roots = {shuffle.value}; },
          [&](const Atomic& atomic) {
            roots = {atomic.index, atomic.value, atomic.expected};
            std::erase(roots, Expr());
          },
          [](Return) {}, [](Barrier) {}),
      statement);
  return roots;
}

int64_t CodeSize(const Block& block) {
  constexpr int64_t kLoopSize = 20, kLanesPerInstruction = 16;
  int64_t size = 0;
  Walk(block, [&](const Statement& statement) {
    if (std::holds_alternative<Loop>(statement)) size += kLoopSize;
    for (Expr node : Collect(RootsOf(statement))) {
      if (!node->operands.empty()) size += (node->width + kLanesPerInstruction - 1) / kLanesPerInstruction;
    }
  });
  return size;
}

llvm::MapVector<int, bool> ParametersOf(const Phase& phase, const Kernel& kernel) {
  llvm::MapVector<int, bool> changes;
  llvm::DenseSet<Expr> seen;
  Walk(phase.body, [&](const Statement& statement) {
    for (Expr node : Collect(RootsOf(statement), [&](Expr each) { return seen.contains(each); })) {
      seen.insert(node);
      if (node->op == Op::kLoad || node->op == Op::kPrefetch)
        changes.try_emplace(static_cast<int>(node->immediate), false);
    }
    if (const auto* atomic = std::get_if<Atomic>(&statement)) changes[atomic->buffer] = true;
    if (const auto* stores = std::get_if<Stores>(&statement)) {
      for (const Store& store : *stores) changes[store.buffer] = true;
    }
  });
  changes.remove_if([&](const auto& entry) { return kernel.buffers[entry.first].kind >= Buffer::Kind::kPrivate; });
  return changes;
}

}  // namespace ferry::kernel
