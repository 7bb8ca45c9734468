#include "compiler/cpu/emit/interleave.h"

#include <llvm/ADT/DenseMap.h>

#include "compiler/cpu/target/tuning.h"

namespace ferry::cpu {
namespace {

using kernel::Expr;
using kernel::Op;

// Nodes that differ only in where they load.
struct Copies {
  llvm::SmallVector<Expr, 4> nodes;
  int64_t depth = 1;
};

bool IsArithmetic(Expr node) {
  return node->width > 1 && node->type != kernel::Type::kIndex && !node->operands.empty() &&
         !llvm::is_contained({Op::kLoad, Op::kPrefetch, Op::kDotQuads, Op::kDotSignedQuads}, node->op);
}

// Operands first.
std::vector<Copies> FindCopies(llvm::ArrayRef<Expr> nodes) {
  std::vector<Copies> all;
  llvm::DenseMap<llvm::hash_code, size_t> by_form;  // a collision only changes the order
  llvm::DenseMap<Expr, size_t> numbers;
  for (Expr node : llvm::make_filter_range(nodes, IsArithmetic)) {
    llvm::hash_code form = llvm::hash_combine(node->op, node->type);
    llvm::SmallVector<size_t, 3> inputs;
    for (Expr operand : node->operands) {
      const auto found = numbers.find(operand);
      if (found != numbers.end()) inputs.push_back(found->second);
      const bool is_named = operand->is_constant() || operand->op == Op::kLoad;
      form = found != numbers.end() ? llvm::hash_combine(form, found->second)
                                    : llvm::hash_combine(form, operand->op, is_named ? operand->immediate : 0);
    }
    const size_t number = numbers[node] = by_form.try_emplace(form, all.size()).first->second;
    if (number == all.size()) all.emplace_back();
    all[number].nodes.push_back(node);
    for (const size_t input : inputs) all[number].depth = std::max(all[number].depth, all[input].depth + 1);
  }
  return all;
}

}  // namespace

std::vector<Expr> Interleave(llvm::ArrayRef<Expr> nodes) {
  const std::vector<Copies> all = FindCopies(nodes);
  size_t most_copies = 0;
  for (const Copies& copies : all) {
    if (copies.depth >= kMinInterleavedDepth) most_copies = std::max(most_copies, copies.nodes.size());
  }
  if (most_copies < 2) return {};
  std::vector<Expr> order;
  for (size_t first = 0; first < most_copies; first += kMaxInterleaved) {
    for (const Copies& copies : all) {
      // What one copy does several times stays together.
      const size_t each = std::max<size_t>(copies.nodes.size() / most_copies, 1);
      if (first * each < copies.nodes.size())
        llvm::append_range(order,
                           llvm::ArrayRef(copies.nodes).drop_front(first * each).take_front(kMaxInterleaved * each));
    }
  }
  return order;
}

}  // namespace ferry::cpu
