// Writes the commands of proto/cuda.proto as text, for TestProgram::gpu_commands.

#ifndef FERRY_RUNTIME_TESTING_GPU_COMMANDS_H_
#define FERRY_RUNTIME_TESTING_GPU_COMMANDS_H_

#include <cstdint>
#include <initializer_list>
#include <string>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

namespace ferry::gpu {

using Texts = std::initializer_list<std::string>;

inline std::string Slice(const char* space, int index, int64_t offset, int64_t bytes) {
  return absl::StrFormat("{space: %s index: %d offset: %d bytes: %d}", space, index, offset, bytes);
}
inline std::string Parameter(int index, int64_t bytes = 8) { return Slice("PARAMETER", index, 0, bytes); }
inline std::string Result(int index, int64_t bytes = 8) { return Slice("RESULT", index, 0, bytes); }
inline std::string Arena(int64_t offset, int64_t bytes = 8) { return Slice("ARENA", 0, offset, bytes); }
inline std::string Constant(int64_t offset) { return Slice("CONSTANTS", 0, offset, 8); }

inline std::string List(Texts items) { return absl::StrCat("[", absl::StrJoin(items, ", "), "]"); }
inline std::string Sequence(Texts commands) { return absl::StrCat("{commands: ", List(commands), "}"); }

// `kernel` is one of test_kernels.cc.
inline std::string Launch(const char* kernel, Texts arguments, int blocks = 1, int threads = 1) {
  return absl::StrFormat("{launch {kernel: '%s' grid: %d block: %d arguments: %s}}", kernel, blocks, threads,
                         List(arguments));
}
inline std::string Copy(const std::string& from, const std::string& to) {
  return absl::StrCat("{copy {from ", from, " to ", to, "}}");
}
inline std::string Fill(const std::string& to, int byte) {
  return absl::StrFormat("{fill {to %s pattern: '\\x%02x'}}", to, byte);
}
inline std::string Exchange(int transfer, Texts values) {
  return absl::StrCat("{exchange {transfer: ", transfer, " values: ", List(values), "}}");
}
inline std::string While(Texts condition, const std::string& flag, Texts body) {
  return absl::StrCat("{loop {condition ", Sequence(condition), " flag ", flag, " body ", Sequence(body), "}}");
}
// Counts `counter` down, with the byte at `flag`.
inline std::string Repeat(const std::string& counter, const std::string& flag, Texts body) {
  return While({Launch("count_down", {counter, flag})}, flag, body);
}

}  // namespace ferry::gpu

#endif  // FERRY_RUNTIME_TESTING_GPU_COMMANDS_H_
