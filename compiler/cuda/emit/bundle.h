// Several phases as one CUDA kernel, which runs them as a small table says. Each phase's code is there once, however
// often it runs.
//
// Phases that follow each other in the table are independent, and the blocks of the grid take their tasks in turn. A
// kernel that has more instructions than that is persistent: all its blocks must be resident at once.

#ifndef FERRY_COMPILER_CUDA_EMIT_BUNDLE_H_
#define FERRY_COMPILER_CUDA_EMIT_BUNDLE_H_

#include "compiler/cuda/emit/emitter.h"

namespace ferry::cuda {

struct Bundle {
  struct Part {
    PhaseOf phase;
    std::vector<bool> is_read_only;  // for each parameter: nothing in the kernel writes what it reads
    auto operator<=>(const Part&) const = default;
  };

  struct Instruction {
    enum Kind : int32_t {
      kEnd,
      kBarrier,  // of the grid
      kJump,
      kJumpIfClear,  // the byte at `argument`
      kJumpUnless,   // the i32 at `argument` is `number`
      kFirstPart,    // this and later kinds run parts: `number` times, on the arguments from `argument` on
    };
    int32_t kind, argument = 0, number = 0, target = 0;
    auto operator<=>(const Instruction&) const = default;
  };

  auto operator<=>(const Bundle&) const = default;
  bool is_persistent() const;
  int64_t shared_bytes() const;

  std::vector<Part> parts;
  std::vector<Instruction> table;
  // The last two of a persistent kernel are a zeroed i64 for its barriers, and the stop flag.
  std::vector<int64_t> argument_bytes;
};

// Whether it can be a part, in blocks of kBlockThreads.
bool FitsInBundle(const kernel::Phase& phase);

void DefineBundle(const Bundle& bundle, const std::string& symbol, llvm::Module& module);
void Print(const Bundle& bundle, llvm::raw_ostream& out);

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_EMIT_BUNDLE_H_
