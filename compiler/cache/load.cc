#include "compiler/cache/load.h"

#include "compiler/stored_program.h"
#include "mlir/io/convert.h"
#include "runtime/io/file.h"

namespace ferry {
namespace {

// Whether the options ask for nothing but what `file` is.
bool AskFor(proto::CompileOptions options, const ExecutableFile& file) {
  if (options.entry() == file.executable().entry()) options.clear_entry();
  // Loading shows whether these fit, or they do not matter.
  options.clear_device();
  options.clear_arch();
  options.clear_custom_calls();
  options.clear_calls_ffi();
  options.clear_interactive();
  options.clear_threads();
  options.clear_devices_as_declared();
  if (options.replicas() == std::max(file.executable().replicas(), 1)) options.clear_replicas();
  if (options.partitions() == std::max(file.executable().partitions(), 1)) options.clear_partitions();
  return options.ByteSizeLong() == 0;
}

absl::StatusOr<LoadedProgram> Load(const ExecutableFile& file, Device& device) {
  FERRY_ASSIGN_OR_RETURN(std::shared_ptr<LoadedExecutable> loaded, file.LoadOn(device));
  return LoadedProgram{std::move(loaded), file.executable().arena_bytes(),
                       std::bind_front(&ExecutableFile::LoadOn, file)};
}

}  // namespace

void AimAt(const Device& device, std::string_view platform, proto::CompileOptions& options) {
  options.set_device(std::string(platform));
  options.set_arch(device.architecture());
  options.set_threads(device.host_threads());
}

absl::StatusOr<ExecutableFile> CompileToFile(std::string_view program, std::string_view name,
                                             const proto::CompileOptions& options, const ShapeSource& shapes,
                                             CompileInputs inputs) {
  if (ExecutableFile::Recognizes(program)) {
    FERRY_ASSIGN_OR_RETURN(const StoredProgram stored, StoredProgram::Open(program, name, options, shapes));
    inputs.weights.insert(inputs.weights.end(), stored.weights.begin(), stored.weights.end());
    return CompileToFile(stored.source, name, stored.options, stored.shapes, std::move(inputs));
  }
  FERRY_ASSIGN_OR_RETURN(proto::Executable executable,
                         Compile(program, name, options, shapes, nullptr, std::move(inputs)));
  // The name is fixed so that the bytes do not depend on a path. The few programs that have no VHLO form, such as those
  // with a chlo.top_k of dynamic shape or with shardings, are kept as they came.
  if (executable.is_sharded())
    return ExecutableFile::FromExecutable(std::move(executable), program, LastingOptions(options));
  const absl::StatusOr<std::string> vhlo = ConvertProgram(program, "source", {.as_vhlo = true});
  return ExecutableFile::FromExecutable(std::move(executable), vhlo.ok() ? *vhlo : program, LastingOptions(options));
}

absl::StatusOr<LoadedProgram> CompileAndLoad(const Buffer& program, std::string_view name,
                                             const proto::CompileOptions& options, const ShapeSource& shapes,
                                             Device& device, const CompilationCache* cache, Report* report) {
  bool keeps_shapes = false;
  if (ExecutableFile::Recognizes(BytesOf(program))) {
    const absl::StatusOr<ExecutableFile> file = ExecutableFile::Parse(program);
    if (!file.ok()) return ErrorAt(std::string(name), file.status());
    if (!report && AskFor(options, *file)) {
      absl::StatusOr<LoadedProgram> loaded = Load(*file, device);
      if (!absl::IsFailedPrecondition(loaded.status()) || !file->has_source()) return loaded;
      keeps_shapes = true;  // A file takes the same inputs on every machine
    }
  }
  const ShapeSource wanted = keeps_shapes ? ShapeSource() : shapes;
  if (cache && !report) {
    FERRY_ASSIGN_OR_RETURN(const ExecutableFile cached, cache->Compile(BytesOf(program), name, options, wanted));
    return Load(cached, device);
  }
  FERRY_ASSIGN_OR_RETURN(proto::Executable compiled, Compile(BytesOf(program), name, options, wanted, report));
  return Load(ExecutableFile::FromExecutable(std::move(compiled)), device);
}

}  // namespace ferry
