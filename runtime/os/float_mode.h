// Gives compiled code the same arithmetic, whatever mode its host thread was in.

#ifndef FERRY_RUNTIME_OS_FLOAT_MODE_H_
#define FERRY_RUNTIME_OS_FLOAT_MODE_H_

#include <cstdint>

namespace ferry {

// While it lives, this thread rounds to nearest, traps on nothing, and keeps subnormals unless it `flushes` them.
class ScopedFloatMode {
 public:
  static bool IsFlushing() { return Get() == (kIeee | kFlush); }

  explicit ScopedFloatMode(bool flushes = false) : saved_(Get()) {
    if (const uint64_t wanted = flushes ? kIeee | kFlush : kIeee; saved_ != wanted) Set(wanted);
  }
  ~ScopedFloatMode() {
    if (Get() != saved_) Set(saved_);
  }
  ScopedFloatMode(const ScopedFloatMode&) = delete;
  ScopedFloatMode& operator=(const ScopedFloatMode&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kIeee = 0x1f80, kFlush = 0x8040;
  static constexpr uint64_t kExceptionFlags = 0x3f;
  static uint64_t Get() { return __builtin_ia32_stmxcsr() & ~kExceptionFlags; }
  static void Set(uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }
#elif defined(__aarch64__)
  static constexpr uint64_t kIeee = 0, kFlush = 1 << 24;
  static uint64_t Get() { return __builtin_arm_rsr64("fpcr"); }
  static void Set(uint64_t mode) { __builtin_arm_wsr64("fpcr", mode); }
#endif

  const uint64_t saved_;
};

}  // namespace ferry

#endif  // FERRY_RUNTIME_OS_FLOAT_MODE_H_
