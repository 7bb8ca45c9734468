// Says on standard error what a long compilation is doing.

#ifndef FERRY_TOOLS_CLI_PROGRESS_H_
#define FERRY_TOOLS_CLI_PROGRESS_H_

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

namespace ferry::cli {

// While it lives, it prints a line every few seconds.
class Progress {
 public:
  Progress();

  void TurnTo(const std::string& work);

 private:
  std::mutex mutex_;
  std::string work_ = "reading files";
  std::condition_variable_any wake_;
  std::jthread printer_;  // Last, since it uses the others
};

}  // namespace ferry::cli

#endif  // FERRY_TOOLS_CLI_PROGRESS_H_
