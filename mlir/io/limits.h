// The limits on a program that is read. They keep recursion off the end of the stack and sizes from overflowing.

#ifndef FERRY_MLIR_IO_LIMITS_H_
#define FERRY_MLIR_IO_LIMITS_H_

#include <cstdint>
#include <optional>
#include <string>

#include <llvm/ADT/StringRef.h>
#include <mlir/IR/BuiltinOps.h>

namespace ferry {

inline constexpr int kMaxRegionDepth = 100;
inline constexpr int kMaxRank = 64;
inline constexpr int64_t kMaxElements = int64_t{1} << 56;
inline constexpr int kMaxTupleMembers = 100'000;  // nested ones included

struct TextProblem {
  const char* position;
  std::string message;
};

// The first thing in `text` on which MLIR's parser or printer would run out of stack, memory or time.
std::optional<TextProblem> FindProblemInText(llvm::StringRef text);

// Safe on a module that is not verified yet. On failure it has emitted a diagnostic.
mlir::LogicalResult CheckLimits(mlir::ModuleOp module);

}  // namespace ferry

#endif  // FERRY_MLIR_IO_LIMITS_H_
