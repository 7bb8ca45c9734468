// Turns a compiled program into a C library that needs nothing but libc, libm and pthreads.

#ifndef FERRY_COMPILER_AOT_LIBRARY_H_
#define FERRY_COMPILER_AOT_LIBRARY_H_

#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "proto/executable.pb.h"

namespace ferry::aot {

struct LibraryOptions {
  std::string name;  // What its functions and macros start with
  bool shared = false;
  std::string file_name;  // Under which programs will look for a shared library
};

struct Library {
  std::string header;
  std::vector<std::string> pieces;  // Of the file, one after the other
};

absl::Status CheckLibraryName(const std::string& name);

// The same arguments give the same bytes. Thread-safe.
absl::StatusOr<Library> MakeLibrary(proto::Executable executable, const LibraryOptions& options);

}  // namespace ferry::aot

#endif  // FERRY_COMPILER_AOT_LIBRARY_H_
