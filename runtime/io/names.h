// Matches the names of arrays in files with those of a program's parameters.

#ifndef FERRY_RUNTIME_IO_NAMES_H_
#define FERRY_RUNTIME_IO_NAMES_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "runtime/io/stored_array.h"

namespace ferry {

// JAX's params['dense'][0] is params.dense.0, params/dense/0 or dense.0 in a checkpoint.
class ParameterNames {
 public:
  // One for each parameter, maybe empty.
  explicit ParameterNames(std::vector<std::string> names);

  // The number of the parameter that `name` means, if any. The error reads "could be a.w or b.w; ...".
  absl::StatusOr<std::optional<size_t>> Find(const std::string& name) const;

  // The parameter of that number or name, or all whose names start with those parts. Fails if there is none.
  absl::StatusOr<std::vector<size_t>> FindAll(const std::string& name) const;

  // The arrays that name a parameter, by its number. Positional ones name none.
  absl::StatusOr<std::map<size_t, StoredArray>> Match(std::vector<StoredArray> arrays) const;

 private:
  std::vector<std::string> names_;
  std::multimap<std::vector<std::string>, size_t> by_path_, by_inner_path_;
};

}  // namespace ferry

#endif  // FERRY_RUNTIME_IO_NAMES_H_
