// QR factorization by Householder reflections, as loops of hlo ops. Leading dimensions are batch dimensions.

#ifndef FERRY_MLIR_LOWERING_HOUSEHOLDER_H_
#define FERRY_MLIR_LOWERING_HOUSEHOLDER_H_

#include "mlir/lowering/emitter.h"

namespace ferry::lowering {

// As LAPACK's geqrf: a matrix with R on and above its diagonal and the reflectors below, and the reflectors' factors.
Values FactorQr(Emitter& b, Value matrix);
// As LAPACK's orgqr: the leading columns of Q, from what FactorQr gives.
Value MultiplyReflectors(Emitter& b, Value reflectors, Value factors);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_HOUSEHOLDER_H_
