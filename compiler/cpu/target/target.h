// The CPU that code is made for.

#ifndef FERRY_COMPILER_CPU_TARGET_TARGET_H_
#define FERRY_COMPILER_CPU_TARGET_TARGET_H_

#include <cstdint>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "runtime/library/common/isa.h"

namespace ferry::cpu {

struct Target {
  std::string triple;
  std::string cpu;
  std::string features;
  uint64_t required_features = 0;  // a mask of runtime/cpu/features.h

  int vector_bytes;
  int vector_registers;
  bool has_avx512 = false;
  bool is_x86 = false;
  int products_per_word = 1;  // of bytes, in one instruction. x86 has kDotPairs, and AArch64 kDotSignedQuads
  bool pairs_bf16 = false;    // kMulAddPairs is there, and faster than two multiply-adds, as it is not on Intel
  bool converts_f16 = true;
  // Only where the variant of subnormals.h can help: with AVX2. The second holds unless the CPU is known to be AMD's.
  bool subnormals_slow_quotients = false, subnormals_slow_products = false;
  library::Isa library_isa = library::Isa::baseline;
  bool has_unwind_tables = false;
  // These two steer blocking only. They never change a result.
  int64_t l2_bytes;
  int threads = 0;  // that will run the code, or zero for any number
};

// `triple` is x86-64 or AArch64 Linux, or empty for this machine. `cpu` is one of LLVM's names, or "native";
// empty means the baseline of `triple` or, without one, this machine's CPU.
absl::StatusOr<Target> FindTarget(const std::string& triple, const std::string& cpu);

// For a library, which takes the first that the machine can run. `cpus` is a list with commas.
// Empty means one for each level of the architecture and, without a triple, this machine's.
absl::StatusOr<std::vector<Target>> FindLibraryTargets(const std::string& triple, const std::string& cpus);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_TARGET_TARGET_H_
