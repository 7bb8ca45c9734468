// Files that travel inside the compiler, so that it makes libraries wherever it is installed.

#ifndef FERRY_COMPILER_AOT_EMBEDDED_H_
#define FERRY_COMPILER_AOT_EMBEDDED_H_

#include <cstdint>
#include <string_view>

namespace ferry::aot {

// runtime/standalone and runtime/library as one relocatable object, for EM_X86_64 or EM_AARCH64.
std::string_view SupportObject(uint16_t machine);

// The text of runtime/standalone/run_options.h.
std::string_view RunOptionsHeader();

}  // namespace ferry::aot

#endif  // FERRY_COMPILER_AOT_EMBEDDED_H_
