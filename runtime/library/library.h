// The routines that compiled CPU programs call for sorting, Fourier transforms, linear algebra and attention.
//
// They are linked into small libraries too: they allocate nothing, take no locks, and need only libc and libm. plan.h
// makes their parameters.

#ifndef FERRY_RUNTIME_LIBRARY_LIBRARY_H_
#define FERRY_RUNTIME_LIBRARY_LIBRARY_H_

#include <string_view>

#include "runtime/os/abi.h"

namespace ferry::library {

// By its name, which has C linkage. Null if there is none.
abi::LibraryKernel FindRoutine(std::string_view name);

}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_LIBRARY_H_
