// What hosts do with the compiler: make a .ferry file, or get any program onto a device with as little work as it
// takes.

#ifndef FERRY_COMPILER_CACHE_LOAD_H_
#define FERRY_COMPILER_CACHE_LOAD_H_

#include <memory>
#include <string_view>

#include <absl/status/statusor.h>

#include "compiler/cache/cache.h"
#include "compiler/compiler.h"
#include "runtime/executable/device.h"
#include "runtime/executable/executable_file.h"

namespace ferry {

// Asks for code that is to run on this device, and so suits its processor and its number of threads.
void AimAt(const Device& device, std::string_view platform, proto::CompileOptions& options);

// Like Compile. The file keeps the program, as VHLO.
absl::StatusOr<ExecutableFile> CompileToFile(std::string_view program, std::string_view name,
                                             const proto::CompileOptions& options, const ShapeSource& shapes = nullptr,
                                             CompileInputs inputs = {});

struct LoadedProgram {
  std::shared_ptr<LoadedExecutable> executable;
  int64_t arena_bytes;
  // For the other devices of a launch. It holds the program's weights.
  std::function<absl::StatusOr<std::shared_ptr<LoadedExecutable>>(Device&)> load_on;
};

// Like Compile and then Device::Load, through `cache` if there is one. The code of a .ferry file is loaded as it is,
// unless the device cannot run it or `options` or `report` ask for more; the result then refers to `program`.
absl::StatusOr<LoadedProgram> CompileAndLoad(const Buffer& program, std::string_view name,
                                             const proto::CompileOptions& options, const ShapeSource& shapes,
                                             Device& device, const CompilationCache* cache = nullptr,
                                             Report* report = nullptr);

}  // namespace ferry

#endif  // FERRY_COMPILER_CACHE_LOAD_H_
