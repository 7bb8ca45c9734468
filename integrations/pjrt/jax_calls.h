// The custom calls that JAX expects its own back ends to serve: callbacks into Python, and questions about shardings.
//
// jaxlib's handler for callbacks needs a state that it lets no other runtime make, so the Python package stands in.

#ifndef FERRY_INTEGRATIONS_PJRT_JAX_CALLS_H_
#define FERRY_INTEGRATIONS_PJRT_JAX_CALLS_H_

#include "device_context/rendezvous.h"
#include "integrations/pjrt/program.h"
#include "proto/options.pb.h"
#include "runtime/ffi/run_info.h"

extern "C" {

// Calls the Python object `function`, and then `finish` with `call` and null or an error message; the last such call
// counts. `arguments` and `results` are arrays as in named_channels.h, or "token".
using FerryPythonCaller = void (*)(void* function, const char* arguments, const char* results,
                                   void (*finish)(void* call, const char* error), void* call);

// For all threads. It may be null.
[[gnu::visibility("default")]] void FerrySetPythonCaller(FerryPythonCaller caller);

}  // extern "C"

namespace ferry::pjrt {

void DeclareJaxCalls(proto::CompileOptions& options);
// `user_data` may be null, and outlives the run.
void ConnectJaxCalls(const ffi::UserData* user_data, Rendezvous& rendezvous);

// Tells the program's author how the arrays that it asked about are sharded. Only for a program that this process has
// just lowered, since its calls hold addresses.
absl::Status AnswerInspections(const proto::Executable& executable);

}  // namespace ferry::pjrt

#endif  // FERRY_INTEGRATIONS_PJRT_JAX_CALLS_H_
