#include "compiler/aot/embedded.h"

#include <elf.h>

// The build defines each path.
#define FERRY_EMBED(name, path)                                                                                  \
  asm(".pushsection .rodata." #name ", \"a\"\n" #name ":\n.incbin \"" path "\"\n" #name "_end:\n.popsection\n"); \
  extern "C" [[gnu::visibility("hidden")]] const char name[], name##_end[]  // NOLINT(bugprone-macro-parentheses)

FERRY_EMBED(ferry_support_x86_64, FERRY_SUPPORT_X86_64);
FERRY_EMBED(ferry_support_aarch64, FERRY_SUPPORT_AARCH64);
FERRY_EMBED(ferry_options_header, FERRY_OPTIONS_HEADER);

namespace ferry::aot {

std::string_view SupportObject(uint16_t machine) {
  if (machine == EM_X86_64) return {ferry_support_x86_64, ferry_support_x86_64_end};
  return {ferry_support_aarch64, ferry_support_aarch64_end};
}

std::string_view RunOptionsHeader() { return {ferry_options_header, ferry_options_header_end}; }

}  // namespace ferry::aot
