// The interface through which a running program sends and receives. device_context/rendezvous.h implements it.

#ifndef FERRY_RUNTIME_EXECUTABLE_HOST_CHANNELS_H_
#define FERRY_RUNTIME_EXECUTABLE_HOST_CHANNELS_H_

#include <cstdint>
#include <span>

#include <absl/status/status.h>

#include "runtime/async/cancellation.h"
#include "runtime/core/stream.h"
#include "runtime/core/tensor.h"
#include "runtime/executable/signature.h"

namespace ferry {

// A run makes its calls one at a time: Begin and, if that succeeds, any number of Exchange and then End.
class HostChannels {
 public:
  virtual ~HostChannels() = default;

  // Both arguments live until End returns. A cancellation must unblock Exchange.
  virtual absl::Status Begin(const Signature& signature, CancellationManager& cancellation) = 0;

  // Does signature.transfers[index]: reads `values` for a send, fills them for a recv, or for a call does both. They
  // are the program's own memory on `stream`'s device, lent until this returns. An error ends the run.
  virtual absl::Status Exchange(int64_t index, Stream& stream, std::span<const Tensor> values) = 0;

  virtual void End(const absl::Status& outcome) = 0;
};

}  // namespace ferry

#endif  // FERRY_RUNTIME_EXECUTABLE_HOST_CHANNELS_H_
