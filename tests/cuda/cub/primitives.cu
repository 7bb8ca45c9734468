// Runs CUB's block and device primitives, and compares their results with the standard library's. It prints a line for
// each. Its argument is the PTX that nvcc made of this file.

#include <cuda.h>

#include <algorithm>
#include <cstdio>
#include <cub/cub.cuh>
#include <numeric>
#include <random>
#include <vector>

void StartRuntime(const char* ptx_path);

namespace {

// Pinned memory, which the GPU reaches too.
template <typename T>
struct Array {
  explicit Array(const std::vector<T>& values) : size(values.size()) {
    cuMemHostAlloc(reinterpret_cast<void**>(&host), size * sizeof(T), 0);
    cuMemHostGetDevicePointer(reinterpret_cast<CUdeviceptr*>(&device), host, 0);
    std::copy(values.begin(), values.end(), host);
  }
  explicit Array(size_t count) : Array(std::vector<T>(count)) {}

  std::vector<T> First(size_t count) const { return {host, host + count}; }
  std::vector<T> All() const { return First(size); }

  size_t size;
  T *host = nullptr, *device = nullptr;
};

template <typename T>
std::vector<T> Random(size_t count, int least, int most) {
  static std::mt19937 bits;
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(std::uniform_int_distribution(least, most)(bits));
  return values;
}

template <typename T>
std::vector<T> Sorted(std::vector<T> values) {
  std::sort(values.begin(), values.end());
  return values;
}

template <typename T>
std::vector<T> RunningSums(std::vector<T> values) {
  std::partial_sum(values.begin(), values.end(), values.begin());
  return values;
}

void Report(const char* name, bool is_right) {
  std::printf("%s: %s\n", name, is_right && cudaGetLastError() == cudaSuccess ? "right" : "WRONG");
}

// A device primitive is called once for the size of its workspace, and then with that.
template <typename Call>
void WithWorkspace(Call call) {
  size_t bytes = 0;
  call(nullptr, bytes);
  call(Array<char>(bytes).device, bytes);
}

}  // namespace

constexpr int kThreads = 128, kItems = 4, kTile = kThreads * kItems;
using Load = cub::BlockLoad<int, kThreads, kItems, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
using Store = cub::BlockStore<int, kThreads, kItems, cub::BLOCK_STORE_TRANSPOSE>;

struct Less {
  __device__ bool operator()(int a, int b) const { return a < b; }
};

template <cub::BlockScanAlgorithm kAlgorithm>
struct Scan : cub::BlockScan<int, kThreads, kAlgorithm> {
  using cub::BlockScan<int, kThreads, kAlgorithm>::BlockScan;
  __device__ void Run(int (&items)[kItems]) { this->InclusiveSum(items, items); }
};

template <cub::BlockReduceAlgorithm kAlgorithm>
struct Reduce : cub::BlockReduce<int, kThreads, kAlgorithm> {
  using cub::BlockReduce<int, kThreads, kAlgorithm>::BlockReduce;
  __device__ void Run(int (&items)[kItems]) { items[0] = this->Sum(items); }
};

struct RadixSort : cub::BlockRadixSort<int, kThreads, kItems> {
  using BlockRadixSort::BlockRadixSort;
  __device__ void Run(int (&items)[kItems]) { Sort(items); }
};

struct MergeSort : cub::BlockMergeSort<int, kThreads, kItems> {
  using BlockMergeSort::BlockMergeSort;
  __device__ void Run(int (&items)[kItems]) { Sort(items, Less()); }
};

template <typename Primitive>
__global__ void OnTile(int* tile) {
  __shared__ union {
    Load::TempStorage load;
    typename Primitive::TempStorage own;
    Store::TempStorage store;
  } memory;
  int items[kItems];
  Load(memory.load).Load(tile, items);
  __syncthreads();
  Primitive(memory.own).Run(items);
  __syncthreads();
  Store(memory.store).Store(tile, items);
}

template <typename Primitive>
void CheckBlock(const char* name, const std::vector<int>& values, const std::vector<int>& want) {
  const Array<int> tile(values);
  OnTile<Primitive><<<1, kThreads>>>(tile.device);
  Report(name, tile.First(want.size()) == want);
}

void CheckBlocks() {
  const std::vector<int> values = Random<int>(kTile, -1000, 1000), sums = RunningSums(values);
  CheckBlock<Scan<cub::BLOCK_SCAN_RAKING>>("BlockScan by raking", values, sums);
  CheckBlock<Scan<cub::BLOCK_SCAN_WARP_SCANS>>("BlockScan by warps", values, sums);
  CheckBlock<Reduce<cub::BLOCK_REDUCE_RAKING>>("BlockReduce by raking", values, {sums.back()});
  CheckBlock<Reduce<cub::BLOCK_REDUCE_WARP_REDUCTIONS>>("BlockReduce by warps", values, {sums.back()});
  CheckBlock<RadixSort>("BlockRadixSort", values, Sorted(values));
  CheckBlock<MergeSort>("BlockMergeSort", values, Sorted(values));
}

struct IsPositive {
  __host__ __device__ bool operator()(int value) const { return value > 0; }
};

// Each takes several blocks.
void CheckDevice() {
  constexpr int kCount = 30'011, kBins = 50;
  const Array<int> in(Random<int>(kCount, -1000, 1000)), out(kCount), count(1);
  const Array<double> reals(Random<double>(kCount, -9, 9)), total(1);
  const Array<float> keys(Random<float>(kCount, -99'999, 99'999)), sorted(kCount);

  WithWorkspace([&](void* work, size_t& bytes) { cub::DeviceReduce::Sum(work, bytes, reals.device, total.device, kCount); });
  Report("DeviceReduce", total.host[0] == RunningSums(reals.All()).back());

  WithWorkspace([&](void* work, size_t& bytes) { cub::DeviceScan::InclusiveSum(work, bytes, in.device, out.device, kCount); });
  Report("DeviceScan", out.All() == RunningSums(in.All()));

  WithWorkspace([&](void* work, size_t& bytes) {
    cub::DeviceSelect::If(work, bytes, in.device, out.device, count.device, kCount, IsPositive());
  });
  std::vector<int> want;
  std::copy_if(in.host, in.host + kCount, std::back_inserter(want), IsPositive());
  Report("DeviceSelect", out.First(count.host[0]) == want);

  WithWorkspace([&](void* work, size_t& bytes) {
    cub::DeviceHistogram::HistogramEven(work, bytes, in.device, out.device, kBins + 1, 0, 10 * kBins, kCount);
  });
  want.assign(kBins, 0);
  for (const int value : in.All()) {
    if (value >= 0 && value < 10 * kBins) ++want[value / 10];
  }
  Report("DeviceHistogram", out.First(kBins) == want);

  WithWorkspace([&](void* work, size_t& bytes) { cub::DeviceRadixSort::SortKeys(work, bytes, keys.device, sorted.device, kCount); });
  Report("DeviceRadixSort", sorted.All() == Sorted(keys.All()));
}

int main(int, char** arguments) {
  StartRuntime(arguments[1]);
  CheckBlocks();
  CheckDevice();
}
