// Lets Ctrl-C end long runs, without taking the signal from the interpreter that hosts the plugin.
//
// A thread looks at the runs that are under way 50 times a second. Only while one of them lasts that long, and the host
// says that the signal would stop it, is there a handler for SIGINT, which also calls the one that it replaced.

#ifndef FERRY_INTEGRATIONS_PJRT_INTERRUPTS_H_
#define FERRY_INTEGRATIONS_PJRT_INTERRUPTS_H_

#include <chrono>
#include <list>
#include <optional>

#include "runtime/async/cancellation.h"

namespace ferry::pjrt {

using Clock = std::chrono::steady_clock;

// Stands for one run, from its dispatch to its end.
class InterruptibleRun {
 public:
  // After a first Ctrl-C, the run has time to end if it takes about as long as `usual`: a training loop's step then
  // leaves weights that can be saved. While any run `holds_donations`, which would be lost with it or with a run that
  // it waits for, a first Ctrl-C cancels nothing. A second cancels at once.
  InterruptibleRun(CancellationManager& parent, Clock::duration usual, bool holds_donations);
  ~InterruptibleRun();

  CancellationManager& cancellation() { return cancellation_; }
  bool SawInterrupt() const;

 private:
  class Watcher;

  CancellationManager cancellation_;
  const Clock::duration usual_;
  const bool holds_donations_;
  const int interrupts_before_;

  // The watcher's, under its lock.
  std::list<InterruptibleRun*>::iterator place_;
  bool seen_ = false;
  std::optional<Deadline> deadline_;
};

}  // namespace ferry::pjrt

// `stops_host` says whether SIGINT would now stop what the host is doing; any other handler may still need the results.
// It is called on a thread of the plugin's, and no more once it has been replaced. Null, the default, means never.
extern "C" void FerrySetInterruptPolicy(bool (*stops_host)());

#endif  // FERRY_INTEGRATIONS_PJRT_INTERRUPTS_H_
