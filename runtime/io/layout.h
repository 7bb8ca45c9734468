// Where a format puts tensors that come one after another.

#ifndef FERRY_RUNTIME_IO_LAYOUT_H_
#define FERRY_RUNTIME_IO_LAYOUT_H_

#include <span>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "runtime/core/tensor.h"
#include "runtime/io/growing_file.h"

namespace ferry {

// It remembers nothing of each tensor past the next Commit, and the changes take time in proportion to the file's size.
class Layout {
 public:
  virtual ~Layout() = default;

  // Takes note of the next host tensor, and returns the bytes that go before its elements. A failure changes nothing.
  virtual absl::StatusOr<std::string> Add(const Tensor& tensor) = 0;

  // The change that makes the file valid with all that was added. `data` is what Add has returned since the last call,
  // each followed by its tensor's elements.
  virtual FileChange Commit(std::span<const std::string_view> data, bool is_last) = 0;
};

}  // namespace ferry

#endif  // FERRY_RUNTIME_IO_LAYOUT_H_
