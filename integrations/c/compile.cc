// The functions that need the compiler. libferry_runtime has no_compiler.cc in their place.

#include "compiler/cache/load.h"
#include "integrations/c/handles.h"
#include "runtime/ffi/registry.h"
#include "runtime/io/file.h"

namespace ferry::c {
namespace {

struct Request {
  static absl::StatusOr<Request> Read(const ferry_compile_options* given);

  absl::StatusOr<std::shared_ptr<LoadedExecutable>> LoadOn(const DeviceState& device, const Buffer& program) {
    FERRY_ASSIGN_OR_RETURN(const auto cache, CompilationCache::Open(cache_dir, cache_bytes));
    AimAt(*device.device, device.id.platform, options);
    FERRY_ASSIGN_OR_RETURN(const LoadedProgram loaded,
                           CompileAndLoad(program, name, options, shapes, *device.device, cache.get()));
    return loaded.executable;
  }

  std::string name, cache_dir;
  int64_t cache_bytes = 0;
  proto::CompileOptions options;
  ShapeSource shapes;
};

absl::StatusOr<ShapeSource> ReadShapes(const ferry_compile_options& given) {
  if (given.input_count > 0) FERRY_REQUIRE(given.input_shapes);
  InputShapes shapes;
  for (const ferry_shape& input : std::span(given.input_shapes, given.input_count)) {
    FERRY_ASSIGN_OR_RETURN(const Shape shape, ShapeFromC(FERRY_TYPE_BOOL, input.dims, input.rank));
    shapes.emplace_back(shape.dims().begin(), shape.dims().end());
  }
  return [shapes](const std::vector<DeclaredInput>& inputs) -> absl::StatusOr<InputShapes> {
    if (shapes.size() == inputs.size()) return shapes;
    return absl::Status(shapes.empty() ? absl::StatusCode::kNotFound : absl::StatusCode::kInvalidArgument,
                        absl::StrCat("the program has dynamic shapes, so the options need ", inputs.size(),
                                     " input_shapes, not ", shapes.size()));
  };
}

absl::StatusOr<Request> Request::Read(const ferry_compile_options* pointer) {
  FERRY_ASSIGN_OR_RETURN(const ferry_compile_options given, ReadOptions(pointer));
  if (given.cache_bytes < 0) return InvalidArgument("`cache_bytes` is negative");
  Request request{given.name ? given.name : "program", TextOf(given.cache_dir), given.cache_bytes};
  FERRY_ASSIGN_OR_RETURN(request.shapes, ReadShapes(given));
  request.options.set_entry(TextOf(given.entry));
  request.options.set_device(TextOf(given.device));
  request.options.set_target(TextOf(given.target));
  request.options.set_cpu(TextOf(given.cpu));
  request.options.set_arch(TextOf(given.arch));
  request.options.set_replicas(given.replicas);
  request.options.set_partitions(given.partitions);
  for (const auto& [target, call] : RegisteredCustomCalls()) request.options.add_custom_calls(target);
  request.options.set_calls_ffi(ffi::IsInUse());
  return request;
}

}  // namespace

absl::StatusOr<std::shared_ptr<LoadedExecutable>> Recompile(const Buffer& file, const DeviceState& device,
                                                            const absl::Status&) {
  FERRY_ASSIGN_OR_RETURN(Request request, Request::Read(nullptr));
  return request.LoadOn(device, file);
}

extern "C" {

ferry_status* ferry_compile(ferry_device* device, const void* program, size_t bytes,
                            const ferry_compile_options* options, ferry_executable** executable) {
  return Produce(executable, [&]() -> absl::StatusOr<ferry_executable*> {
    FERRY_REQUIRE(device);
    FERRY_REQUIRE(program);
    FERRY_ASSIGN_OR_RETURN(Request request, Request::Read(options));
    Buffer source(const_cast<void*>(program), bytes);
    if (ExecutableFile::Recognizes(BytesOf(source))) {
      FERRY_ASSIGN_OR_RETURN(source, device->state->device->CopyConstants(BytesOf(source)));
    }
    FERRY_ASSIGN_OR_RETURN(std::shared_ptr<LoadedExecutable> loaded, request.LoadOn(*device->state, source));
    return NewExecutable(*device, std::move(loaded));
  });
}

ferry_status* ferry_compile_to_file(const void* program, size_t bytes, const ferry_compile_options* options,
                                    const char* path) {
  return Guard([&] {
    FERRY_REQUIRE(program);
    FERRY_REQUIRE(path);
    FERRY_ASSIGN_OR_RETURN(const Request request, Request::Read(options));
    FERRY_ASSIGN_OR_RETURN(const ExecutableFile file, CompileToFile({static_cast<const char*>(program), bytes},
                                                                    request.name, request.options, request.shapes));
    return file.Write(path);
  });
}

}  // extern "C"
}  // namespace ferry::c
