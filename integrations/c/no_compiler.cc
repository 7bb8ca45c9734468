// What libferry_runtime has in place of compile.cc, so that both libraries export the same functions.

#include "integrations/c/handles.h"

namespace ferry::c {
namespace {

absl::Status NoCompiler() {
  return absl::UnimplementedError(
      "libferry_runtime has no compiler; link libferry, or load a file from `ferry compile`");
}

}  // namespace

absl::StatusOr<std::shared_ptr<LoadedExecutable>> Recompile(const Buffer&, const DeviceState&,
                                                            const absl::Status& reason) {
  return absl::FailedPreconditionError(
      absl::StrCat(reason.message(), "; pass the file through `ferry compile` on this machine, or link libferry"));
}

extern "C" {

ferry_status* ferry_compile(ferry_device*, const void*, size_t, const ferry_compile_options*,
                            ferry_executable** executable) {
  return Produce(executable, NoCompiler);
}

ferry_status* ferry_compile_to_file(const void*, size_t, const ferry_compile_options*, const char*) {
  return ToC(NoCompiler());
}

}  // extern "C"
}  // namespace ferry::c
