// The routines that compiled CPU programs call for sorting, Fourier transforms and linear algebra.
//
// They are linked into small libraries too: they allocate nothing, take no locks, and need only libc and libm. plan.h
// makes their parameters.

#ifndef FERRY_RUNTIME_LIBRARY_LIBRARY_H_
#define FERRY_RUNTIME_LIBRARY_LIBRARY_H_

#include <span>

#include "runtime/os/abi.h"

namespace ferry::library {

struct Symbol {
  const char* name;  // of `function`, which has C linkage
  abi::LibraryKernel function;
};

std::span<const Symbol> Symbols();

}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_LIBRARY_H_
