#include "tools/cli/frameworks.h"

#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <vector>

namespace ferry::cli {

bool IsFrameworkModel(const std::string& path) {
  std::error_code ignored;
  return path.ends_with(".pt2") || path.ends_with(".keras") ||
         std::filesystem::exists(std::filesystem::path(path) / "saved_model.pb", ignored);
}

absl::Status HandOverToPython(const std::string& model, std::span<char*> arguments) {
  std::error_code ignored;
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe", ignored);
  setenv("FERRY", self.c_str(), /*replace=*/1);
  // pip puts the command beside its environment's interpreter.
  const std::filesystem::path beside = self.parent_path() / "python3";
  const std::string python = std::filesystem::exists(beside, ignored) ? beside.string() : "python3";
  std::vector<const char*> command = {python.c_str(), "-P", "-m", "ferry", model.c_str()};
  command.insert(command.end(), arguments.begin(), arguments.end());
  command.push_back(nullptr);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  execvp(python.c_str(), const_cast<char* const*>(command.data()));
  return absl::ErrnoToStatus(errno,
                             model + " needs Python and the package ferry-compiler, but " + python + " did not start");
}

}  // namespace ferry::cli
