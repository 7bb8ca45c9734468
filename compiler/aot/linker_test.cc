// What no program can be relied on to show. tests/commands/test_libraries.py loads and links the real files.

#include <cstring>
#include <numeric>

#include <gtest/gtest.h>

#include "compiler/aot/object.h"
#include "compiler/aot/shared_library.h"

namespace ferry::aot {
namespace {

TEST(Merge, KeepsWhatTheExportsReachAndHidesTheRest) {
  const Object first = {EM_X86_64,
                        {{Section::kCode, 1, "unused", {{0, R_X86_64_PLT32, 3}}},
                         {Section::kCode, 1, "entry", {{1, R_X86_64_PLT32, 1, -4}}},
                         {Section::kCode, 8, "inline"}},
                        {{"entry", 1, 0, 5, STT_FUNC, true},
                         {.name = "helper", .global = true},
                         {"inline", 2, 0, 6, STT_FUNC, true},
                         {.name = "abort", .global = true}}};
  const Object second = {
      EM_X86_64,
      {{Section::kCode, 1, "INLINE"}, {Section::kCode, 1, "helper", {{0, R_X86_64_PLT32, 0}, {2, R_X86_64_PLT32, 2}}}},
      {{"inline", 0, 0, 6, STT_FUNC, true}, {"helper", 1, 0, 6, STT_FUNC, true}, {.name = "sin", .global = true}}};
  const Object merged = Merge({first, second}, std::vector<std::string>{"entry"});

  const Section& code = merged.sections[Section::kCode];
  EXPECT_EQ(code.bytes, std::string("entry\0\0\0inlinehelper", 20));
  std::string patches, globals;
  for (const Patch& patch : code.patches) {
    const Symbol& target = merged.symbols[patch.symbol];
    patches += std::to_string(patch.offset) + ":" + target.name + "@" + std::to_string(target.offset) + " ";
  }
  EXPECT_EQ(patches, "1:helper@14 14:inline@8 16:sin@0 ");
  for (const Symbol& symbol : merged.symbols) globals += symbol.global ? symbol.name + " " : "";
  EXPECT_EQ(globals, "entry sin ");
}

TEST(SharedLibrary, HasNoAdrpAtTheEndOfAPage) {
  constexpr uint32_t kAdrpX3 = 0x9000'0003;
  Section code = {Section::kCode, 4096, "start of the page"};
  code.bytes.resize(0xff4);
  for (int i = 0; i < 3; ++i) code.patches.push_back({code.Append(BytesOf(kAdrpX3), 4), R_AARCH64_ADR_PREL_PG_HI21, 0});
  const Object object = {EM_AARCH64, {code}, {{"f", 0, 0, 0, STT_FUNC, true}}};
  const Pieces pieces = WriteSharedLibrary(Merge({object}, std::vector<std::string>{"f"}), "libf.so").value();
  const std::string file = std::accumulate(pieces.begin(), pieces.end(), std::string());

  std::vector<uint32_t> words(3);
  std::memcpy(words.data(), &file[file.find("start of the page") + 0xff4], 12);
  // adrp x3, .; adr x3, .-0xff8; adr x3, .-0xffc
  EXPECT_EQ(words, (std::vector<uint32_t>{kAdrpX3, 0x10ff'8043, 0x10ff'8023}));
}

}  // namespace
}  // namespace ferry::aot
