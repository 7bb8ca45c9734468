// The program inside a .ferry file, ready to be compiled again.

#ifndef FERRY_COMPILER_STORED_PROGRAM_H_
#define FERRY_COMPILER_STORED_PROGRAM_H_

#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "compiler/compiler.h"

namespace ferry {

struct StoredProgram {
  static bool IsIn(std::string_view bytes);

  // `options` go on top of those that the file kept. The file's own shapes serve if `shapes` is null, or fails with
  // kNotFound because it was given none.
  static absl::StatusOr<StoredProgram> Open(std::string_view file, std::string_view name,
                                            const proto::CompileOptions& options, const ShapeSource& shapes);

  std::string source;
  proto::CompileOptions options;
  ShapeSource shapes;
  std::vector<StoredArray> weights;  // They refer to the file
};

// Without those that hold for one machine or one compilation only.
proto::CompileOptions LastingOptions(proto::CompileOptions options);

// As a ShapeSource gives them.
InputShapes ParameterShapes(const proto::Executable& executable);

}  // namespace ferry

#endif  // FERRY_COMPILER_STORED_PROGRAM_H_
