// The command's standard streams and signals. It ends with an exit status, never by a signal.

#ifndef FERRY_TOOLS_CLI_PROCESS_H_
#define FERRY_TOOLS_CLI_PROCESS_H_

#include <functional>
#include <mutex>
#include <string_view>

#include <absl/status/status.h>

namespace ferry::cli {

// Call it before any thread starts. From then on a closed pipe or a file size limit is an error of the write that meets
// it, and Ctrl-C, SIGTERM, SIGHUP or a failed `new` ends the process at once with kExitFailure.
void HandleSignals();

// While it lives, an interrupt calls `last_words` on another thread before the process ends.
class OnInterrupt {
 public:
  explicit OnInterrupt(std::function<absl::Status()> last_words);
  ~OnInterrupt();
};

// An interrupt waits for the returned lock, so that a file that is being written is finished.
[[nodiscard]] std::unique_lock<std::recursive_mutex> DelayInterrupts();

// Writes to standard output, and flushes it.
absl::Status Print(std::string_view text);
void PrintError(const absl::Status& status);

}  // namespace ferry::cli

#endif  // FERRY_TOOLS_CLI_PROCESS_H_
