// What the factorizations on cuSOLVER and cuBLAS share. The libraries work in place on column-major matrices with
// complex numbers as pairs, so arrays go through copies in the workspace.

#ifndef FERRY_RUNTIME_CUDA_STAGING_H_
#define FERRY_RUNTIME_CUDA_STAGING_H_

#include <vector>

#include "runtime/cuda/driver/host_linalg.h"
#include "runtime/cuda/operation.h"

namespace ferry::cuda {

// Up to this order a whole batch is one kernel, where the other routines take many for each matrix.
inline constexpr int64_t kMaxSmallOrder = 32;

struct Operand : LinalgArray {
  std::vector<Place> places;  // Of its parts

  int64_t item_bytes() const { return rows * columns * parts * part_bytes; }
};

struct Problem {
  LinalgSpec spec;
  std::vector<Operand> operands, results;
};

// Matrices in the workspace, one after the other.
struct Staged {
  enum Form { kPlain, kTransposed, kAdjoint };

  static Staged For(Loader& loader, int64_t batch, int64_t item_bytes) {
    return {loader.Workspace(batch * item_bytes), item_bytes, batch};
  }

  template <typename T = void>
  T* Item(const Frame& frame, int64_t number) const {
    return AsPointer<T>(frame[place] + number * stride);
  }
  absl::Status Read(Frame& frame, const Operand& from, Form form = kPlain) const {
    return Copy(frame, from, form, true);
  }
  absl::Status Write(Frame& frame, const Operand& to, Form form = kPlain) const { return Copy(frame, to, form, false); }

  Place place;
  int64_t stride = 0, batch = 0;

 private:
  absl::Status Copy(Frame& frame, const Operand& array, Form form, bool inwards) const;
};

// spectral.cc: eigh and SVD.
OperationOr LoadSpectral(Loader& loader, Problem problem);

}  // namespace ferry::cuda

#endif  // FERRY_RUNTIME_CUDA_STAGING_H_
