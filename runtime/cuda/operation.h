// The commands of proto/cuda.proto, checked and made ready to run.

#ifndef FERRY_RUNTIME_CUDA_OPERATION_H_
#define FERRY_RUNTIME_CUDA_OPERATION_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "proto/cuda.pb.h"
#include "runtime/core/element_type.h"
#include "runtime/cuda/graph_builder.h"
#include "runtime/executable/signature.h"

namespace ferry::cuda {

// Thread-safe. The GPU's context is current for all calls, and for the destructor.
class Operation {
 public:
  virtual ~Operation() = default;

  virtual absl::Status Enqueue(Frame& frame) const = 0;

  // Whether it can be part of a CUDA graph, which it cannot if it needs the host.
  virtual bool recordable() const { return true; }
  virtual absl::Status AddTo(GraphBuilder& graph) const { return graph.Add(*this), absl::OkStatus(); }
  // Makes what Enqueue needs of a lane. It is called before a recording begins.
  virtual absl::Status Prepare(Lane&) const { return absl::OkStatus(); }
  virtual bool has_loop() const { return false; }
};

using OperationOr = absl::StatusOr<std::unique_ptr<Operation>>;

template <typename T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

// A proto::cuda::Array that lies within its memory.
struct Array {
  Place place;
  ElementType type;
  std::vector<int64_t> dims, strides;
};

// What the commands of one executable are loaded with.
class Loader {
 public:
  // `base_bytes` has the size of each Place::Base, parameter and result.
  Loader(Gpu& gpu, Lane& lane, const Signature& signature, std::span<const Owned<CUmodule>> modules,
         std::vector<int64_t> base_bytes)
      : gpu_(gpu), lane_(lane), signature_(signature), modules_(modules), base_bytes_(std::move(base_bytes)) {}

  Gpu& gpu() const { return gpu_; }
  // For libraries to plan with.
  Lane& lane() const { return lane_; }
  const Signature& signature() const { return signature_; }
  std::span<const Owned<CUmodule>> modules() const { return modules_; }

  absl::StatusOr<Place> Resolve(const proto::cuda::Slice& slice) const;
  // The first `bytes` of the slice.
  absl::StatusOr<Place> Resolve(const proto::cuda::Slice& slice, int64_t bytes) const;
  absl::StatusOr<std::vector<Place>> Resolve(const Repeated<proto::cuda::Slice>& slices) const;
  // Its sizes and strides are below 2^31, but for the first stride.
  absl::StatusOr<Array> Resolve(const proto::cuda::Array& array, int rank) const;

  // Memory for the command that is being loaded, which holds nothing from one command to the next.
  Place Workspace(int64_t bytes);
  int64_t workspace_bytes() const { return base_bytes_[Place::kWorkspace]; }

  OperationOr Load(const proto::cuda::Sequence& sequence);

 private:
  OperationOr Load(const proto::cuda::Command& command);

  Gpu& gpu_;
  Lane& lane_;
  const Signature& signature_;
  const std::span<const Owned<CUmodule>> modules_;
  std::vector<int64_t> base_bytes_;
  int64_t next_workspace_ = 0;
};

// For an executable that contradicts itself.
template <typename... Pieces>
absl::Status Malformed(const Pieces&... pieces) {
  return InvalidArgument("the executable is malformed: ", pieces...);
}

// For one that a later version wrote.
absl::Status Unknown(const char* what);

// Saturates, so that a size that is too large stays too large.
int64_t Product(std::initializer_list<int64_t> factors);

// commands.cc
OperationOr LoadLaunch(Loader& loader, const proto::cuda::Launch& launch, bool is_cooperative);
OperationOr LoadCopy(Loader& loader, const proto::cuda::Copy& copy);
OperationOr LoadFill(Loader& loader, const proto::cuda::Fill& fill);
OperationOr LoadExchange(Loader& loader, const proto::cuda::Exchange& exchange);
OperationOr LoadCollective(Loader& loader, const proto::cuda::Exchange& exchange);

// control_flow.cc
std::unique_ptr<Operation> MakeSequence(std::vector<std::unique_ptr<Operation>> operations);
OperationOr LoadWhile(Loader& loader, const proto::cuda::While& loop);
OperationOr LoadCase(Loader& loader, const proto::cuda::Case& choice);

// Each in the file of its name.
OperationOr LoadMatmul(Loader& loader, const proto::cuda::Matmul& matmul);
OperationOr LoadConvolution(Loader& loader, const proto::cuda::Convolution& convolution);
OperationOr LoadAttention(Loader& loader, const proto::cuda::Attention& attention);
OperationOr LoadFft(Loader& loader, const proto::cuda::Fft& fft);
OperationOr LoadLinalg(Loader& loader, const proto::cuda::Linalg& linalg);

}  // namespace ferry::cuda

#endif  // FERRY_RUNTIME_CUDA_OPERATION_H_
