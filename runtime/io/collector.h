// Writes tensors to a file as they come, in bounded memory. The file can be read at any moment.

#ifndef FERRY_RUNTIME_IO_COLLECTOR_H_
#define FERRY_RUNTIME_IO_COLLECTOR_H_

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <thread>

#include <absl/status/status.h>

#include "runtime/io/layout.h"

namespace ferry {

// Thread-safe. It leaves the path alone until the first call of Append or Close.
class Collector {
 public:
  // The format goes by the path. A .npy file is a stack of tensors, which must all have the shape `row`.
  Collector(const std::string& path, const Shape& row);
  ~Collector();

  // The host tensors reach the file together: before this returns if calls are rare, else within 0.1 s. After a
  // failure the file keeps what it had, and takes no more.
  absl::Status Append(std::span<const Tensor> tensors);
  // Finishes the file. Returns a failure only once, and not one that Append has returned.
  absl::Status Close();

 private:
  absl::Status AddAndWrite(std::span<const Tensor> tensors);
  absl::Status Write(std::span<const std::string_view> data, bool is_last = false);
  absl::Status WriteBatch(bool is_last = false);
  absl::Status WithCount(const absl::Status& failure) const;
  void WriteAtEachTick();

  const std::string path_;
  const bool is_indexed_;  // The format lists its tensors, apart from their elements

  std::mutex mutex_;
  const std::unique_ptr<Layout> layout_;
  GrowingFile file_;
  std::string batch_;
  int64_t added_ = 0, written_ = 0;  // Tensors
  int64_t appends_in_tick_ = 0;
  absl::Status failure_;
  bool is_failure_reported_ = false, is_closed_ = false;
  std::condition_variable closed_;

  std::thread ticker_;
};

}  // namespace ferry

#endif  // FERRY_RUNTIME_IO_COLLECTOR_H_
