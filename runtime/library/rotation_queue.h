// Puts off rotations of a matrix's columns, and then applies them all to a few rows at a time, which stay in cache.

#ifndef FERRY_RUNTIME_LIBRARY_ROTATION_QUEUE_H_
#define FERRY_RUNTIME_LIBRARY_ROTATION_QUEUE_H_

#include "runtime/library/dense.h"

namespace ferry::library {
inline namespace FERRY_ISA {

template <typename S>
class RotationQueue {
 public:
  // Takes `bytes` from the front of `memory`.
  RotationQueue(const Matrix<S>& matrix, Team team, char*& memory, int64_t bytes)
      : matrix_(matrix),
        team_(team),
        entries_(reinterpret_cast<Entry*>(std::exchange(memory, memory + bytes))),
        capacity_(bytes / sizeof(Entry)) {}

  void Rotate(int64_t left, int64_t right, Rotation rotation) {
    if (matrix_.columns == 0) return;
    if (matrix_.rows < kMinRows || capacity_ == 0) return matrix_.Rotate(left, right, rotation);
    entries_[count_++] = {static_cast<int32_t>(left), static_cast<int32_t>(right), rotation.cosine, rotation.sine};
    if (count_ == capacity_) Flush();
  }

  void Flush() {
    if (count_ == 0) return;
    team_.ForPieces(matrix_.rows, kVectors * kWidth, [&](int64_t begin, int64_t end) {
      if (end - begin > (kVectors - 1) * kWidth) return ApplyTo<kVectors>(begin);
      for (; begin < end; begin += kWidth) ApplyTo<1>(begin);
    });
    count_ = 0;
  }

 private:
  static constexpr int64_t kWidth = kLanes<double>, kMinRows = 48;
  static constexpr int kVectors = kIsComplex<S> ? 2 : 4;

  struct Entry {
    int32_t left, right;
    double cosine, sine;
  };

  // In a sweep, each rotation's right column is the next one's left, and stays in registers.
  template <int kCount>
  void ApplyTo(int64_t row) const {
    const Matrix<S> matrix = matrix_;
    VectorOf<S> held[kCount];
    for (const Entry *entry = entries_, *end = entries_ + count_; entry < end;) {
      int64_t column = entry->left;
#pragma unroll
      for (int i = 0; i < kCount; ++i) held[i] = Load(matrix.Column(column) + (row + i * kWidth));
      for (; entry < end && entry->left == column; column = entry++->right) {
        const Rotation rotation = {entry->cosine, entry->sine, 0};
        const Array<S> left = matrix.Column(column) + row, right = matrix.Column(entry->right) + row;
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
          VectorOf<S> done = std::exchange(held[i], Load(right + i * kWidth));
          rotation.Apply(done, held[i]);
          Store(left + i * kWidth, done);
        }
      }
#pragma unroll
      for (int i = 0; i < kCount; ++i) Store(matrix.Column(column) + (row + i * kWidth), held[i]);
    }
  }

  Matrix<S> matrix_;
  Team team_;
  Entry* entries_;
  int64_t capacity_, count_ = 0;
};

}  // namespace FERRY_ISA
}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_ROTATION_QUEUE_H_
