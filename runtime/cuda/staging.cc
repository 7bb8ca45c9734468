#include "runtime/cuda/staging.h"

namespace ferry::cuda {

absl::Status Staged::Copy(Frame& frame, const Operand& array, Form form, bool inwards) const {
  const int part = array.part_bytes;
  const int64_t element = int64_t{array.parts} * part;
  std::vector<kernels::StridedCopy::Dimension> dims = {
      {batch, array.rows * array.columns * part, stride},
      {array.rows, array.columns * part, form == kPlain ? element : array.columns * element},
      {array.columns, part, form == kPlain ? array.rows * element : element}};
  for (auto& dim : dims) {
    if (!inwards) std::swap(dim.from_stride, dim.to_stride);
  }
  for (int number = 0; number < array.parts; ++number) {
    const CUdeviceptr outside = frame[array.places[number]], inside = frame[place + int64_t{number} * part];
    FERRY_RETURN_IF_ERROR(frame.CopyStrided(inwards ? outside : inside, inwards ? inside : outside, part, dims,
                                            form == kAdjoint && number == 1 ? -1 : 1));
  }
  return absl::OkStatus();
}

}  // namespace ferry::cuda
