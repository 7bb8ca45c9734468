// Device code: the build compiles it to PTX.

#include "runtime/cuda/driver/kernels.h"

#include "runtime/cuda/driver/device_code.h"

// The driver supplies it.
extern "C" void cudaGraphSetConditional(uint64_t condition, unsigned value);

namespace ferry::cuda::kernels {
namespace {

// The stop flag is in host memory, and reading it takes as long as a small kernel.
constexpr uint64_t kNanosecondsBetweenPolls = 200'000;

template <typename T>
void CopyElement(Address from, Address to, T scale) {
  At<T>(to) = At<T>(from) * scale;
}

template <typename T>
void Symmetrize(Address first, Address second) {
  const T re = At<T>(first, 0) / 2 + At<T>(second, 0) / 2, im = At<T>(first, 1) / 2 - At<T>(second, 1) / 2;
  At<T>(first, 0) = At<T>(second, 0) = re;
  At<T>(first, 1) = first == second ? 0 : im;
  At<T>(second, 1) = first == second ? 0 : -im;
}

// One column, of all those of the batch.
template <typename T>
void ReflectColumn(const MultiplyReflectors& a, uint64_t number) {
  struct Complex {
    T re, im;
    Complex operator*(Complex b) const { return {re * b.re - im * b.im, re * b.im + im * b.re}; }
  };
  const auto get = [&](Address array, int64_t i) {
    return Complex{At<T>(array, i * a.parts), a.parts == 2 ? At<T>(array, 2 * i + 1) : T{0}};
  };
  const auto item = static_cast<int64_t>(number / a.columns), column = static_cast<int64_t>(number % a.columns);
  const int64_t first = static_cast<int64_t>(number) * a.rows;
  const auto set = [&](int64_t row, Complex value) {
    At<T>(a.product, (first + row) * a.parts) = value.re;
    if (a.parts == 2) At<T>(a.product, 2 * (first + row) + 1) = value.im;
  };
  for (int64_t row = 0; row < a.rows; ++row) set(row, {static_cast<T>(row == column), 0});
  for (int64_t k = column < a.count ? column : a.count - 1; k >= 0; --k) {
    const auto reflector = [&](int64_t row) {
      return row == k ? Complex{1, 0} : get(a.reflectors, (item * a.columns + k) * a.rows + row);
    };
    Complex sum{0, 0};
    for (int64_t row = k; row < a.rows; ++row) {
      const Complex v = reflector(row), term = Complex{v.re, -v.im} * get(a.product, first + row);
      sum = {sum.re + term.re, sum.im + term.im};
    }
    sum = sum * get(a.scales, item * a.count + k);
    for (int64_t row = k; row < a.rows; ++row) {
      const Complex old = get(a.product, first + row), change = reflector(row) * sum;
      set(row, {old.re - change.re, old.im - change.im});
    }
  }
}

}  // namespace

FERRY_KERNEL ferry_test_loop(TestLoop a) {
  bool stopped = false;
  if (const uint64_t now = Nanoseconds(); now - At<uint64_t>(a.last_poll) >= kNanosecondsBetweenPolls) {
    stopped = At<volatile int32_t>(a.stop) != 0;
    if (!stopped) At<uint64_t>(a.last_poll) = now;
  }
  cudaGraphSetConditional(a.condition, !stopped && At<uint8_t>(a.flag) != 0);
}

FERRY_KERNEL ferry_test_branch(TestBranch a) {
  const uint32_t index = At<uint32_t>(a.index);
  cudaGraphSetConditional(a.condition, (index < a.last_branch ? index : a.last_branch) == a.branch);
}

FERRY_KERNEL ferry_strided_copy(StridedCopy a) {
  ForEachIndex(a.count, [&](uint64_t rest) {
    Address from = a.from, to = a.to;
#pragma unroll
    for (int d = 0; d < kMaxCopyRank; ++d) {
      if (d >= a.rank) break;
      const uint64_t outer = d + 1 < a.rank ? rest / a.dims[d].size : 0, index = rest - outer * a.dims[d].size;
      from += index * a.dims[d].from_stride;
      to += index * a.dims[d].to_stride;
      rest = outer;
    }
    if (a.element_bytes == 2) return CopyElement<uint16_t>(from, to, 1);
    if (a.element_bytes == 4) return a.scale == 1 ? CopyElement(from, to, 1U) : CopyElement<float>(from, to, a.scale);
    return a.scale == 1 ? CopyElement<uint64_t>(from, to, 1) : CopyElement(from, to, a.scale);
  });
}

FERRY_KERNEL ferry_list_pointers(ListPointers a) {
  ForEachIndex(a.count, [&](uint64_t i) { At<Address>(a.pointers, i) = a.first + i * a.stride; });
}

FERRY_KERNEL ferry_finish_cholesky(FinishCholesky a) {
  ForEachIndex(a.count, [&](uint64_t i) {
    const uint64_t element = i / a.parts, column = element / a.n;
    const bool failed = At<int32_t>(a.infos, column / a.n) != 0;
    if (!failed && element % a.n >= column % a.n) return;
    const double value = failed ? __builtin_nan("") : 0;
    if (a.part_bytes == 4) {
      At<float>(a.factors, i) = value;
    } else {
      At<double>(a.factors, i) = value;
    }
  });
}

FERRY_KERNEL ferry_multiply_reflectors(MultiplyReflectors a) {
  ForEachIndex(a.batch * a.columns,
               [&](uint64_t i) { a.part_bytes == 4 ? ReflectColumn<float>(a, i) : ReflectColumn<double>(a, i); });
}

FERRY_KERNEL ferry_make_hermitian(MakeHermitian a) {
  const uint64_t planes = a.lengths[0], rows = a.lengths[1], length = a.lengths[2];
  ForEachIndex(a.count, [&](uint64_t i) {
    const uint64_t row = i % rows, plane = i / rows % planes, item = i / rows / planes;
    const uint64_t mirror = (item * planes + (planes - plane) % planes) * rows + (rows - row) % rows;
    if (mirror < i) return;
    const auto symmetrize = [&](uint64_t column) {
      const auto address = [&](uint64_t line) {
        return a.spectrum + (line * (length / 2 + 1) + column) * 2 * a.part_bytes;
      };
      a.part_bytes == 4 ? Symmetrize<float>(address(i), address(mirror))
                        : Symmetrize<double>(address(i), address(mirror));
    };
    symmetrize(0);
    if (length % 2 == 0) symmetrize(length / 2);
  });
}

}  // namespace ferry::cuda::kernels
