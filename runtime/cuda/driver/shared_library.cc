#include "runtime/cuda/driver/shared_library.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <filesystem>
#include <utility>
#include <vector>

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "runtime/cuda/driver/packages.h"

namespace ferry::cuda {
namespace {

// Pip's copy comes after one that the user has named, and before the system's.
std::string ChooseFile(const std::string& soname) {
  const char* folders = std::getenv("LD_LIBRARY_PATH");
  for (const absl::string_view folder : absl::StrSplit(folders ? folders : "", ':', absl::SkipEmpty())) {
    if (std::error_code ignored; std::filesystem::exists(absl::StrCat(folder, "/", soname), ignored)) return soname;
  }
  const std::vector<std::string> installed = FindInPackages("*/lib/" + soname);
  return installed.empty() ? soname : installed[0];
}

}  // namespace

SharedLibrary::SharedLibrary(std::string title, std::span<const char* const> sonames, const std::string& remedy)
    : title_(std::move(title)) {
  std::vector<std::string> failures;
  for (const char* soname : sonames) {
    handle_ = dlopen(ChooseFile(soname).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    failures.emplace_back(dlerror());
  }
  status_ =
      absl::NotFoundError(absl::StrCat(title_, " is not installed (", absl::StrJoin(failures, "; "), ")", remedy));
}

std::string SharedLibrary::Describe() const {
  link_map* file = nullptr;
  if (!status_.ok() || dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&file)) != 0)
    return std::string(status_.message());
  return absl::StrCat(title_, " is ", file->l_name);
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
