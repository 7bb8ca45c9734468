// Ferry's compiler: from the bytes of a program to an executable.

#ifndef FERRY_COMPILER_COMPILER_H_
#define FERRY_COMPILER_COMPILER_H_

#include <string_view>

#include <absl/status/statusor.h>

#include "proto/executable.pb.h"
#include "proto/options.pb.h"

namespace ferry {

// `name` stands for the program in messages, which read "name:line:column: error: ...". Thread-safe.
absl::StatusOr<proto::Executable> Compile(std::string_view program, std::string_view name,
                                          const proto::CompileOptions& options);

}  // namespace ferry

#endif  // FERRY_COMPILER_COMPILER_H_
