// Making and destroying an MLIR context takes a tenth of a small program's compilation, so one serves many in turn.

#ifndef FERRY_COMPILER_BORROWED_CONTEXT_H_
#define FERRY_COMPILER_BORROWED_CONTEXT_H_

#include <atomic>
#include <chrono>
#include <memory>
#include <string_view>

#include <mlir/IR/MLIRContext.h>

namespace ferry {

// One thread has the context for as long as this lives. A context never frees an attribute, so it is retired once it
// may hold much.
class BorrowedContext {
 public:
  explicit BorrowedContext(std::string_view program);
  BorrowedContext(const BorrowedContext&) = delete;
  BorrowedContext& operator=(const BorrowedContext&) = delete;
  ~BorrowedContext();

  mlir::MLIRContext& get() const;

 private:
  struct Used;

  static std::atomic<Used*> idle_;  // owned

  std::unique_ptr<Used> used_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace ferry

#endif  // FERRY_COMPILER_BORROWED_CONTEXT_H_
