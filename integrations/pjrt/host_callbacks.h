// Serves a program's sends and recvs with the callbacks that a framework passes to Execute.

#ifndef FERRY_INTEGRATIONS_PJRT_HOST_CALLBACKS_H_
#define FERRY_INTEGRATIONS_PJRT_HOST_CALLBACKS_H_

#include "device_context/rendezvous.h"
#include "integrations/pjrt/entry.h"

namespace ferry::pjrt {

// `device` counts those of the call. The callbacks of `options` must live until the run has ended.
void ConnectCallbacks(const PJRT_ExecuteOptions& options, size_t device, Rendezvous& rendezvous);

void DefineHostCallbacks(PJRT_Api& api);

}  // namespace ferry::pjrt

#endif  // FERRY_INTEGRATIONS_PJRT_HOST_CALLBACKS_H_
