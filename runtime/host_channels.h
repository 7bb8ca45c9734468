// The interface through which a running program sends and receives. device_context/rendezvous.h implements it.

#ifndef FERRY_RUNTIME_HOST_CHANNELS_H_
#define FERRY_RUNTIME_HOST_CHANNELS_H_

#include <cstdint>
#include <span>

#include <absl/status/status.h>

#include "runtime/cancellation.h"
#include "runtime/signature.h"
#include "runtime/stream.h"
#include "runtime/tensor.h"

namespace ferry {

// A run makes its calls one at a time: Begin and, if that succeeds, any number of Exchange and then End.
class HostChannels {
 public:
  virtual ~HostChannels() = default;

  // Both arguments live until End returns. A cancellation must unblock Exchange.
  virtual absl::Status Begin(const Signature& signature, CancellationManager& cancellation) = 0;

  // Does signature.transfers[index]: reads `values` for a send, or fills them for a recv. They are the program's own
  // memory on `stream`'s device, lent until this returns. An error ends the run.
  virtual absl::Status Exchange(int64_t index, Stream& stream, std::span<const Tensor> values) = 0;

  virtual void End(const absl::Status& outcome) = 0;
};

}  // namespace ferry

#endif  // FERRY_RUNTIME_HOST_CHANNELS_H_
