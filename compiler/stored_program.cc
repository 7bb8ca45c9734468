#include "compiler/stored_program.h"

#include "runtime/executable/executable_file.h"

namespace ferry {
namespace {

// Those that a host binds have no elements.
absl::StatusOr<std::vector<StoredArray>> WeightsOf(const ExecutableFile& file) {
  std::vector<StoredArray> weights;
  for (const proto::TensorType& type : file.executable().parameters()) {
    if (!type.is_weight()) continue;
    FERRY_ASSIGN_OR_RETURN(const Shape shape, ShapeFromProto(type));
    weights.push_back({type.name(), Tensor(shape, Buffer())});
  }
  for (const proto::Weight& weight : file.executable().weights()) {
    FERRY_ASSIGN_OR_RETURN(const Shape shape, ShapeFromProto(weight.type()));
    if (weight.position() < 0 || weight.position() > file.constants().size() - shape.byte_size())
      return absl::DataLossError("the .ferry file is damaged: a weight lies outside it");
    weights.push_back(
        {weight.type().name(), Tensor(shape, file.constants().Slice(weight.position(), shape.byte_size()))});
  }
  return weights;
}

}  // namespace

bool StoredProgram::IsIn(std::string_view bytes) { return ExecutableFile::Recognizes(bytes); }

absl::StatusOr<StoredProgram> StoredProgram::Open(std::string_view bytes, std::string_view name,
                                                  const proto::CompileOptions& options, const ShapeSource& shapes) {
  const absl::StatusOr<ExecutableFile> file =
      ExecutableFile::Parse(Buffer(const_cast<char*>(bytes.data()), std::ssize(bytes)));
  if (!file.ok()) return ErrorAt(std::string(name), file.status());
  StoredProgram stored{file->Source(), file->options(), shapes};
  if (stored.source.empty() || ExecutableFile::Recognizes(stored.source)) {
    return InvalidArgument(std::string(name), ": the .ferry file was saved without its source");
  }
  FERRY_ASSIGN_OR_RETURN(stored.weights, WeightsOf(*file));
  if (options.has_derivatives()) stored.options.clear_derivatives();  // Or the lists would be joined
  stored.options.MergeFrom(options);
  stored.options.clear_devices_as_declared();  // The file has settled that
  if (options.entry().empty() || options.entry() == file->executable().entry()) {
    stored.shapes = [shapes, own = ParameterShapes(file->executable())](const std::vector<DeclaredInput>& inputs) {
      const absl::StatusOr<InputShapes> given = shapes ? shapes(inputs) : own;
      return absl::IsNotFound(given.status()) ? own : given;
    };
  }
  return stored;
}

proto::CompileOptions LastingOptions(proto::CompileOptions options) {
  options.clear_device();
  options.clear_target();
  options.clear_cpu();
  options.clear_arch();
  options.clear_dump_to();
  options.clear_mark_steps();
  options.clear_interactive();
  options.clear_threads();
  return options;
}

InputShapes ParameterShapes(const proto::Executable& executable) {
  InputShapes shapes;
  for (const proto::TensorType& type : executable.parameters()) {
    if (type.element_type() != "token") shapes.emplace_back(type.dims().begin(), type.dims().end());
  }
  for (const proto::Weight& weight : executable.weights()) {
    shapes.emplace(shapes.begin() + std::min<size_t>(weight.parameter(), shapes.size()), weight.type().dims().begin(),
                   weight.type().dims().end());
  }
  return shapes;
}

}  // namespace ferry
