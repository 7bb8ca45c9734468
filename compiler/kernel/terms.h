#ifndef FERRY_COMPILER_KERNEL_TERMS_H_
#define FERRY_COMPILER_KERNEL_TERMS_H_

#include <utility>

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>

#include "compiler/kernel/expr.h"

namespace ferry::kernel {

// Any index, taken apart as constant + sum(coefficient * term). No term is a constant or a sum.
struct Terms {
  Terms() = default;
  explicit Terms(Expr index) { Add(index, 1); }

  void Add(Expr index, int64_t factor) {
    if (index->is_constant() || index->op == Op::kAffine) {
      constant += index->immediate * factor;
      for (auto [term, coefficient] : llvm::zip(index->operands, index->coefficients)) Add(term, coefficient * factor);
    } else if (auto* known = llvm::find_if(terms, [&](const auto& entry) { return entry.first == index; });
               known == terms.end()) {
      if (factor != 0) terms.emplace_back(index, factor);
    } else {
      known->second += factor;
      if (known->second == 0) terms.erase(known);
    }
  }

  int64_t CoefficientOf(Expr term) const {
    for (auto [candidate, coefficient] : terms) {
      if (candidate == term) return coefficient;
    }
    return 0;
  }

  Expr Build(Builder& builder) const {
    return builder.Affine(llvm::to_vector<8>(llvm::make_first_range(terms)),
                          llvm::to_vector<8>(llvm::make_second_range(terms)), constant);
  }

  llvm::SmallVector<std::pair<Expr, int64_t>, 8> terms;
  int64_t constant = 0;
};

}  // namespace ferry::kernel

#endif  // FERRY_COMPILER_KERNEL_TERMS_H_
