#include "runtime/os/thread_pool.h"

#include <algorithm>
#include <array>
#include <bit>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <utility>

#include "runtime/os/float_mode.h"

namespace ferry {
namespace {

// Bridges the serial stretches between a program's kernels, and between runs that follow each other.
constexpr std::chrono::milliseconds kSpinTime(1);
// Taking a piece of another's share moves its data to this core and back, which costs more than a short wait.
constexpr std::chrono::microseconds kWaitBeforeHelping(2);
// More delay a thread's own share with system calls, and fewer make the last thread wait for more levels.
constexpr int kChildren = 4;
constexpr size_t kStackBytes = size_t{8} << 20;

// Where the pieces of a share start, in 64ths. Large pieces cost few calls, and small ones even out the finish.
constexpr int64_t kPieceStarts[] = {0, 20, 36, 48, 56, 60, 62, 64};
constexpr int kPieceBits = 3;
constexpr uint64_t kPieceMask = (1 << kPieceBits) - 1;
static_assert(std::size(kPieceStarts) <= kPieceMask + 1);

// A caller without workers does this fraction of its job before it asks for them again.
constexpr int64_t kSoloFraction = 8;

int64_t PieceStart(int64_t share_size, uint64_t piece) { return (share_size * kPieceStarts[piece] + 63) / 64; }

// `wrapped` holds the address of a task, and its arguments.
void RunFlushing(void* const* wrapped, int64_t begin, int64_t end, char* scratch) {
  const ScopedFloatMode float_mode(/*flushes=*/true);
  (*static_cast<abi::Task*>(wrapped[0]))(static_cast<void* const*>(wrapped[1]), begin, end, scratch);
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
  const size_t count = std::max(threads, 1);
  auto* shares = static_cast<Share*>(std::aligned_alloc(alignof(Share), count * sizeof(Share)));
  if (!shares) return;
  shares_ = {shares, count};
  for (Share& share : shares_) std::construct_at(&share);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  for (size_t i = 1; i < shares_.size(); ++i) {
    shares_[i].pool = this;
    auto start = [](void* argument) -> void* {
      auto* share = static_cast<Share*>(argument);
      share->pool->WorkerLoop(static_cast<int>(share - share->pool->shares_.data()));
      return nullptr;
    };
    // If the system refuses a thread, the others take its share.
    if (pthread_create(&shares_[i].worker, &attributes, start, &shares_[i]) != 0) break;
    ++workers_;
  }
  pthread_attr_destroy(&attributes);
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  for (Share& share : shares_) share.job_posted.Notify();
  for (size_t i = 1; i <= workers_; ++i) pthread_join(shares_[i].worker, nullptr);
  std::free(shares_.data());
}

void ThreadPool::ParallelFor(abi::Task task, void* const* arguments, int64_t count, char* scratch,
                             int64_t scratch_stride, int useful_threads) {
  const int64_t most = std::min(threads(), useful_threads);
  int64_t begin = 0;
  while (count - begin > 1 && workers_ > 0 && most > 1) {
    if (!busy_.exchange(true, std::memory_order_acquire)) {
      void* const wrapped[] = {static_cast<void*>(&task), static_cast<void*>(const_cast<void**>(arguments))};
      const bool flushes = ScopedFloatMode::IsFlushing();
      RunWithWorkers({flushes ? RunFlushing : task, flushes ? wrapped : arguments, begin, count, scratch,
                      scratch_stride, std::min(most, count - begin)});
      busy_.store(false, std::memory_order_release);
      return;
    }
    const int64_t end = begin + std::min(count - begin, (count + kSoloFraction - 1) / kSoloFraction);
    task(arguments, begin, end, scratch);
    begin = end;
  }
  if (begin < count) task(arguments, begin, count, scratch);
}

void ThreadPool::RunWithWorkers(const Job& job) {
  const uint64_t epoch = last_epoch_ += 2;
  const auto words = std::bit_cast<std::array<uint64_t, sizeof(Job) / sizeof(uint64_t)>>(job);
  epoch_.store(epoch - 1, std::memory_order_relaxed);
  for (size_t i = 0; i < words.size(); ++i) job_[i].store(words[i], std::memory_order_release);
  epoch_.store(epoch, std::memory_order_release);
  WakeChildren(0, job);

  const uint64_t owed_before = owed_by_workers_;
  owed_by_workers_ += job.end - job.begin - Drain(job, epoch, 0, 0);
  const auto is_done = [&] { return done_by_workers_.load(std::memory_order_acquire) == owed_by_workers_; };
  if (workers_are_present_ && Notifier::SpinFor(is_done, kWaitBeforeHelping)) return;
  for (int share = 1; share < job.threads && !is_done(); ++share) owed_by_workers_ -= Drain(job, epoch, share, 0);
  workers_are_present_ = owed_by_workers_ != owed_before;
  work_done_.Await(is_done, kSpinTime);
}

// It may be torn, unless the epoch is the same before and after.
inline ThreadPool::Job ThreadPool::ReadJob() const {
  std::array<uint64_t, sizeof(Job) / sizeof(uint64_t)> words;
  for (size_t i = 0; i < words.size(); ++i) words[i] = job_[i].load(std::memory_order_acquire);
  return std::bit_cast<Job>(words);
}

inline void ThreadPool::WakeChildren(int thread, const Job& job) {
  for (int child = kChildren * thread + 1; child < std::min<int64_t>(kChildren * (thread + 1) + 1, job.threads);
       ++child) {
    // A job that has ended by now needed no more threads.
    Notifier& notifier = shares_[child].job_posted;
    if (notifier.HasSleepers() && busy_.load(std::memory_order_relaxed)) notifier.Notify();
  }
}

void ThreadPool::WorkerLoop(int thread) {
  // The host's signal handlers run on the host's threads.
  sigset_t signals;
  sigfillset(&signals);
  for (int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF}) sigdelset(&signals, fault);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  pthread_setname_np(pthread_self(), "ferry-worker");
  const ScopedFloatMode float_mode;

  for (uint64_t epoch = 0;;) {
    const uint64_t seen = epoch;
    shares_[thread].job_posted.Await(
        [&] {
          if (stopping_.load(std::memory_order_relaxed)) return true;
          epoch = epoch_.load(std::memory_order_acquire);
          const std::atomic<uint64_t>& threads = job_[offsetof(Job, threads) / sizeof(uint64_t)];
          return epoch != seen && epoch % 2 == 0 && std::cmp_less(thread, threads.load(std::memory_order_relaxed));
        },
        kSpinTime);
    if (stopping_.load(std::memory_order_relaxed)) return;
    const Job job = ReadJob();
    const auto is_over = [&] { return epoch_.load(std::memory_order_relaxed) != epoch; };
    if (is_over()) continue;

    WakeChildren(thread, job);
    // If each thread looked at every share, the looks would grow with the square of their number.
    for (int distance = 0; distance < job.threads && !is_over(); distance = std::max(2 * distance, 1)) {
      if (distance == 1 && Notifier::SpinFor(is_over, kWaitBeforeHelping)) break;
      if (const int64_t done = Drain(job, epoch, (thread + distance) % static_cast<int>(job.threads), thread)) {
        done_by_workers_.fetch_add(done, std::memory_order_release);
        work_done_.Notify();
      }
    }
  }
}

int64_t ThreadPool::Drain(const Job& job, uint64_t epoch, int share, int thread) {
  const int64_t quotient = (job.end - job.begin) / job.threads, remainder = (job.end - job.begin) % job.threads;
  const int64_t first = job.begin + share * quotient + std::min<int64_t>(share, remainder);
  const int64_t size = quotient + (share < remainder);

  std::atomic<uint64_t>& state = shares_[share].state;
  int64_t done = 0;
  for (uint64_t old = state.load(std::memory_order_relaxed); old >> kPieceBits <= epoch;) {
    uint64_t piece = old >> kPieceBits == epoch ? old & kPieceMask : 0;
    const int64_t begin = PieceStart(size, piece);
    if (begin == size) break;
    while (PieceStart(size, piece) == begin) ++piece;
    const uint64_t taken = epoch << kPieceBits | piece;
    // The job cannot end before this piece does, so success also shows that `job` is still the current one.
    if (!state.compare_exchange_weak(old, taken, std::memory_order_relaxed)) continue;
    const int64_t end = PieceStart(size, piece);
    job.task(job.arguments, first + begin, first + end, job.scratch + thread * job.scratch_stride);
    done += end - begin;
    old = taken;
  }
  return done;
}

}  // namespace ferry
