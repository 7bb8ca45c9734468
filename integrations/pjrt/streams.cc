#include "integrations/pjrt/streams.h"

#include <xla/pjrt/c/pjrt_c_api_stream_extension.h>

#include "integrations/pjrt/buffer.h"
#include "runtime/cuda/cuda_platform.h"

namespace ferry::pjrt {
namespace {

absl::Status RequireGpu(const PJRT_Device& device) {
  if (device.is_local() && !device.device->shares_host_memory()) return absl::OkStatus();
  return absl::UnimplementedError("only a GPU of this process has streams");
}

PJRT_Stream_Extension MakeExtension(PJRT_Extension_Base* next) {
  PJRT_Stream_Extension api = {.base = {PJRT_Stream_Extension_STRUCT_SIZE, PJRT_Extension_Type_Stream, next}};
  Define(api.get_stream, [](auto& args) {
    FERRY_RETURN_IF_ERROR(RequireGpu(*args.device));
    args.stream = cuda::ForeignStreamOf(*args.device->device);
    return absl::OkStatus();
  });
  // An array that is ready is so for every stream.
  Define(api.wait_stream, [](auto& args) -> absl::Status {
    FERRY_ASSIGN_OR_RETURN(const Tensor tensor, args.buffer->tensor());
    return tensor.definition_event() ? tensor.definition_event()->Await() : absl::OkStatus();
  });
  return api;
}

}  // namespace

absl::Status AwaitForeignStream(PJRT_Device& device, intptr_t stream) {
  FERRY_RETURN_IF_ERROR(RequireGpu(device));
  return cuda::AwaitStream(*device.device, stream);
}

PJRT_Extension_Base* StreamsExtension(PJRT_Extension_Base* next) {
  static PJRT_Stream_Extension extension = MakeExtension(next);
  return &extension.base;
}

}  // namespace ferry::pjrt
