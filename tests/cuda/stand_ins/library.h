// What the stand-ins for NVIDIA's libraries share. They check arguments as the documentation demands, and then compute
// in the plainest way.

#ifndef FERRY_TESTS_CUDA_STAND_INS_LIBRARY_H_
#define FERRY_TESTS_CUDA_STAND_INS_LIBRARY_H_

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>

#include "tests/cuda/simulator/machine.h"
#include "tests/cuda/stand_ins/streams.h"

namespace ferry::cuda::sim {

inline constexpr Type kF16{Type::kFloat, 16}, kBf16{Type::kBfloat, 16}, kF32{Type::kFloat, 32}, kF64{Type::kFloat, 64};

inline bool IsAligned(const void* pointer, uint64_t alignment) {
  return std::bit_cast<Address>(pointer) % alignment == 0;
}

// Global memory as one call sees it. After an access out of bounds, the call fails as a kernel would.
class Access {
 public:
  char* Bytes(const void* pointer, uint64_t offset, uint64_t bytes) {
    char* data = Translate(std::bit_cast<Address>(pointer) + offset, bytes);
    failed_ = failed_ || (data == nullptr && bytes > 0);
    return data;
  }

  double Get(const void* array, int64_t index, Type type) {
    uint64_t bits = 0;
    if (const char* data = Bytes(array, index * type.bytes(), type.bytes())) std::memcpy(&bits, data, type.bytes());
    return DecodeFloat(bits, type);
  }

  void Set(void* array, int64_t index, Type type, double value) {
    const uint64_t bits = EncodeFloat(value, type);
    if (char* data = Bytes(array, index * type.bytes(), type.bytes())) std::memcpy(data, &bits, type.bytes());
  }

  // For a workspace, or anything else that the library may overwrite.
  void Spoil(void* pointer, uint64_t bytes) {
    if (char* data = Bytes(pointer, 0, bytes)) std::memset(data, kPoison, bytes);
  }

  bool failed() const { return failed_; }

 private:
  bool failed_ = false;
};

// Enqueues `work(access)`. Returns the code for success, or `failure`.
template <typename Code, typename Body>
Code EnqueueCall(CUstream stream, Code failure, const char* name, Body work) {
  const CUresult result = Enqueue(stream, [name, work = std::move(work)] {
    Access access;
    work(access);
    return access.failed() ? Refuse(CUDA_ERROR_ILLEGAL_ADDRESS, std::string(name) + " is out of bounds") : CUDA_SUCCESS;
  });
  return result == CUDA_SUCCESS ? Code{} : failure;
}

// What tensor cores keep of an f32.
inline double RoundToTf32(double value) {
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  return value != value ? value : std::bit_cast<float>((bits + 0x1000) & ~0x1fffU);
}

template <typename Code, typename Handle>
Code CreateHandle(Handle** handle, Code failure) {
  if (CheckContext() != CUDA_SUCCESS) return failure;
  *handle = new Handle{};
  return Code{};
}

template <typename Code, typename Handle>
Code Destroy(Handle* handle) {
  delete handle;
  return Code{};
}

}  // namespace ferry::cuda::sim

#endif  // FERRY_TESTS_CUDA_STAND_INS_LIBRARY_H_
