// The rules of legalization, one family of ops to a file.

#ifndef FERRY_MLIR_LOWERING_OPS_RULES_H_
#define FERRY_MLIR_LOWERING_OPS_RULES_H_

#include "mlir/lowering/core/legalizer.h"

namespace ferry::lowering {

void AddChloRules(RuleTable& rules);
void AddCollectiveRules(RuleTable& rules);
void AddControlFlowRules(RuleTable& rules);
void AddConvolutionRules(RuleTable& rules);
void AddElementwiseRules(RuleTable& rules);
void AddIndexingRules(RuleTable& rules);
void AddLinearAlgebraRules(RuleTable& rules);
void AddMovementRules(RuleTable& rules);
void AddNormalizationRules(RuleTable& rules);
void AddRaggedDotRules(RuleTable& rules);
void AddRandomRules(RuleTable& rules);
void AddReductionRules(RuleTable& rules);
void AddSortRules(RuleTable& rules);

// For a send, or a recv of `results`, that is not a host transfer.
Lowered TransferBetweenDevices(Legalizer& b, Operation* op, mlir::TypeRange results);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_OPS_RULES_H_
