// The few functions of NCCL 2 that Ferry calls. They are declared here because the smallest package with nccl.h has
// hundreds of megabytes.

#ifndef FERRY_RUNTIME_CUDA_DRIVER_NCCL_H_
#define FERRY_RUNTIME_CUDA_DRIVER_NCCL_H_

#include <cuda.h>

#include <climits>
#include <cstddef>

extern "C" {

enum ncclResult_t : int {
  ncclSuccess = 0,
  ncclSystemError = 2,
  ncclInvalidArgument = 4,
  ncclRemoteError = 6,
  ncclInProgress = 7
};
enum ncclDataType_t : int { ncclInt8 = 0 };
using ncclComm_t = struct ncclComm*;
struct ncclUniqueId {
  char internal[128];
};

// As of NCCL 2.14. Later versions give their further fields the defaults.
struct ncclConfig_t {
  size_t size = sizeof(ncclConfig_t);
  unsigned magic = 0xcafebeef, version = 21400;
  int blocking = 1;
  int unused = INT_MIN;  // which the next field reads as "not set"
};

ncclResult_t ncclGetVersion(int* version);
ncclResult_t ncclGetUniqueId(ncclUniqueId* id);
ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config);
ncclResult_t ncclCommAbort(ncclComm_t communicator);
ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* error);
ncclResult_t ncclGroupStart();
ncclResult_t ncclGroupEnd();
ncclResult_t ncclSend(const void* data, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      CUstream stream);
ncclResult_t ncclAllGather(const void* own, void* all, size_t count, ncclDataType_t type, ncclComm_t communicator,
                           CUstream stream);
ncclResult_t ncclRecv(void* data, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      CUstream stream);

}  // extern "C"

#endif  // FERRY_RUNTIME_CUDA_DRIVER_NCCL_H_
