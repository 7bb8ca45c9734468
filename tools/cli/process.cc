#include "tools/cli/process.h"

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <new>
#include <string>
#include <thread>
#include <utility>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "tools/cli/command.h"

namespace ferry::cli {
namespace {

struct Interrupts {
  std::recursive_mutex mutex;
  std::function<absl::Status()> last_words;
};

// Never destroyed, because the signal thread outlives main.
Interrupts& interrupts() {
  static auto* const state = new Interrupts;
  return *state;
}

// Exiting from here needs nothing of the main thread, which may be deep in the compiler or in one long kernel.
void AwaitInterrupt(sigset_t signals) {
  int signal = 0;
  sigwait(&signals, &signal);
  const auto lock = DelayInterrupts();
  PrintError(absl::CancelledError("interrupted"));
  if (interrupts().last_words) PrintError(interrupts().last_words());
  _exit(kExitFailure);
}

}  // namespace

void HandleSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::set_new_handler([] {
    std::fputs("error: out of memory\n", stderr);
    _exit(kExitFailure);
  });

  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  // A blocked signal is delivered even if it is ignored, which would defeat nohup.
  if (struct sigaction hangup; sigaction(SIGHUP, nullptr, &hangup) == 0 && hangup.sa_handler != SIG_IGN) {
    sigaddset(&signals, SIGHUP);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread(AwaitInterrupt, signals).detach();
}

OnInterrupt::OnInterrupt(std::function<absl::Status()> last_words) {
  const auto lock = DelayInterrupts();
  interrupts().last_words = std::move(last_words);
}

OnInterrupt::~OnInterrupt() {
  const auto lock = DelayInterrupts();
  interrupts().last_words = nullptr;
}

std::unique_lock<std::recursive_mutex> DelayInterrupts() { return std::unique_lock(interrupts().mutex); }

absl::Status Print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0)
    return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("cannot write to standard output: ", std::strerror(errno)));
}

void PrintError(const absl::Status& status) {
  if (status.ok()) return;
  std::string message(status.message());
  // The compiler's messages have their own, after the place in the program.
  if (!message.starts_with("error: ") && !absl::StrContains(message, ": error: ")) message.insert(0, "error: ");
  if (!message.ends_with('\n')) message += '\n';
  std::fwrite(message.data(), 1, message.size(), stderr);
}

}  // namespace ferry::cli
