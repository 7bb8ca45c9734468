// What a rule for sizes at run time sees of its op. Most rules mask the operands, let the op's ordinary rule work on
// the bounds, and say what sizes the results have.

#ifndef FERRY_MLIR_LOWERING_SIZES_SIZED_OP_H_
#define FERRY_MLIR_LOWERING_SIZES_SIZED_OP_H_

#include "mlir/lowering/core/legalizer.h"
#include "mlir/lowering/sizes/padder.h"

namespace ferry::lowering {

// A condition on sizes that a run must meet.
struct Check {
  Size holds;
  std::string message;
};

using SizedResults = FailureOr<std::vector<Padded>>;

class SizedOp : public Padder {
 public:
  SizedOp(Legalizer& b, Operation* op, Sizes& sizes, std::vector<Check>& checks, std::vector<Padded> operands)
      : Padder(b, sizes), b(b), op(op), sizes(sizes), operands(std::move(operands)), checks_(checks) {}

  // The operands but for a custom call's last ones, which are its results' shapes.
  llvm::MutableArrayRef<Padded> Arrays();
  // The integers in an operand.
  std::vector<Size> List(int operand) { return sizes.AllOf(operands[operand].value); }
  // Gives the ordinary rule these in place of an operand's integers.
  void SetList(int operand, ArrayRef<int64_t> integers);
  // An operand that is a shape. The ordinary rule gets its bounds.
  Extents TakeShape(int operand);

  // `what` follows the op's name in a message.
  void Require(const Size& holds, const std::string& what);
  // Unifies dimensions of operands that the op needs to be equal.
  void Match(ArrayRef<std::pair<Padded*, int64_t>> dims);
  // Likewise each dimension of these. Those of rank 0 are left out.
  void MatchAll(llvm::MutableArrayRef<Padded> arrays);

  // Runs the ordinary rule on `operands`. `change` may edit the copy of the op that the rule gets.
  Lowered AtBounds(llvm::function_ref<void(mlir::OperationState&)> change = nullptr);
  // That, for results that all have these extents.
  SizedResults Give(const Extents& extents, llvm::function_ref<void(mlir::OperationState&)> change = nullptr);
  // That, for results whose first dimensions have these extents, and whose others are static.
  SizedResults GiveLeading(ArrayRef<Extent> leading);
  mlir::InFlightDiagnostic Refuse();

  Legalizer& b;
  Operation* const op;
  Sizes& sizes;
  std::vector<Padded> operands;

 private:
  std::vector<Check>& checks_;
};

using SizedRule = SizedResults (*)(SizedOp&);
using SizedRules = llvm::StringMap<SizedRule>;  // by an op's name, or a custom call's target

void AddSizedMovementRules(SizedRules& rules);
void AddSizedIndexingRules(SizedRules& rules);
void AddSizedReductionRules(SizedRules& rules);

// The extents of all dimensions but these.
Extents Without(const Extents& extents, ArrayRef<int64_t> dims, ArrayRef<int64_t> more_dims = {});

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_SIZES_SIZED_OP_H_
