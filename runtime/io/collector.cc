#include "runtime/io/collector.h"

#include <algorithm>
#include <chrono>
#include <list>
#include <vector>

#include "runtime/io/npy.h"
#include "runtime/io/npz.h"
#include "runtime/io/safetensors.h"
#include "runtime/io/tensor_file.h"

namespace ferry {
namespace {

// docs/cli.md promises these three, since they bound what a kill can lose. A write takes tens of microseconds, so the
// ones that are made at once cost about a hundredth of a tick.
constexpr auto kTick = std::chrono::milliseconds(100);
constexpr int kImmediateWritesInTick = 20;
constexpr int64_t kBatchBytes = 64 << 10;
// Bounds the index that an archive keeps for a batch of tiny tensors.
constexpr int64_t kMaxIndexedInBatch = 1024;

std::unique_ptr<Layout> LayoutOf(TensorFormat format, const Shape& row) {
  if (format == TensorFormat::kNpy) return NpyStackLayout(row);
  return format == TensorFormat::kNpz ? NpzLayout() : SafetensorsLayout();
}

}  // namespace

Collector::Collector(const std::string& path, const Shape& row)
    : path_(path),
      is_indexed_(FormatForWriting(path) != TensorFormat::kNpy),
      layout_(LayoutOf(FormatForWriting(path), row)),
      file_(path, /*needs_twin=*/is_indexed_),
      ticker_(&Collector::WriteAtEachTick, this) {}

Collector::~Collector() {
  {
    const std::lock_guard lock(mutex_);
    is_closed_ = true;
  }
  closed_.notify_one();
  ticker_.join();
}

absl::Status Collector::Append(std::span<const Tensor> tensors) {
  const std::lock_guard lock(mutex_);
  if (is_closed_) return absl::FailedPreconditionError(path_ + " is closed");
  if (failure_.ok()) failure_ = AddAndWrite(tensors);
  if (failure_.ok()) return absl::OkStatus();
  is_failure_reported_ = true;
  return failure_;
}

absl::Status Collector::AddAndWrite(std::span<const Tensor> tensors) {
  // Large tensors are written from where they are, and so is each piece of the batch that comes before one.
  std::list<std::string> pieces;
  std::vector<std::string_view> data;
  for (const Tensor& tensor : tensors) {
    const absl::StatusOr<std::string> prefix = layout_->Add(tensor);
    if (!prefix.ok()) {
      data.emplace_back(batch_);
      FERRY_RETURN_IF_ERROR(Write(data, /*is_last=*/true));
      return WithCount(ErrorAt("cannot write " + path_, prefix.status()));
    }
    ++added_;
    batch_ += *prefix;
    if (tensor.buffer().size() < kBatchBytes) {
      batch_ += BytesOf(tensor);
    } else {
      data.insert(data.end(), {pieces.emplace_back(std::exchange(batch_, {})), BytesOf(tensor)});
    }
  }
  const bool is_full =
      !data.empty() || std::ssize(batch_) >= kBatchBytes || (is_indexed_ && added_ - written_ >= kMaxIndexedInBatch);
  if (++appends_in_tick_ > kImmediateWritesInTick && !is_full) return absl::OkStatus();
  data.emplace_back(batch_);
  return Write(data);
}

absl::Status Collector::Write(std::span<const std::string_view> data, bool is_last) {
  const absl::Status status = file_.Apply(layout_->Commit(data, is_last));
  batch_.clear();
  if (!status.ok()) return WithCount(status);
  written_ = added_;
  return absl::OkStatus();
}

absl::Status Collector::WriteBatch(bool is_last) {
  const std::string_view data = batch_;
  return Write({&data, 1}, is_last);
}

absl::Status Collector::WithCount(const absl::Status& failure) const {
  if (written_ == 0) return failure;
  return absl::Status(failure.code(), absl::StrCat(failure.message(), "; it keeps the first ", written_,
                                                   written_ == 1 ? " value" : " values"));
}

void Collector::WriteAtEachTick() {
  std::unique_lock lock(mutex_);
  while (!closed_.wait_for(lock, kTick, [this] { return is_closed_; })) {
    appends_in_tick_ = 0;
    if (failure_.ok() && added_ > written_) failure_ = WriteBatch();
  }
}

absl::Status Collector::Close() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(is_closed_, true)) return absl::OkStatus();
  closed_.notify_one();
  if (failure_.ok()) failure_ = WriteBatch(/*is_last=*/true);
  absl::Status status = is_failure_reported_ ? absl::OkStatus() : failure_;
  status.Update(file_.Close());
  return status;
}

}  // namespace ferry
