// A matrix as blocks of 32 small integers along its sums, each block with a scale.

#ifndef FERRY_MLIR_WEIGHTS_BLOCKS_H_
#define FERRY_MLIR_WEIGHTS_BLOCKS_H_

#include "mlir/lowering/core/emitter.h"

namespace ferry::hlo {

inline constexpr int64_t kBlockSize = 32;

// Rows go in panels, which vectors run across. Byte r of word j of a block holds its element 4 j + r, plus half the
// range. With 4 bits it has half as many words, and the high nibbles hold the second half of the block.
struct WeightBlocks {
  // `matrix` is f32[rows, depth]. It is padded with zeros to whole panels and blocks.
  static WeightBlocks Of(lowering::Emitter& b, mlir::Value matrix, int bits);

  // f32[panels, blocks, halves, words, 4, lanes]
  mlir::Value Unpack(lowering::Emitter& b) const;

  int bits;
  mlir::Value words;   // i32[panels, blocks, words, lanes]
  mlir::Value scales;  // bf16[panels, blocks, lanes]
};

// Signed bytes, rounded as the program runs.
struct DataBlocks {
  // `matrix` is f32[rows, blocks * kBlockSize].
  static DataBlocks Of(lowering::Emitter& b, mlir::Value matrix);

  // f32[rows, panels, lanes]
  mlir::Value Multiply(lowering::Emitter& b, const WeightBlocks& weights) const;

  mlir::Value words;   // i32[rows, blocks, 8]
  mlir::Value scales;  // f32[rows, blocks]
  mlir::Value sums;    // i32[rows, blocks], of the bytes
};

// Appends zeros to both dimensions of a matrix, up to multiples of these.
mlir::Value PadMatrix(lowering::Emitter& b, mlir::Value matrix, int64_t row_multiple, int64_t depth_multiple);

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_WEIGHTS_BLOCKS_H_
