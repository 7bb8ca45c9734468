// The few functions of NCCL 2 that Ferry calls. They are declared here because the smallest package with nccl.h has
// hundreds of megabytes.

#ifndef FERRY_RUNTIME_CUDA_DRIVER_NCCL_H_
#define FERRY_RUNTIME_CUDA_DRIVER_NCCL_H_

#include <cuda.h>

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

ncclResult_t ncclGetUniqueId(ncclUniqueId* id);
ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank);
ncclResult_t ncclCommAbort(ncclComm_t communicator);
ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* error);
ncclResult_t ncclGroupStart();
ncclResult_t ncclGroupEnd();
ncclResult_t ncclSend(const void* data, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      CUstream stream);
ncclResult_t ncclRecv(void* data, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      CUstream stream);

}  // extern "C"

#endif  // FERRY_RUNTIME_CUDA_DRIVER_NCCL_H_
