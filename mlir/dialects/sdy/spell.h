// Turns the attributes that stand for Shardy's, as sdy.h lists them, into ones that print as Shardy's.

#ifndef FERRY_MLIR_DIALECTS_SDY_SPELL_H_
#define FERRY_MLIR_DIALECTS_SDY_SPELL_H_

#include <mlir/IR/Attributes.h>

namespace ferry::sdy {

// Empty for anything but an array.
llvm::ArrayRef<mlir::Attribute> ListIn(mlir::Attribute attribute);

// `name` is that of an attribute of an op of sdy, or of an argument or result. Null for one that Ferry does not read.
mlir::Attribute Spell(llvm::StringRef name, mlir::Attribute value);

}  // namespace ferry::sdy

#endif  // FERRY_MLIR_DIALECTS_SDY_SPELL_H_
