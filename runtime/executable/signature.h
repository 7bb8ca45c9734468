// What an executable takes, returns, sends and receives.

#ifndef FERRY_RUNTIME_EXECUTABLE_SIGNATURE_H_
#define FERRY_RUNTIME_EXECUTABLE_SIGNATURE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "runtime/core/shape.h"
#include "runtime/os/padding.h"

namespace ferry {

namespace proto {
class CallFrame;
class Executable;
class TensorType;
}  // namespace proto

absl::StatusOr<Shape> ShapeFromProto(const proto::TensorType& type);

struct TensorSpec {
  // `shape`, with those of the dimensions that change as in `other`, or as these values of Signature::sizes say.
  Shape ShapeLike(const Shape& other) const;
  Shape ShapeFor(const std::vector<int64_t>& sizes) const;

  Shape shape;
  std::string name;             // May be empty
  bool donated = false;         // Of a parameter: the program declares that callers have no further use for it
  int aliased_parameter = -1;   // Of a result: the parameter in whose memory it can be computed
  bool is_weight = false;       // Of a parameter: it keeps its memory and its elements from run to run
  std::vector<PaddedDim> dims;  // Empty unless some have sizes that change. `shape` then holds the bounds
};

// One that is known only at run time.
struct Size {
  std::string name;
  int64_t min, max;
};

enum class Direction { kToHost, kFromHost, kCall };

// One send, recv or custom call of the program.
struct Transfer {
  Direction direction;
  int64_t channel;
  std::string channel_name;  // May be empty
  std::vector<TensorSpec> values;
  // Of a call of the function `channel_name`: this many of the values are its operands, and the rest its results.
  size_t operands = 0;
  std::map<std::string, std::string> attributes;
  std::shared_ptr<const proto::CallFrame> frame;

  // Whether the run's HostChannels serve it. The runtime calls handlers of XLA's FFI by itself.
  bool needs_channels() const;
  // As in "channel 3 (loss)".
  std::string ChannelLabel() const;
};

// One exchange between the devices of a launch. proto/executable.proto says what each kind does.
struct Collective {
  enum class Kind : uint8_t { kDeviceId, kAllGather, kAllToAll, kSum, kPermute, kSend, kRecv };

  Kind kind;
  std::vector<std::vector<int>> groups;
  int64_t channel;
  std::vector<TensorSpec> inputs, results;

  // As in "all_gather of f32[8]".
  std::string Label() const;
};

// Tokens hold no data, and are left out everywhere.
struct Signature {
  static absl::StatusOr<Signature> FromProto(const proto::Executable& executable);

  int device_count() const { return replicas * partitions; }
  // Whether the last parameter and the last result carry `sizes`, as proto/executable.proto says.
  bool passes_sizes() const { return !sizes.empty() || !checks.empty(); }
  // As hosts see it: without those two.
  Signature ForHosts() const;

  std::string entry;
  std::vector<TensorSpec> parameters;
  std::vector<TensorSpec> results;
  std::vector<Transfer> transfers;
  bool takes_seed = false;  // As one more argument, which the runtime adds
  int replicas = 1, partitions = 1;
  bool is_sharded = false;  // The partitions compute one result together
  std::vector<Collective> collectives;
  std::vector<Size> sizes;  // First those that the arguments give
  size_t given_sizes = 0;
  std::vector<std::string> checks;
};

}  // namespace ferry

#endif  // FERRY_RUNTIME_EXECUTABLE_SIGNATURE_H_
