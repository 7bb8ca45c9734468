#include "compiler/kernel/kernel.h"

#include "compiler/kernel/rewrite.h"

namespace ferry::kernel {

void AppendLoop(Block& block, int64_t count, Builder& builder, llvm::function_ref<void(Expr, Block&)> body) {
  if (count == 0) return;
  Loop loop{.variable = builder.IndexVariable(0, count - 1)};
  body(loop.variable, count == 1 ? block : loop.body);
  if (count > 1) block.emplace_back(std::move(loop));
}

void AppendPhases(Phases& phases, Block block, bool parallel, Builder& builder) {
  auto next = block.begin();
  if (parallel) phases.push_back(std::get<Loop>(std::move(*next++)));
  if (next == block.end()) return;
  if (phases.empty() || phases.back().count() > 1) phases.push_back({.variable = builder.Index(0)});
  std::move(next, block.end(), std::back_inserter(phases.back().body));
}

std::vector<Expr> RootsOf(const Statement& statement) {
  std::vector<Expr> roots;
  if (const auto* loop = std::get_if<Loop>(&statement)) {
    for (const Carried& carried : loop->carried) roots.insert(roots.end(), {carried.init, carried.next});
  } else {
    for (const Store& store : std::get<Stores>(statement))
      roots.insert(roots.end(), {store.index, store.value, store.guard});
  }
  return roots;
}

int64_t CodeSize(const Block& block) {
  constexpr int64_t kLoopSize = 20, kLanesPerInstruction = 16;
  int64_t size = 0;
  for (const Statement& statement : block) {
    if (const auto* loop = std::get_if<Loop>(&statement)) size += kLoopSize + CodeSize(loop->body);
    for (Expr node : Collect(RootsOf(statement))) {
      if (!node->operands.empty()) size += (node->width + kLanesPerInstruction - 1) / kLanesPerInstruction;
    }
  }
  return size;
}

}  // namespace ferry::kernel
