// As much of CUDA's runtime library as CUB calls, on the driver. Every call waits for its work.

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdio>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <utility>

namespace {

CUmodule module;
CUstream stream;
cudaError_t last_error = cudaSuccess;
cudaLaunchConfig_t pushed;

// By the addresses of their stubs on the host.
std::map<const void*, std::string>& KernelNames() {
  static std::map<const void*, std::string> names;
  return names;
}

// The two interfaces have the same codes.
cudaError_t Finish(CUresult result) {
  if (result == CUDA_SUCCESS) result = cuStreamSynchronize(stream);
  if (result != CUDA_SUCCESS) last_error = static_cast<cudaError_t>(result);
  return static_cast<cudaError_t>(result);
}

template <typename T, typename Value>
cudaError_t Answer(T* answer, Value value) {
  *answer = value;
  return cudaSuccess;
}

}  // namespace

void StartRuntime(const char* ptx_path) {
  CUcontext context;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxPushCurrent(context);
  cuStreamCreate(&stream, 0);
  std::stringstream ptx;
  ptx << std::ifstream(ptx_path).rdbuf();
  char log[1024] = {};
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {log, reinterpret_cast<void*>(sizeof(log))};
  if (cuModuleLoadDataEx(&module, ptx.str().c_str(), 2, options, values) == CUDA_SUCCESS) return;
  std::fprintf(stderr, "%s\n", log);
  std::exit(1);
}

extern "C" {

void** __cudaRegisterFatBinary(void*) { return nullptr; }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
char __cudaInitModule(void**) { return 1; }
void __cudaRegisterVar() {}
void __cudaRegisterFunction(void**, const char* stub, char*, const char* name) { KernelNames()[stub] = name; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, CUstream_st*) {
  pushed = {grid, block, shared_bytes};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, void*) {
  *grid = pushed.gridDim;
  *block = pushed.blockDim;
  return Answer(shared_bytes, pushed.dynamicSmemBytes);
}

cudaError_t __cudaGetKernel(const void** kernel, const void* stub) { return Answer(kernel, stub); }

cudaError_t __cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments, size_t shared_bytes, cudaStream_t) {
  CUfunction function;
  if (const CUresult failure = cuModuleGetFunction(&function, module, KernelNames()[stub].c_str())) return Finish(failure);
  return Finish(cuLaunchKernel(function, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared_bytes, stream, arguments, nullptr));
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* launch, const void* stub, void** arguments) {
  return __cudaLaunchKernel(stub, launch->gridDim, launch->blockDim, arguments, launch->dynamicSmemBytes, nullptr);
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t) {
  return Finish(cuMemsetD8Async(reinterpret_cast<CUdeviceptr>(to), value, bytes, stream));
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind, cudaStream_t) {
  return Finish(cuMemcpyDtoDAsync(reinterpret_cast<CUdeviceptr>(to), reinterpret_cast<CUdeviceptr>(from), bytes, stream));
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  return Answer(value, attribute == cudaDevAttrMaxGridDimX ? 0x7fffffff : 2);
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int, size_t, unsigned) {
  return Answer(blocks, 2);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) { return Answer(&attributes->ptxVersion, 90); }
cudaError_t cudaGetDevice(int* device) { return Answer(device, 0); }
cudaError_t cudaGetDeviceCount(int* count) { return Answer(count, 1); }
cudaError_t cudaSetDevice(int) { return cudaSuccess; }
cudaError_t cudaPeekAtLastError() { return last_error; }
cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

}  // extern "C"
