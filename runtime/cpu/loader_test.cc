#include "runtime/cpu/loader.h"

#include <unistd.h>

#include <array>
#include <bit>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "proto/executable.pb.h"
#include "runtime/cpu/features.h"
#include "runtime/cpu/image.h"
#include "runtime/io/file.h"
#include "tests/support/expect.h"

namespace ferry::cpu {
namespace {

constexpr int kAnswer = 103;

std::string Object(const std::string& architecture, const char* part) {
  return ReadFile(absl::StrCat("runtime/cpu/", architecture, "_", part, ".o")).value();
}

proto::CpuCode Code(const std::string& architecture = Architecture::Host().name) {
  proto::CpuCode code;
  for (const char* part : {"FIRST", "SECOND"}) code.add_objects(Object(architecture, part));
  return code;
}

int Outside(int x) { return x + 20; }
constexpr int kOutsideTable[] = {0, 2};

abi::LibraryKernel FindOutside(std::string_view name) {
  return name == "outside" ? reinterpret_cast<abi::LibraryKernel>(&Outside)
                           : reinterpret_cast<abi::LibraryKernel>(const_cast<int*>(kOutsideTable));
}

std::vector<std::string> Mappings() { return absl::StrSplit(ReadFile("/proc/self/maps").value(), '\n'); }

TEST(Loader, RunsCodeThatIsNeverWritableAndExecutable) {
  const auto entry = LoadCode(Code(), FindOutside).value();
  EXPECT_EQ((*entry)(nullptr), kAnswer);
  for (const std::string& mapping : Mappings()) EXPECT_FALSE(absl::StrContains(mapping, " rwx")) << mapping;
}

TEST(Loader, ASmallProgramTakesOnePageAndGivesItBack) {
  const auto executable_bytes = [] {
    uint64_t total = 0;
    for (const std::string& mapping : Mappings()) {
      if (!absl::StrContains(mapping, " r-x")) continue;
      total += std::stoul(mapping.substr(mapping.find('-') + 1), nullptr, 16) - std::stoul(mapping, nullptr, 16);
    }
    return total;
  };
  const proto::CpuCode code = Code();
  const uint64_t before = executable_bytes();
  std::vector<std::shared_ptr<const abi::Entry>> programs(2000);
  for (auto& program : programs) program = LoadCode(code, FindOutside).value();
  EXPECT_EQ(executable_bytes() - before, programs.size() * getpagesize());
  std::ranges::shuffle(programs, std::mt19937(1));
  for (auto& program : programs) EXPECT_EQ((*std::exchange(program, nullptr))(nullptr), kAnswer);
  EXPECT_EQ(executable_bytes(), before);
}

TEST(Loader, RefusesCodeThatThisMachineCannotRun) {
  EXPECT_TRUE(FailsWith(LoadCode(Code(), nullptr), "FAILED_PRECONDITION: the code calls outside"));
  const char* other = Architecture::Host().elf_machine == EM_X86_64 ? "aarch64" : "x86_64";
  EXPECT_TRUE(FailsWith(LoadCode(Code(other), FindOutside), absl::StrCat("PRECONDITION: the code is for ", other)));

  proto::CpuCode code = Code();
  code.set_required_features(DetectFeatures());
  EXPECT_OK(LoadCode(code, FindOutside).status());
  code.set_required_features(~uint64_t{0});
  EXPECT_TRUE(FailsWith(LoadCode(code, FindOutside), "which this CPU lacks"));
}

TEST(Loader, StaysInsideADamagedObject) {
  const proto::CpuCode whole = Code();
  const std::string& object = whole.objects(0);
  int refused = 0;
  for (size_t at = 0; at < object.size(); ++at) {
    proto::CpuCode code = whole;
    (*code.mutable_objects(0))[at] ^= 0x55;
    refused += !LoadCode(code, FindOutside).ok();
    code.set_objects(0, object.substr(0, at));
    EXPECT_FALSE(LoadCode(code, FindOutside).ok());
  }
  EXPECT_GT(refused, 100);
}

TEST(Loader, NamesFunctionsForPerf) {
  const std::string path = absl::StrCat("/tmp/perf-", getpid(), ".map");
  setenv("FERRY_PERF_MAP", "1", 1);
  const auto entry = LoadCode(Code(), FindOutside).value();
  unsetenv("FERRY_PERF_MAP");
  const std::string map = ReadFile(path).value();
  std::filesystem::remove(path);
  EXPECT_TRUE(absl::StrContains(map, absl::StrCat(absl::Hex(std::bit_cast<uint64_t>(*entry)), " "))) << map;
  EXPECT_TRUE(absl::StrContains(map, " ferry_main\n")) << map;
}

// Two images, too far apart for a direct call, as the segments of a static program.
TEST(Image, RunsOnAArch64) {
  constexpr uint64_t kPage = 1 << 16, kNear = 0x40'0000, kFar = 0x1040'0000;
  const std::string first = Object("aarch64", "FIRST"), second = Object("aarch64", "SECOND"),
                    third = Object("aarch64", "THIRD");
  Image near = Image::LayOut(std::array<std::string_view, 2>{first, second}).value();
  Image far = Image::LayOut(std::array<std::string_view, 1>{third}).value();
  std::string file(3 * kPage, '\0');
  ASSERT_OK(far.Link(&file[2 * kPage], kFar, nullptr));
  ASSERT_OK(near.Link(&file[kPage], kNear, [&](const char* name) { return far.Find(name).value_or(0); }));

  const struct {
    Elf64_Ehdr header;
    Elf64_Phdr segments[2];
  } start = {{{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
              ET_EXEC,
              EM_AARCH64,
              EV_CURRENT,
              near.Find("_start").value(),
              sizeof(Elf64_Ehdr),
              0,
              0,
              sizeof(Elf64_Ehdr),
              sizeof(Elf64_Phdr),
              2},
             {{PT_LOAD, PF_R | PF_X, kPage, kNear, kNear, kPage, kPage, kPage},
              {PT_LOAD, PF_R | PF_X, 2 * kPage, kFar, kFar, kPage, kPage, kPage}}};
  file.replace(0, sizeof(start), reinterpret_cast<const char*>(&start), sizeof(start));
  const std::string path = testing::TempDir() + "/program";
  std::ofstream(path) << file;
  std::filesystem::permissions(path, std::filesystem::perms::owner_all);
  EXPECT_EXIT(execlp("qemu-aarch64", "qemu-aarch64", path.c_str(), nullptr), testing::ExitedWithCode(kAnswer), "");
}

}  // namespace
}  // namespace ferry::cpu
