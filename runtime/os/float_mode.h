// Gives compiled code IEEE arithmetic, whatever mode its host thread was in.

#ifndef FERRY_RUNTIME_OS_FLOAT_MODE_H_
#define FERRY_RUNTIME_OS_FLOAT_MODE_H_

#include <cstdint>

namespace ferry {

// While it lives, this thread keeps subnormals, rounds to nearest and traps on nothing.
class ScopedIeeeMode {
 public:
  ScopedIeeeMode() : saved_(Get()) {
    if (saved_ != kIeee) Set(kIeee);
  }
  ~ScopedIeeeMode() {
    if (Get() != saved_) Set(saved_);
  }
  ScopedIeeeMode(const ScopedIeeeMode&) = delete;
  ScopedIeeeMode& operator=(const ScopedIeeeMode&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kIeee = 0x1f80;
  static constexpr uint64_t kExceptionFlags = 0x3f;
  static uint64_t Get() { return __builtin_ia32_stmxcsr() & ~kExceptionFlags; }
  static void Set(uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }
#elif defined(__aarch64__)
  static constexpr uint64_t kIeee = 0;
  static uint64_t Get() { return __builtin_arm_rsr64("fpcr"); }
  static void Set(uint64_t mode) { __builtin_arm_wsr64("fpcr", mode); }
#endif

  const uint64_t saved_;
};

}  // namespace ferry

#endif  // FERRY_RUNTIME_OS_FLOAT_MODE_H_
