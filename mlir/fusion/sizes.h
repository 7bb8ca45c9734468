// The sizes by which fusion tells devices apart. Each device's tuning.h gives them, with its reasons.

#ifndef FERRY_MLIR_FUSION_SIZES_H_
#define FERRY_MLIR_FUSION_SIZES_H_

#include <cstdint>

namespace ferry::hlo {

struct FusionSizes {
  int64_t max_streams;            // arrays that one loop nest reads
  int64_t max_unrolled_elements;  // of a nest that may read any number
  int64_t min_uncached_bytes;     // of a value that is worth extra work to keep out of memory
  int64_t min_unpacked_bytes;     // of a factor that is worth computing from narrower elements as it is read
  int64_t min_paired_uses;        // of each element of a factor of bf16 that is worth multiplying as such

  bool limits_loops;  // whether kernels can take the bounds of their loops at run time

  int64_t max_batched_bytes;  // of an array that holds a value for many trips of a loop; zero for none
  int64_t batch_lanes;        // of a vector that a batch in a loop is laid out to fill; zero for none
  double min_shared_cycles;   // of work that threads share; zero if the trips of a loop cannot be their tasks

  // Row fusions.
  int64_t min_rows;
  int64_t min_row_fusion_bytes;  // of its largest array
  int64_t max_row_bytes;
  // A fusion keeps a row for each `bytes_per_worker` that it reads, up to `workers` rows.
  int64_t workers, bytes_per_worker;
  int64_t max_row_stages;
  int64_t max_shared_factor;  // bytes of a matrix that every row multiplies with
  int64_t max_thin_side;      // of a product whose time goes to memory as much as to arithmetic

  // What is made of constants once, and kept: as many bytes as the constants have, up to the first, plus the second.
  int64_t max_prepared_bytes, max_prepared_growth;

  // Winograd's form of a constant filter, which is larger.
  int64_t max_transformed_bytes;     // of all together
  int64_t products_per_weight_byte;  // multiply-adds in the time that one comes from memory

  // A constant matrix, or one that a loop multiplies with, which is laid out anew beforehand.
  int64_t max_laid_out_bytes;
  int64_t min_transposed_columns;
  int64_t max_transposed_row;  // if the other factor is a vector
  int64_t panel_bytes;         // of one row of a panel; zero for no panels
  int64_t min_packed_bytes;
  int64_t min_packed_rows, max_packed_rows;  // of the other factor
  int64_t min_sharing_rows;  // of the other factor, from which a small matrix is laid out even for one product
};

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_FUSION_SIZES_H_
