// Writes a shared library: does a linker's work on one object, and leaves the rest to the dynamic loader.

#ifndef FERRY_COMPILER_AOT_SHARED_LIBRARY_H_
#define FERRY_COMPILER_AOT_SHARED_LIBRARY_H_

#include <string>

#include <absl/status/statusor.h>

#include "compiler/aot/elf_file.h"
#include "compiler/aot/object.h"

namespace ferry::aot {

// `object` is merged, and what it leaves undefined is in libc, libm or libpthread. Programs that are linked with the
// library will ask for it by `soname`.
absl::StatusOr<Pieces> WriteSharedLibrary(Object object, const std::string& soname);

}  // namespace ferry::aot

#endif  // FERRY_COMPILER_AOT_SHARED_LIBRARY_H_
