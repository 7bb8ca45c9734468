// Tells debuggers and profilers the names of loaded code.

#ifndef FERRY_RUNTIME_CPU_CODE_SYMBOLS_H_
#define FERRY_RUNTIME_CPU_CODE_SYMBOLS_H_

#include <cstdint>
#include <list>
#include <string>

#include "runtime/cpu/image.h"

namespace ferry::cpu {

// While it lives, GDB and LLDB know the image's functions. If FERRY_PERF_MAP is 1, it also adds them to
// /tmp/perf-PID.map, where perf looks.
class CodeSymbols {
 public:
  explicit CodeSymbols(const Image& image);
  CodeSymbols(const CodeSymbols&) = delete;
  CodeSymbols& operator=(const CodeSymbols&) = delete;
  ~CodeSymbols();

  // The start of it is the `jit_code_entry` of GDB's manual.
  struct Entry {
    Entry *next, *previous;
    const char* data;
    uint64_t size;
    std::string object;
  };

 private:
  std::list<Entry> entries_;
};

}  // namespace ferry::cpu

#endif  // FERRY_RUNTIME_CPU_CODE_SYMBOLS_H_
