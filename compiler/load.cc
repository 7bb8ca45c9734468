#include "compiler/load.h"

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
  options.clear_interactive();
  return options.ByteSizeLong() == 0;
}

absl::StatusOr<LoadedProgram> Describe(const absl::StatusOr<std::shared_ptr<LoadedExecutable>>& loaded,
                                       const proto::Executable& executable) {
  FERRY_RETURN_IF_ERROR(loaded.status());
  return LoadedProgram{*loaded, executable.arena_bytes()};
}

}  // namespace

absl::StatusOr<ExecutableFile> CompileToFile(std::string_view program, std::string_view name,
                                             const proto::CompileOptions& options, const ShapeSource& shapes) {
  if (ExecutableFile::Recognizes(program)) {
    FERRY_ASSIGN_OR_RETURN(const StoredProgram stored, StoredProgram::Open(program, name, options, shapes));
    return CompileToFile(stored.source, name, stored.options, stored.shapes);
  }
  FERRY_ASSIGN_OR_RETURN(proto::Executable executable, Compile(program, name, options, shapes));
  // The name is fixed so that the bytes do not depend on a path. The few programs that have no VHLO form, such as those
  // with a chlo.top_k of dynamic shape, are kept as they came.
  const absl::StatusOr<std::string> vhlo = ConvertProgram(program, "source", {.vhlo_version = vhlo::kNewestVersion});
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
      absl::StatusOr<LoadedProgram> loaded = Describe(file->LoadOn(device), file->executable());
      if (!absl::IsFailedPrecondition(loaded.status()) || !file->has_source()) return loaded;
      keeps_shapes = true;  // A file takes the same inputs on every machine
    }
  }
  const ShapeSource wanted = keeps_shapes ? ShapeSource() : shapes;
  if (cache && !report) {
    FERRY_ASSIGN_OR_RETURN(const ExecutableFile cached, cache->Compile(BytesOf(program), name, options, wanted));
    return Describe(cached.LoadOn(device), cached.executable());
  }
  FERRY_ASSIGN_OR_RETURN(const proto::Executable compiled, Compile(BytesOf(program), name, options, wanted, report));
  return Describe(device.Load(compiled), compiled);
}

}  // namespace ferry
