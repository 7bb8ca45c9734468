// NCCL between the GPUs of several processes. It is loaded here, on first use.

#ifndef FERRY_RUNTIME_CUDA_NCCL_TRANSPORT_H_
#define FERRY_RUNTIME_CUDA_NCCL_TRANSPORT_H_

#include <memory>
#include <span>
#include <string>

#include "runtime/distributed/transport.h"
#include "runtime/executable/device.h"

namespace ferry::cuda {

// `gpus` are this process's devices of `cluster`, in order, and outlive the transport, as does the cluster's store.
// Returns once all processes have called it. `address` is what ChooseAddress gave. NCCL keeps to its interface, unless
// NCCL_SOCKET_IFNAME is set.
absl::StatusOr<std::unique_ptr<Transport>> ConnectNccl(const Cluster& cluster,
                                                       const absl::StatusOr<std::string>& address,
                                                       std::span<Device* const> gpus);

}  // namespace ferry::cuda

#endif  // FERRY_RUNTIME_CUDA_NCCL_TRANSPORT_H_
