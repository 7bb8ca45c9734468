// Ferry's compiler: from the bytes of a program to an executable.

#ifndef FERRY_COMPILER_COMPILER_H_
#define FERRY_COMPILER_COMPILER_H_

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "compiler/report/report.h"
#include "proto/executable.pb.h"
#include "proto/options.pb.h"
#include "runtime/io/stored_array.h"

namespace ferry {

// A parameter of the entry function that is not a token.
struct DeclaredInput {
  std::string name;                           // maybe empty
  std::optional<std::vector<int64_t>> shape;  // unless it is dynamic
};

// Gives the sizes of each input. Asked only if some are dynamic.
using InputShapes = std::vector<std::vector<int64_t>>;
using ShapeSource = std::function<absl::StatusOr<InputShapes>(const std::vector<DeclaredInput>& inputs)>;

// What `ferry compile` can give besides options.
struct CompileInputs {
  // Those that name a parameter become its value. Each is freed as soon as it has served, if nothing else holds it.
  std::vector<StoredArray> weights;
  // Told what the compiler turns to, on the calling thread.
  std::function<void(const std::string& work)> on_progress = [](const std::string&) {};
};

// `program` is in a format of docs/formats.md, or a .ferry file. `name` stands for it in messages, which read
// "name:line:column: error: ...". Fills in `report`, if given. Thread-safe.
absl::StatusOr<proto::Executable> Compile(std::string_view program, std::string_view name,
                                          const proto::CompileOptions& options, const ShapeSource& shapes = nullptr,
                                          Report* report = nullptr, CompileInputs inputs = {});

struct Examined {
  std::vector<Shape> results;
  // For each variable of the program's last @ferry.gradient, if it has one, whether a value depends on it.
  std::vector<bool> is_connected;
};

// What the first steps of Compile find out about StableHLO.
absl::StatusOr<Examined> Examine(std::string_view program, std::string_view name, const proto::CompileOptions& options);

}  // namespace ferry

#endif  // FERRY_COMPILER_COMPILER_H_
