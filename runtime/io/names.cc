#include "runtime/io/names.h"

#include <algorithm>

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "runtime/os/status.h"

namespace ferry {
namespace {

std::vector<std::string> PathOf(const std::string& name) {
  return absl::StrSplit(name, absl::ByAnyChar("[]'\"./"), absl::SkipEmpty());
}

}  // namespace

ParameterNames::ParameterNames(std::vector<std::string> names) : names_(std::move(names)) {
  for (size_t i = 0; i < names_.size(); ++i) {
    const std::vector<std::string> path = PathOf(names_[i]);
    if (!path.empty()) by_path_.emplace(path, i);
    // A checkpoint usually leaves out the first part, which is the name of the function's argument.
    if (path.size() > 1) by_inner_path_.emplace(std::vector(path.begin() + 1, path.end()), i);
  }
}

absl::StatusOr<std::optional<size_t>> ParameterNames::Find(const std::string& name) const {
  const std::vector<std::string> path = PathOf(name);
  const auto [first, last] = (by_path_.contains(path) ? by_path_ : by_inner_path_).equal_range(path);
  if (first == last) return std::nullopt;
  if (std::next(first) == last) return first->second;
  return InvalidArgument("could be ", names_[first->second], " or ", names_[std::next(first)->second],
                         "; save it under its whole name");
}

absl::StatusOr<std::vector<size_t>> ParameterNames::FindAll(const std::string& name) const {
  if (size_t number; absl::SimpleAtoi(name, &number)) {
    if (number < names_.size()) return std::vector{number};
    return InvalidArgument("there is no input ", number, "; the program has ", names_.size(), ", which count from 0");
  }
  const std::vector<std::string> start = PathOf(name);
  std::vector<size_t> found;
  for (const auto* table : {&by_path_, &by_inner_path_}) {
    for (auto entry = table->lower_bound(start); entry != table->end() && !start.empty(); ++entry) {
      if (std::ranges::mismatch(start, entry->first).in1 != start.end()) break;
      found.push_back(entry->second);
    }
    std::ranges::sort(found);
    if (!found.empty()) return found;
  }
  return InvalidArgument("no input is named '", name, "'; ",
                         names_.empty() || names_[0].empty() ? "they have only numbers" : "the first is " + names_[0]);
}

absl::StatusOr<std::map<size_t, StoredArray>> ParameterNames::Match(std::vector<StoredArray> arrays) const {
  std::map<size_t, StoredArray> matched;
  for (StoredArray& array : arrays) {
    const absl::StatusOr<std::optional<size_t>> number = Find(array.name);
    if (!number.ok()) return InvalidArgument("the weight ", array.name, " ", number.status().message());
    if (*number && !matched.emplace(**number, std::move(array)).second)
      return InvalidArgument("the weight ", names_[**number], " is given twice");
  }
  return matched;
}

}  // namespace ferry
