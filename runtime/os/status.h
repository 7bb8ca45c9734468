// Helpers for passing absl::Status up the stack.

#ifndef FERRY_RUNTIME_OS_STATUS_H_
#define FERRY_RUNTIME_OS_STATUS_H_

#include <functional>
#include <string>
#include <utility>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/strings/str_cat.h>

#define FERRY_RETURN_IF_ERROR(expression)                                                  \
  do {                                                                                     \
    if (absl::Status ferry_status = (expression); !ferry_status.ok()) return ferry_status; \
  } while (false)

#define FERRY_JOIN_TOKENS(a, b) a##b
#define FERRY_TEMPORARY(line) FERRY_JOIN_TOKENS(ferry_status_or_, line)
#define FERRY_ASSIGN_OR_RETURN(target, ...)                                       \
  auto FERRY_TEMPORARY(__LINE__) = (__VA_ARGS__);                                 \
  if (!FERRY_TEMPORARY(__LINE__).ok()) return FERRY_TEMPORARY(__LINE__).status(); \
  target = *std::move(FERRY_TEMPORARY(__LINE__))  // NOLINT(bugprone-macro-parentheses): `target` may declare

namespace ferry {

using StatusCallback = std::function<void(const absl::Status&)>;

// Puts "place: " before an error's message.
inline absl::Status ErrorAt(const std::string& place, const absl::Status& status) {
  return absl::Status(status.code(), absl::StrCat(place, ": ", status.message()));
}

template <typename... Pieces>
absl::Status InvalidArgument(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

}  // namespace ferry

#endif  // FERRY_RUNTIME_OS_STATUS_H_
