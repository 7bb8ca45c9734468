#include "compiler/borrowed_context.h"

namespace ferry {
namespace {

// Its attributes were read from programs, or took time to make.
constexpr size_t kMaxBytesRead = 1 << 20;
constexpr std::chrono::seconds kMaxTimeInUse(1);

}  // namespace

struct BorrowedContext::Used {
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  size_t bytes_read = 0;
  std::chrono::steady_clock::duration time_in_use{};
};

std::atomic<BorrowedContext::Used*> BorrowedContext::idle_ = nullptr;

BorrowedContext::BorrowedContext(std::string_view program) : used_(idle_.exchange(nullptr)) {
  if (!used_) used_ = std::make_unique<Used>();
  used_->bytes_read += program.size();
}

BorrowedContext::~BorrowedContext() {
  used_->time_in_use += std::chrono::steady_clock::now() - start_;
  if (used_->bytes_read <= kMaxBytesRead && used_->time_in_use <= kMaxTimeInUse)
    used_.reset(idle_.exchange(used_.release()));
}

mlir::MLIRContext& BorrowedContext::get() const { return used_->context; }

}  // namespace ferry
