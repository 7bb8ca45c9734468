#ifndef FERRY_COMPILER_REPORT_DUMP_H_
#define FERRY_COMPILER_REPORT_DUMP_H_

#include <string>

#include <absl/status/status.h>
#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/Support/raw_ostream.h>

namespace ferry {

// Saves the program as it passes through the compiler, in files that are numbered in order.
class Dump {
 public:
  // With an empty `folder` it does nothing.
  explicit Dump(std::string folder) : folder_(std::move(folder)) {}

  void Write(const std::string& name, llvm::function_ref<void(llvm::raw_ostream&)> print);

  // The first failure.
  const absl::Status& status() const { return status_; }

 private:
  std::string folder_;
  int files_ = 0;
  absl::Status status_;
};

}  // namespace ferry

#endif  // FERRY_COMPILER_REPORT_DUMP_H_
