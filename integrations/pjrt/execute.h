// The entry that runs a program: on the caller's thread if it is short or talks to the host, else on the device's
// compute stream.

#ifndef FERRY_INTEGRATIONS_PJRT_EXECUTE_H_
#define FERRY_INTEGRATIONS_PJRT_EXECUTE_H_

#include "integrations/pjrt/entry.h"

namespace ferry::pjrt {

void DefineExecute(PJRT_Api& api);

}  // namespace ferry::pjrt

#endif  // FERRY_INTEGRATIONS_PJRT_EXECUTE_H_
