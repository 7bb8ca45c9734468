// Assertions on absl::Status.

#ifndef FERRY_TESTS_SUPPORT_EXPECT_H_
#define FERRY_TESTS_SUPPORT_EXPECT_H_

#include <string>
#include <utility>

#include <absl/status/statusor.h>
#include <gtest/gtest.h>

#define EXPECT_OK(status) EXPECT_EQ((status), absl::OkStatus())
#define ASSERT_OK(status) ASSERT_EQ((status), absl::OkStatus())

namespace ferry {

// Whether `status` is an error whose code or message, as printed, contains `text`.
inline testing::AssertionResult FailsWith(const absl::Status& status, const std::string& text) {
  if (!status.ok() && status.ToString().find(text) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "expected an error with '" << text << "', but got " << status;
}

template <typename T>
testing::AssertionResult FailsWith(const absl::StatusOr<T>& result, const std::string& text) {
  return FailsWith(result.status(), text);
}

}  // namespace ferry

#endif  // FERRY_TESTS_SUPPORT_EXPECT_H_
