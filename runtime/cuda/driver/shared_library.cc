#include "runtime/cuda/driver/shared_library.h"

#include <dlfcn.h>

#include <utility>
#include <vector>

#include <absl/strings/str_join.h>

namespace ferry::cuda {

SharedLibrary::SharedLibrary(std::string title, std::initializer_list<const char*> sonames) : title_(std::move(title)) {
  std::vector<std::string> failures;
  for (const char* soname : sonames) {
    handle_ = dlopen(soname, RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    failures.emplace_back(dlerror());
  }
  status_ = absl::NotFoundError(
      absl::StrCat(title_, " is not installed, or not on LD_LIBRARY_PATH (", absl::StrJoin(failures, "; "), ")"));
}

void* SharedLibrary::Find(const char* symbol) {
  if (!status_.ok()) return nullptr;
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) {
    status_ = absl::NotFoundError(
        absl::StrCat(title_, " has no ", symbol, "; Ferry needs the version for CUDA 12.4 or a later one"));
  }
  return address;
}

}  // namespace ferry::cuda
