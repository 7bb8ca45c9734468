#include "tools/cli/process.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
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
void Finish(int signal) {
  const auto lock = DelayInterrupts();
  const absl::Status saved = interrupts().last_words ? interrupts().last_words() : absl::OkStatus();
  if (pollfd errors{.fd = STDERR_FILENO, .events = POLLOUT}; poll(&errors, 1, 0) > 0) {
    PrintError(absl::CancelledError(signal == SIGALRM ? "the run passed its deadline" : "interrupted"));
    PrintError(saved);
  }
  _exit(kExitFailure);
}

void AwaitInterrupt(sigset_t signals) {
  // timeout(1) signals the command and then its group, which is one request and not two.
  constexpr auto kEchoTime = std::chrono::milliseconds(100);
  constexpr auto kLeastTimeToFinish = std::chrono::seconds(1);
  int signal = 0;
  sigwait(&signals, &signal);
  const auto first = std::chrono::steady_clock::now();
  std::thread(Finish, signal).detach();
  // Timers do not mean impatience.
  sigdelset(&signals, SIGALRM);
  sigdelset(&signals, SIGXCPU);
  do {
    sigwait(&signals, &signal);
  } while (std::chrono::steady_clock::now() < first + kEchoTime);
  std::this_thread::sleep_until(first + kLeastTimeToFinish);
  _exit(kExitFailure);
}

// Zero turns it off.
void SetAlarm(double seconds) {
  const auto whole = static_cast<time_t>(seconds);
  const itimerval timer{.it_value = {whole, static_cast<suseconds_t>((seconds - static_cast<double>(whole)) * 1e6)}};
  setitimer(ITIMER_REAL, &timer, nullptr);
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
  sigaddset(&signals, SIGALRM);
  sigaddset(&signals, SIGXCPU);
  // A blocked signal is delivered even if it is ignored, which would defeat nohup.
  if (struct sigaction hangup; sigaction(SIGHUP, nullptr, &hangup) == 0 && hangup.sa_handler != SIG_IGN) {
    sigaddset(&signals, SIGHUP);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread(AwaitInterrupt, signals).detach();
}

void AllowManyOpenFiles() {
  rlimit files;
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

OnInterrupt::OnInterrupt(std::function<absl::Status()> last_words) {
  const auto lock = DelayInterrupts();
  interrupts().last_words = std::move(last_words);
}

OnInterrupt::~OnInterrupt() {
  const auto lock = DelayInterrupts();
  interrupts().last_words = nullptr;
}

Watchdog::Watchdog(double seconds) { SetAlarm(seconds); }
Watchdog::~Watchdog() { SetAlarm(0); }

std::unique_lock<std::recursive_mutex> DelayInterrupts(const std::string& path) {
  std::unique_lock lock(interrupts().mutex, std::defer_lock);
  if (std::error_code ignored; !std::filesystem::is_other(path, ignored)) lock.lock();
  return lock;
}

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

void PrintWarning(const std::string& message) { std::fprintf(stderr, "warning: %s\n", message.c_str()); }

}  // namespace ferry::cli
