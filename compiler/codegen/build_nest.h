// Turns a fusion into a loop nest of the kernel IR. All of its data movement becomes index arithmetic.

#ifndef FERRY_COMPILER_CODEGEN_BUILD_NEST_H_
#define FERRY_COMPILER_CODEGEN_BUILD_NEST_H_

#include <optional>

#include "compiler/kernel/nest.h"
#include "mlir/hlo/ir/ops.h"

namespace ferry {

// Where an operand or result is: `buffer` holds its elements from the row-major offset `origin` on.
struct Placement {
  int buffer;
  kernel::Expr origin;
  // If it has several fields, each record of that many elements is taken apart. A field then takes `records` elements.
  int64_t fields = 1, records = 0;

  kernel::Expr IndexOf(kernel::Expr offset) const {
    const kernel::Expr own = offset - origin;
    if (fields == 1) return own;
    return Times(own->builder->FloorMod(own, fields), records) + own->builder->FloorDiv(own, fields);
  }
};

// `count` of the `total` equal rows of a fusion's results.
struct RowRange {
  int64_t total;
  kernel::Expr first;
  int64_t count;
};

// Nothing if there is nothing to compute.
std::optional<kernel::Nest> BuildNest(hlo::FusionOp fusion, llvm::function_ref<Placement(mlir::Value)> placement,
                                      const RowRange& rows);

}  // namespace ferry

#endif  // FERRY_COMPILER_CODEGEN_BUILD_NEST_H_
