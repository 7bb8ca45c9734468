#include "compiler/report/dump.h"

#include <llvm/Support/Error.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/FormatVariadic.h>

namespace ferry {

void Dump::Write(const std::string& name, llvm::function_ref<void(llvm::raw_ostream&)> print) {
  if (folder_.empty() || !status_.ok()) return;
  const std::string path = llvm::formatv("{0}/{1,0+2}-{2}", folder_, files_++, name);
  llvm::Error error = llvm::errorCodeToError(llvm::sys::fs::create_directories(folder_));
  if (!error) {
    error = llvm::writeToOutput(path, [&](llvm::raw_ostream& out) {
      print(out);
      return llvm::Error::success();
    });
  }
  if (error)
    status_ = absl::InvalidArgumentError("cannot write " + path + ": " + errorToErrorCode(std::move(error)).message());
}

}  // namespace ferry
