#include "tools/cli/shape_flags.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "runtime/os/status.h"

namespace ferry::cli {

Option ShapeFlags::Describe() {
  return {"--shape", "N=2x128", "The shape of input N, for a program with dynamic shapes",
          [this](const std::string& text) { return Parse(text); }, /*repeatable=*/true};
}

absl::Status ShapeFlags::Parse(const std::string& text) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits('=', 1));
  size_t number = 0;
  bool valid = text.find('=') != std::string::npos && absl::SimpleAtoi(parts.first, &number);
  std::vector<int64_t> sizes;
  for (const absl::string_view size : absl::StrSplit(parts.second, 'x', absl::SkipEmpty())) {
    valid = valid && absl::SimpleAtoi(size, &sizes.emplace_back()) && sizes.back() >= 0;
  }
  shapes_[number] = sizes;
  return valid ? absl::OkStatus() : InvalidArgument("expected an input's number and sizes, as in 0=2x128, not ", text);
}

absl::StatusOr<InputShapes> ShapeFlags::operator()(const std::vector<DeclaredInput>& inputs) const {
  if (!empty() && shapes_.rbegin()->first >= inputs.size()) {
    return InvalidArgument("--shape names input ", shapes_.rbegin()->first, ", but the program has ", inputs.size());
  }
  InputShapes shapes;
  for (const auto& [name, fixed] : inputs) {
    const size_t number = shapes.size();
    const std::string input = absl::StrCat("input ", number, name.empty() ? "" : " (" + name + ")");
    const auto given = shapes_.find(number);
    if (given == shapes_.end() && !fixed) {
      return absl::Status(empty() ? absl::StatusCode::kNotFound : absl::StatusCode::kInvalidArgument,
                          absl::StrCat(input, " has a dynamic shape; add --shape ", number,
                                       "=SIZES, or for `compile` the bounds of its sizes by --size"));
    }
    shapes.push_back(given == shapes_.end() ? *fixed : given->second);
    if (fixed && shapes.back() != *fixed) {
      return InvalidArgument("--shape cannot change ", input, ", whose shape is [", absl::StrJoin(*fixed, ","), "]");
    }
  }
  return shapes;
}

}  // namespace ferry::cli
