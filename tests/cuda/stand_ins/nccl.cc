// Stands in for NCCL. Each message is a file, in a folder whose name is the unique id.

#include "runtime/cuda/driver/nccl.h"

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <thread>

#include "tests/cuda/stand_ins/library.h"

namespace sim = ferry::cuda::sim;
namespace fs = std::filesystem;

struct ncclComm {
  fs::path PathOfNext(int from, int to) {
    return folder / (std::to_string(from) + "-" + std::to_string(to) + "-" + std::to_string(counts[{from, to}]++));
  }

  fs::path folder;
  int ranks, rank;
  std::map<std::pair<int, int>, int> counts = {};
};

namespace {

thread_local int open_groups = 0;

// Outside a group, the real one's sends wait for their receives.
bool IsValid(ncclDataType_t type, int peer, ncclComm_t communicator) {
  return type == ncclInt8 && peer >= 0 && peer < communicator->ranks && open_groups > 0;
}

}  // namespace

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  // The real one would listen, and no test may do so beyond loopback.
  const char* interface = std::getenv("NCCL_SOCKET_IFNAME");
  if (interface == nullptr || std::string_view(interface) != "=lo") return ncclInvalidArgument;
  *id = {};
  (fs::temp_directory_path() / "nccl-XXXXXX").string().copy(id->internal, sizeof(id->internal) - 1);
  return mkdtemp(id->internal) ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank) {
  if (sim::CheckContext() != CUDA_SUCCESS || rank < 0 || rank >= ranks || !fs::exists(id.internal))
    return ncclInvalidArgument;
  *communicator = new ncclComm{id.internal, ranks, rank};
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) { return sim::Destroy<ncclResult_t>(communicator); }

ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t* error) { return *error = ncclSuccess; }

ncclResult_t ncclGroupStart() { return ++open_groups > 0 ? ncclSuccess : ncclInvalidArgument; }
ncclResult_t ncclGroupEnd() { return open_groups-- > 0 ? ncclSuccess : ncclInvalidArgument; }

ncclResult_t ncclSend(const void* data, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      CUstream stream) {
  if (!IsValid(type, peer, communicator)) return ncclInvalidArgument;
  const fs::path path = communicator->PathOfNext(communicator->rank, peer), part = path.string() + ".part";
  return sim::EnqueueCall(stream, ncclSystemError, "ncclSend", [=](sim::Access& access) {
    const char* bytes = access.Bytes(data, 0, count);
    std::ofstream(part).write(bytes, bytes ? static_cast<std::streamsize>(count) : 0);
    fs::rename(part, path);
  });
}

ncclResult_t ncclRecv(void* data, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      CUstream stream) {
  if (!IsValid(type, peer, communicator)) return ncclInvalidArgument;
  const fs::path path = communicator->PathOfNext(peer, communicator->rank);
  return sim::EnqueueCall(stream, ncclSystemError, "ncclRecv", [=](sim::Access& access) {
    while (!fs::exists(path)) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    // A message of another size shows as an access out of bounds.
    char* bytes = access.Bytes(fs::file_size(path) == count ? data : nullptr, 0, count);
    std::ifstream(path).read(bytes, bytes ? static_cast<std::streamsize>(count) : 0);
    fs::remove(path);
  });
}
