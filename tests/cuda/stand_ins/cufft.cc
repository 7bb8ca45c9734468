// A stand-in for cuFFT, with the basic data layout.

#include <cufft.h>

#include <algorithm>
#include <complex>
#include <map>
#include <numbers>
#include <numeric>
#include <vector>

#include "tests/cuda/stand_ins/library.h"

namespace ferry::cuda::sim {
namespace {

using Complex = std::complex<double>;

constexpr size_t kWorkspaceBytes = 768;

struct Plan {
  std::vector<int64_t> lengths;
  int64_t batch = 0;
  cufftType type = CUFFT_C2C;
  bool allocates = true;
  CUstream stream = nullptr;
  void* workspace = nullptr;
};

struct Plans {
  std::mutex mutex;
  std::map<cufftHandle, Plan> by_handle;
  cufftHandle last = 0;
};
Plans& plans = *new Plans;

template <typename Body>
cufftResult WithPlan(cufftHandle handle, Body body) {
  const std::lock_guard lock(plans.mutex);
  const auto found = plans.by_handle.find(handle);
  return found == plans.by_handle.end() || CheckContext() != CUDA_SUCCESS ? CUFFT_INVALID_PLAN : body(found->second);
}

// Splits even lengths in two, and sums the rest directly.
void Transform(std::vector<Complex>& line, int direction) {
  const size_t n = line.size();
  const auto root = [&](size_t power) { return std::polar(1.0, direction * 2 * std::numbers::pi * (power % n) / n); };
  if (n == 1) return;
  const size_t radix = n % 2 == 0 ? 2 : n;
  std::vector<std::vector<Complex>> parts(radix);
  for (size_t i = 0; i < n; ++i) parts[i % radix].push_back(line[i]);
  for (std::vector<Complex>& part : parts) Transform(part, direction);
  for (size_t k = 0; k < n; ++k) {
    line[k] = parts[0][k % (n / radix)];
    for (size_t r = 1; r < radix; ++r) line[k] += parts[r][k % (n / radix)] * root(r * k);
  }
}

// Of the dimension of `length` whose elements are `stride` apart.
void TransformLines(std::vector<Complex>& data, int64_t length, int64_t stride, int direction) {
  std::vector<Complex> line(length);
  for (int64_t i = 0; i < std::ssize(data) / length; ++i) {
    Complex* first = &data[i / stride * stride * length + i % stride];
    for (int64_t j = 0; j < length; ++j) line[j] = first[j * stride];
    Transform(line, direction);
    for (int64_t j = 0; j < length; ++j) first[j * stride] = line[j];
  }
}

void Run(Access& access, const Plan& plan, Type part, void* input, void* output, int direction) {
  const bool from_real = plan.type == CUFFT_R2C || plan.type == CUFFT_D2Z;
  const bool to_real = plan.type == CUFFT_C2R || plan.type == CUFFT_Z2D;
  const int64_t n = plan.lengths.back(), kept = from_real || to_real ? n / 2 + 1 : n;
  const int64_t rows = std::accumulate(plan.lengths.begin(), plan.lengths.end() - 1, plan.batch, std::multiplies());
  std::vector<Complex> data(rows * n);
  for (int64_t i = 0; i < rows * n; ++i) {
    const int64_t pair = 2 * (i / n * kept + i % n);
    if (from_real) {
      data[i] = access.Get(input, i, part);
    } else if (i % n < kept) {
      data[i] = {access.Get(input, pair, part), access.Get(input, pair + 1, part)};
    }
  }
  for (int64_t d = std::ssize(plan.lengths) - 2, stride = n; d >= 0; stride *= plan.lengths[d--]) {
    TransformLines(data, plan.lengths[d], stride, direction);
  }
  for (int64_t i = 0; to_real && i < rows * n; ++i) {
    if (i % n >= kept) data[i] = std::conj(data[i - i % n + n - i % n]);
  }
  TransformLines(data, n, 1, direction);

  access.Spoil(plan.workspace, plan.allocates ? 0 : kWorkspaceBytes);
  if (to_real) access.Spoil(input, rows * kept * 2 * part.bytes());
  for (int64_t i = 0; i < rows * n; ++i) {
    const int64_t pair = 2 * (i / n * kept + i % n);
    if (to_real) {
      // The imaginary part is nothing unless the input was not Hermitian, and then the result is undefined.
      access.Set(output, i, part, data[i].real() + data[i].imag());
    } else if (i % n < kept) {
      access.Set(output, pair, part, data[i].real());
      access.Set(output, pair + 1, part, data[i].imag());
    }
  }
}

cufftResult Execute(cufftHandle handle, cufftType type, Type part, void* input, void* output, int direction) {
  return WithPlan(handle, [&](const Plan& plan) {
    if (plan.type != type || !IsAligned(input, 2 * part.bytes()) || !IsAligned(output, 2 * part.bytes()) ||
        (!plan.allocates && plan.workspace == nullptr)) {
      return Refuse(CUFFT_INVALID_VALUE, "a transform has the wrong type, a misaligned array or no work area");
    }
    return EnqueueCall(plan.stream, CUFFT_EXEC_FAILED, "cufftExec",
                       [=](Access& access) { Run(access, plan, part, input, output, direction); });
  });
}

}  // namespace
}  // namespace ferry::cuda::sim

using namespace ferry::cuda::sim;

cufftResult cufftCreate(cufftHandle* handle) {
  const std::lock_guard lock(plans.mutex);
  plans.by_handle[*handle = ++plans.last];
  return CUFFT_SUCCESS;
}

cufftResult cufftDestroy(cufftHandle handle) {
  return WithPlan(handle, [&](Plan&) { return plans.by_handle.erase(handle), CUFFT_SUCCESS; });
}
cufftResult cufftSetAutoAllocation(cufftHandle handle, int allocates) {
  return WithPlan(handle, [&](Plan& plan) { return plan.allocates = allocates, CUFFT_SUCCESS; });
}
cufftResult cufftSetStream(cufftHandle handle, cudaStream_t stream) {
  return WithPlan(handle, [&](Plan& plan) { return plan.stream = stream, CUFFT_SUCCESS; });
}
cufftResult cufftSetWorkArea(cufftHandle handle, void* workspace) {
  return WithPlan(handle, [&](Plan& plan) { return plan.workspace = workspace, CUFFT_SUCCESS; });
}

cufftResult cufftMakePlanMany64(cufftHandle handle, int rank, long long* lengths, long long* input_layout, long long,
                                long long, long long* output_layout, long long, long long, cufftType type,
                                long long batch, size_t* workspace_bytes) {
  if (rank < 1 || rank > 3 || batch < 1 || *std::min_element(lengths, lengths + rank) < 1) return CUFFT_INVALID_SIZE;
  if (input_layout || output_layout) return CUFFT_NOT_SUPPORTED;
  *workspace_bytes = kWorkspaceBytes;
  return WithPlan(handle, [&](Plan& plan) {
    plan = {{lengths, lengths + rank}, batch, type, plan.allocates};
    return CUFFT_SUCCESS;
  });
}

cufftResult cufftExecC2C(cufftHandle plan, cufftComplex* input, cufftComplex* output, int direction) {
  return Execute(plan, CUFFT_C2C, kF32, input, output, direction);
}
cufftResult cufftExecZ2Z(cufftHandle plan, cufftDoubleComplex* input, cufftDoubleComplex* output, int direction) {
  return Execute(plan, CUFFT_Z2Z, kF64, input, output, direction);
}
cufftResult cufftExecR2C(cufftHandle plan, cufftReal* input, cufftComplex* output) {
  return Execute(plan, CUFFT_R2C, kF32, input, output, CUFFT_FORWARD);
}
cufftResult cufftExecD2Z(cufftHandle plan, cufftDoubleReal* input, cufftDoubleComplex* output) {
  return Execute(plan, CUFFT_D2Z, kF64, input, output, CUFFT_FORWARD);
}
cufftResult cufftExecC2R(cufftHandle plan, cufftComplex* input, cufftReal* output) {
  return Execute(plan, CUFFT_C2R, kF32, input, output, CUFFT_INVERSE);
}
cufftResult cufftExecZ2D(cufftHandle plan, cufftDoubleComplex* input, cufftDoubleReal* output) {
  return Execute(plan, CUFFT_Z2D, kF64, input, output, CUFFT_INVERSE);
}
