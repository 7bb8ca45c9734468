#include "runtime/cpu/code_symbols.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <mutex>
#include <tuple>

#include <absl/strings/str_format.h>

// A debugger finds these two by name: it stops in the function, and then reads the descriptor. They are weak, since
// LLVM has its own.
extern "C" {
struct JitDescriptor {
  enum Action : uint32_t { kNone, kRegister, kUnregister };

  uint32_t version = 1;
  Action action = kNone;
  ferry::cpu::CodeSymbols::Entry *changed = nullptr, *first = nullptr;
};
[[gnu::weak]] constinit JitDescriptor __jit_debug_descriptor;
[[gnu::weak, gnu::noinline]] void __jit_debug_register_code() { asm volatile("" ::: "memory"); }
}

namespace ferry::cpu {
namespace {

constinit std::mutex descriptor_mutex;

void TellDebugger(JitDescriptor::Action action, CodeSymbols::Entry& entry) {
  __jit_debug_descriptor.action = action;
  __jit_debug_descriptor.changed = &entry;
  __jit_debug_register_code();
}

// A profile without names is no reason to fail a run, so errors are dropped.
void AppendToPerfMap(const Image& image) {
  std::string lines;
  for (const auto& [name, address, size] : image.Functions()) {
    absl::StrAppendFormat(&lines, "%x %x %s\n", address, size, std::string(name));
  }
  const std::string path = absl::StrFormat("/tmp/perf-%d.map", getpid());
  const int fd = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0644);
  if (fd < 0) return;
  std::ignore = write(fd, lines.data(), lines.size());
  close(fd);
}

}  // namespace

CodeSymbols::CodeSymbols(const Image& image) {
  if (const char* wanted = std::getenv("FERRY_PERF_MAP"); wanted && wanted == std::string_view("1")) {
    AppendToPerfMap(image);
  }
  for (std::string& object : image.PlacedObjects()) {
    Entry& entry = entries_.emplace_back(Entry{.size = object.size(), .object = std::move(object)});
    entry.data = entry.object.data();
    const std::lock_guard lock(descriptor_mutex);
    entry.next = std::exchange(__jit_debug_descriptor.first, &entry);
    if (entry.next) entry.next->previous = &entry;
    TellDebugger(JitDescriptor::kRegister, entry);
  }
}

CodeSymbols::~CodeSymbols() {
  const std::lock_guard lock(descriptor_mutex);
  for (Entry& entry : entries_) {
    (entry.previous ? entry.previous->next : __jit_debug_descriptor.first) = entry.next;
    if (entry.next) entry.next->previous = entry.previous;
    TellDebugger(JitDescriptor::kUnregister, entry);
  }
}

}  // namespace ferry::cpu
