#include "runtime/executable/executable_file.h"

#include <cstring>
#include <random>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "runtime/cpu/cpu_device.h"
#include "runtime/io/file.h"
#include "tests/support/expect.h"

namespace ferry {
namespace {

std::string RandomBytes(size_t size, int seed, int zero_percent = 0) {
  std::mt19937 random(seed);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<int>(random() % 100) < zero_percent ? 0 : static_cast<char>(random());
  return bytes;
}

ExecutableFile FileOf(const std::string& constants, const std::string& source) {
  proto::Executable executable;
  executable.set_entry("step");
  executable.set_constants(constants);
  return ExecutableFile::FromExecutable(executable, source);
}

TEST(ExecutableFile, StoresTheWeightsOfItsSourceOnce) {
  for (const int zero_percent : {0, 90, 99, 100}) {
    const std::string first = RandomBytes(50'000, 1, zero_percent), second = RandomBytes(30'001, 2, zero_percent);
    const std::string constants = absl::StrCat(first, "padding", second),
                      source = absl::StrCat("ops", second, "more ops", first, "end");
    const std::string bytes = FileOf(constants, source).Serialize();
    EXPECT_LT(bytes.size(), constants.size() * 1.02) << zero_percent;

    const ExecutableFile file = ExecutableFile::Parse(BufferOf(bytes)).value();
    EXPECT_EQ(file.executable().entry(), "step");
    EXPECT_EQ(BytesOf(file.constants()), constants);
    EXPECT_EQ(file.Source(), source);
    EXPECT_EQ(file.Serialize(), bytes);
    EXPECT_EQ(file.byte_size(), bytes.size());
  }
}

TEST(ExecutableFile, RestoresAnySource) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    const std::string constants = RandomBytes(random() % 6000, round, round % 2 * 99);
    std::string source;
    for (int piece = random() % 5; piece > 0; --piece) {
      source += RandomBytes(random() % 3, piece);
      source += constants.substr(random() % (constants.size() + 1), random() % 3000);
    }
    ASSERT_EQ(FileOf(constants, source).Source(), source) << round;
  }
}

TEST(ExecutableFile, RefusesEveryFlippedBitAndEveryOtherLength) {
  const std::string bytes = FileOf(RandomBytes(100, 1), "source").Serialize();
  for (size_t at = 0; at < bytes.size(); ++at) {
    EXPECT_FALSE(ExecutableFile::Parse(BufferOf(bytes.substr(0, at))).ok()) << at;
    for (int bit = 0; bit < 8; ++bit) {
      std::string flipped = bytes;
      flipped[at] ^= 1 << bit;
      EXPECT_FALSE(ExecutableFile::Parse(BufferOf(flipped)).ok()) << at;
    }
  }
  EXPECT_TRUE(FailsWith(ExecutableFile::Parse(BufferOf(bytes + "\n")), "something follows its end"));
  EXPECT_TRUE(FailsWith(ExecutableFile::Parse(BufferOf(std::string(bytes).erase(6, 1))), "copied as text"));
}

TEST(ExecutableFile, TellsOtherVersionsFromDamage) {
  std::string bytes = FileOf("", "").Serialize();
  const size_t abi_version = bytes.find("step") + strlen("step") + 1;
  ++bytes[abi_version];
  const uint64_t checksum = XXH3_64bits(&bytes[16], bytes.size() - 16);
  std::memcpy(&bytes[8], &checksum, sizeof(checksum));
  const auto device = cpu::CpuPlatform().OpenDevice(0, {.threads = 1}).value();
  EXPECT_TRUE(FailsWith(ExecutableFile::Parse(BufferOf(bytes)).value().LoadOn(*device),
                        "FAILED_PRECONDITION: the code is for version"));
  ++bytes[16];
  EXPECT_TRUE(FailsWith(ExecutableFile::Parse(BufferOf(bytes)), "needs a newer Ferry"));
}

TEST(ExecutableFile, LeavesLargeWeightsInTheMappedFile) {
  const std::string path = testing::TempDir() + "/large.ferry";
  ASSERT_OK(FileOf(std::string(2 << 20, 'w'), "source").Write(path));
  const Buffer mapped = MapFile(path, HostAllocator::Default()).value();
  const ExecutableFile file = ExecutableFile::Parse(mapped).value();
  EXPECT_NE(ReadFile("/proc/self/maps").value().find("large.ferry"), std::string::npos);
  EXPECT_EQ(file.constants().data() + file.constants().size(), mapped.data() + mapped.size() - strlen("source"));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(file.constants().data()) % 64, 0);
}

}  // namespace
}  // namespace ferry
