#include "tools/cli/shape_flags.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "runtime/status.h"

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

absl::StatusOr<std::vector<std::vector<int64_t>>> ShapeFlags::operator()(const std::vector<std::string>& names) const {
  std::vector<std::vector<int64_t>> shapes;
  for (size_t number = 0; number < names.size(); ++number) {
    if (!shapes_.contains(number)) {
      return absl::Status(
          shapes_.empty() ? absl::StatusCode::kNotFound : absl::StatusCode::kInvalidArgument,
          absl::StrCat("the program has dynamic shapes, so every input needs one; add --shape ", number, "=SIZES"));
    }
    shapes.push_back(shapes_.at(number));
  }
  if (shapes_.size() > names.size()) {
    return InvalidArgument("--shape names input ", shapes_.rbegin()->first, ", but the program has ", names.size());
  }
  return shapes;
}

}  // namespace ferry::cli
