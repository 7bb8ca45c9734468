#include "runtime/cuda/driver/packages.h"

#include <dlfcn.h>
#include <glob.h>

#include <cstdlib>
#include <filesystem>

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

namespace ferry::cuda {
namespace {

std::string Escaped(absl::string_view path) {
  return absl::StrReplaceAll(path, {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}});
}

// As patterns.
std::vector<std::string> PackageFolders() {
  if (const char* given = std::getenv("FERRY_NVIDIA_PATH"))
    return absl::StrSplit(Escaped(given), ':', absl::SkipEmpty());
  // The wheel puts its library in PREFIX/lib/ferry.
  Dl_info own;
  if (dladdr(reinterpret_cast<void*>(&PackageFolders), &own) == 0) return {};
  const std::string prefix = Escaped(std::filesystem::path(own.dli_fname).parent_path().string()) + "/../..";
  return {prefix + "/lib*/python3*/*-packages/nvidia", prefix + "/nvidia"};
}

}  // namespace

std::vector<std::string> FindInPackages(const std::string& pattern) {
  std::vector<std::string> files;
  for (const std::string& folder : PackageFolders()) {
    glob_t found{};
    if (glob((folder + "/").append(pattern).c_str(), 0, nullptr, &found) == 0) {
      for (size_t i = 0; i < found.gl_pathc; ++i)
        files.push_back(std::filesystem::path(found.gl_pathv[i]).lexically_normal());
    }
    globfree(&found);
  }
  return files;
}

}  // namespace ferry::cuda
