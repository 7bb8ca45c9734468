// PJRT's extension for the streams of other frameworks, through which DLPack orders their work with a GPU's arrays.

#ifndef FERRY_INTEGRATIONS_PJRT_STREAMS_H_
#define FERRY_INTEGRATIONS_PJRT_STREAMS_H_

#include "integrations/pjrt/client.h"

namespace ferry::pjrt {

// Ferry's runs wait for their inputs on the host, so this does too.
absl::Status AwaitForeignStream(PJRT_Device& device, intptr_t stream);

PJRT_Extension_Base* StreamsExtension(PJRT_Extension_Base* next);

}  // namespace ferry::pjrt

#endif  // FERRY_INTEGRATIONS_PJRT_STREAMS_H_
