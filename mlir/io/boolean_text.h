// Large tensors of booleans in text, such as `dense<"0x0100..."> : tensor<16x16xi1>`. This release of MLIR gives each
// element a bit of the hexadecimal string, and later ones, which JAX and TensorFlow have, give it a byte.

#ifndef FERRY_MLIR_IO_BOOLEAN_TEXT_H_
#define FERRY_MLIR_IO_BOOLEAN_TEXT_H_

#include <string>

#include <llvm/ADT/ArrayRef.h>

namespace ferry {

// Rewrites those with a byte for each element to have a bit. Spaces fill up, so that nothing else moves.
void PackBooleans(llvm::MutableArrayRef<char> text);

// Rewrites those with a bit for each element as lists of `true` and `false`, which every release reads.
std::string SpellOutBooleans(std::string text);

}  // namespace ferry

#endif  // FERRY_MLIR_IO_BOOLEAN_TEXT_H_
