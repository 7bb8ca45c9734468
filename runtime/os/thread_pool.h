// Fork and join for kernels: the threads behind abi::Context::parallel_for. Generated libraries hold this too, so it
// needs only libc.

#ifndef FERRY_RUNTIME_OS_THREAD_POOL_H_
#define FERRY_RUNTIME_OS_THREAD_POOL_H_

#include <pthread.h>

#include <atomic>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/os/abi.h"
#include "runtime/os/notifier.h"

namespace ferry {

// Each thread has a contiguous share of the iterations, the same on every call so that data stays in its cache. It
// takes the share in shrinking pieces and, after a moment, helps with a few others'. The caller is thread 0. It helps
// with all, and waits only for pieces that have been taken, so a worker that sleeps or has lost its core delays
// nothing.
//
// A job concerns no more threads than it has iterations, or work for; the rest fall asleep. Threads wake each other in
// a tree.
class ThreadPool {
 public:
  // `threads` counts the caller of ParallelFor.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return shares_.empty() ? 1 : static_cast<int>(shares_.size()); }

  // Covers [0, count) with calls of `task`, on at most `useful_threads`. Thread i of threads() is given `scratch + i *
  // scratch_stride`. Workers flush subnormals if the caller does. Thread-safe: a caller that finds the workers busy
  // works alone until they are free.
  void ParallelFor(abi::Task task, void* const* arguments, int64_t count, char* scratch, int64_t scratch_stride,
                   int useful_threads = INT_MAX);

 private:
  struct Job {
    abi::Task task;
    void* const* arguments;
    int64_t begin, end;
    char* scratch;
    int64_t scratch_stride;
    int64_t threads;  // that it concerns
  };

  struct alignas(kFalseSharingBytes) Share {
    // The epoch of the last job that touched the share, and in the low bits how many of its pieces that job has taken.
    // A later epoch finds it whole, so nobody resets it; a late worker finds it gone.
    std::atomic<uint64_t> state = 0;
    ThreadPool* pool = nullptr;
    pthread_t worker = {};
    alignas(kFalseSharingBytes) Notifier job_posted;
  };

  void RunWithWorkers(const Job& job);
  void WorkerLoop(int thread);
  Job ReadJob() const;
  void WakeChildren(int thread, const Job& job);
  // Runs what is left of one share on `thread` and returns the number of iterations done.
  int64_t Drain(const Job& job, uint64_t epoch, int share, int thread);

  std::span<Share> shares_;  // Owned. Empty if memory ran out
  size_t workers_ = 0;       // They have the shares from 1 on

  alignas(kFalseSharingBytes) std::atomic<bool> busy_ = false;
  // The rest of this line belongs to the caller that set busy_.
  uint64_t last_epoch_ = 0;
  uint64_t owed_by_workers_ = 0;
  bool workers_are_present_ = false;  // Whether any took part in the last job

  // A sequence lock in one cache line: the epoch is odd while the job is written.
  alignas(kFalseSharingBytes) std::atomic<uint64_t> epoch_ = 0;
  std::atomic<uint64_t> job_[sizeof(Job) / sizeof(uint64_t)] = {};
  std::atomic<bool> stopping_ = false;

  // Iterations, over all jobs.
  alignas(kFalseSharingBytes) std::atomic<uint64_t> done_by_workers_ = 0;
  Notifier work_done_;
};

}  // namespace ferry

#endif  // FERRY_RUNTIME_OS_THREAD_POOL_H_
