// Writes an archive of one relocatable object.

#ifndef FERRY_COMPILER_AOT_STATIC_LIBRARY_H_
#define FERRY_COMPILER_AOT_STATIC_LIBRARY_H_

#include <absl/status/statusor.h>

#include "compiler/aot/elf_file.h"
#include "compiler/aot/object.h"

namespace ferry::aot {

// `object` is merged.
absl::StatusOr<Pieces> WriteStaticLibrary(Object object);

}  // namespace ferry::aot

#endif  // FERRY_COMPILER_AOT_STATIC_LIBRARY_H_
