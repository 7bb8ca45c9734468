// The command's standard streams and signals. It ends with an exit status, never by a signal.

#ifndef FERRY_TOOLS_CLI_PROCESS_H_
#define FERRY_TOOLS_CLI_PROCESS_H_

#include <functional>
#include <mutex>
#include <string>
#include <string_view>

#include <absl/status/status.h>

namespace ferry::cli {

// Call it before any thread starts. From then on a closed pipe or a file size limit is an error of the write that meets
// it, and Ctrl-C, SIGTERM, SIGHUP, SIGXCPU or a failed `new` ends the process with kExitFailure: at once, or
// after the files below are written. A second signal gives those a second at most.
void HandleSignals();

// Raises the limit as far as it goes, since each of thousands of devices may write its own files.
void AllowManyOpenFiles();

// While it lives, an interrupt calls `last_words` on another thread before the process ends.
class OnInterrupt {
 public:
  explicit OnInterrupt(std::function<absl::Status()> last_words);
  ~OnInterrupt();
};

// While it lives, the process is interrupted once `seconds` have passed.
class Watchdog {
 public:
  explicit Watchdog(double seconds);
  ~Watchdog();
};

// An interrupt waits for the returned lock, so that the file at `path` is finished. It does not wait for a pipe or a
// device, whose reader may never come.
[[nodiscard]] std::unique_lock<std::recursive_mutex> DelayInterrupts(const std::string& path = "");

// Writes to standard output, and flushes it.
absl::Status Print(std::string_view text);
void PrintError(const absl::Status& status);
void PrintWarning(const std::string& message);

}  // namespace ferry::cli

#endif  // FERRY_TOOLS_CLI_PROCESS_H_
