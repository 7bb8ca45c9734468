// Stands in for NCCL. Each message is a file, in a folder whose name is the unique id. As in the real one, a
// communicator does one thing at a time, and a send does not end before its receive has begun.

#include "runtime/cuda/driver/nccl.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <fstream>
#include <map>
#include <thread>
#include <utility>

#include "tests/cuda/stand_ins/library.h"

namespace sim = ferry::cuda::sim;
namespace fs = std::filesystem;

struct ncclComm {
  struct Move {
    bool is_send;
    std::string path;
    const void* data;
    size_t bytes;
    CUstream stream;
  };

  void Meet(const std::string& own, const std::string& other) {
    const std::ofstream arrived(own);
    awaited.push_back(other);
  }

  fs::path folder;
  int ranks, rank;
  std::map<std::tuple<bool, int>, int> counts = {};
  std::vector<std::string> awaited = {};  // Files that the peers make
  std::deque<Move> moves = {};            // Which go on their streams once those are there, the sends first
  bool is_in_group = false;
};

namespace {

thread_local int open_groups = 0;
thread_local std::vector<ncclComm_t> grouped;

// The real one would listen, where its first call was told to, and no test may do so beyond loopback.
bool KeepsToLoopback() {
  static const bool keeps = [](const char* interface) {
    return interface != nullptr && std::string_view(interface) == "=lo";
  }(std::getenv("NCCL_SOCKET_IFNAME"));
  return keeps;
}

ncclResult_t AddMove(bool is_send, const void* data, size_t bytes, ncclDataType_t type, int peer,
                     ncclComm_t communicator, CUstream stream) {
  if (type != ncclInt8 || peer < 0 || peer >= communicator->ranks || open_groups == 0) return ncclInvalidArgument;
  if (!communicator->is_in_group && !communicator->awaited.empty())
    return sim::Refuse(ncclInvalidArgument, "a communicator is used while its last call is in progress");
  if (!std::exchange(communicator->is_in_group, true)) grouped.push_back(communicator);
  const int from = is_send ? communicator->rank : peer, to = is_send ? peer : communicator->rank;
  const std::string path = communicator->folder / (std::to_string(from) + "-" + std::to_string(to) + "-" +
                                                   std::to_string(communicator->counts[{is_send, peer}]++));
  communicator->Meet(path + (is_send ? ".offered" : ".wanted"), path + (is_send ? ".wanted" : ".offered"));
  std::deque<ncclComm::Move>& moves = communicator->moves;
  moves.insert(is_send ? moves.begin() : moves.end(), {is_send, path, data, bytes, stream});
  return ncclSuccess;
}

ncclResult_t Start(const ncclComm::Move& move) {
  return sim::EnqueueCall(move.stream, ncclSystemError, "NCCL", [move](sim::Access& access) {
    const auto size = static_cast<std::streamsize>(move.bytes);
    if (move.is_send) {
      const char* bytes = access.Bytes(move.data, 0, move.bytes);
      std::ofstream(move.path + ".part").write(bytes, bytes ? size : 0);
      return fs::rename(move.path + ".part", move.path);
    }
    while (!fs::exists(move.path)) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    // A message of another size shows as an access out of bounds.
    char* bytes = access.Bytes(fs::file_size(move.path) == move.bytes ? move.data : nullptr, 0, move.bytes);
    std::ifstream(move.path).read(bytes, bytes ? size : 0);
    fs::remove(move.path);
  });
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) { return *version = 2'27'00, ncclSuccess; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  if (!KeepsToLoopback()) return ncclInvalidArgument;
  *id = {};
  (fs::temp_directory_path() / "nccl-XXXXXX").string().copy(id->internal, sizeof(id->internal) - 1);
  return mkdtemp(id->internal) ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  if (!KeepsToLoopback() || sim::CheckContext() != CUDA_SUCCESS || rank < 0 || rank >= ranks ||
      !fs::exists(id.internal))
    return ncclInvalidArgument;
  if (config->blocking != 0) return sim::Refuse(ncclInvalidArgument, "a communicator that blocks may do so for ever");
  *communicator = new ncclComm{id.internal, ranks, rank};
  const std::string joined = (*communicator)->folder / "joined-";
  for (int other = 0; other < ranks; ++other)
    (*communicator)->Meet(joined + std::to_string(rank), joined + std::to_string(other));
  return ncclInProgress;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) { return sim::Destroy<ncclResult_t>(communicator); }

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* state) {
  std::erase_if(communicator->awaited, [](const std::string& path) { return fs::exists(path); });
  *state = communicator->awaited.empty() ? ncclSuccess : ncclInProgress;
  if (*state == ncclInProgress) return ncclSuccess;
  for (const ncclComm::Move& move : std::exchange(communicator->moves, {})) *state = std::max(*state, Start(move));
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() { return ++open_groups, ncclSuccess; }

ncclResult_t ncclGroupEnd() {
  if (open_groups-- == 0) return ncclInvalidArgument;
  for (ncclComm_t communicator : std::exchange(grouped, {})) communicator->is_in_group = false;
  return ncclInProgress;
}

ncclResult_t ncclSend(const void* data, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      CUstream stream) {
  return AddMove(/*is_send=*/true, data, count, type, peer, communicator, stream);
}

ncclResult_t ncclRecv(void* data, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      CUstream stream) {
  return AddMove(/*is_send=*/false, data, count, type, peer, communicator, stream);
}

ncclResult_t ncclAllGather(const void* own, void* all, size_t count, ncclDataType_t type, ncclComm_t communicator,
                           CUstream stream) {
  ncclResult_t result = ncclSuccess;
  for (int peer = 0; peer < communicator->ranks; ++peer) {
    result = std::max({result, ncclSend(own, count, type, peer, communicator, stream),
                       ncclRecv(static_cast<char*>(all) + peer * count, count, type, peer, communicator, stream)});
  }
  return result;
}
