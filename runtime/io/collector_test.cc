#include "runtime/io/collector.h"

#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "runtime/io/file.h"
#include "runtime/io/tensor_file.h"
#include "tests/support/expect.h"

namespace ferry {
namespace {

namespace fs = std::filesystem;

class Collecting : public testing::TestWithParam<const char*> {
 protected:
  Collecting() {
    fs::remove_all(folder_);
    fs::create_directories(folder_);
  }

  static Shape Row(int64_t width) { return Shape(ElementType::kI32, {width}); }

  // Every element of row i is i.
  static absl::Status AppendRow(Collector& collector, int64_t width, int i) {
    const Tensor row = *Tensor::Allocate(Row(width));
    std::ranges::fill(row.elements<int>(), i);
    return collector.Append({&row, 1});
  }

  static int64_t CountRows(const std::string& path, int64_t width) {
    int64_t elements = 0, wrong = 0;
    for (const StoredArray& array : std::vector(ReadTensorFile(path).value())) {
      for (const int element : array.tensor.elements<int>()) wrong += element != elements++ / width;
    }
    EXPECT_EQ(wrong, 0);
    return elements / width;
  }

  int64_t CountFiles() const { return std::distance(fs::directory_iterator(folder_), {}); }

  const fs::path folder_ = testing::TempDir() + "/collector_test";
  const std::string path_ = folder_ / (std::string("c.") + GetParam());
};

INSTANTIATE_TEST_SUITE_P(, Collecting, testing::Values("npy", "npz", "safetensors"));

TEST_P(Collecting, LeavesAnEarlierFileUntilItHasSomethingToWrite) {
  std::ofstream(path_) << "earlier";
  std::ignore = Collector(path_, Row(1));
  EXPECT_EQ(ReadFile(path_).value(), "earlier");
  ASSERT_OK(Collector(path_, Row(1)).Close());
  EXPECT_EQ(CountRows(path_, 1), 0);
}

TEST_P(Collecting, HasRareAndLargeValuesInTheFileAtOnce) {
  for (const auto& [width, count] : {std::pair(3, 20), std::pair(1 << 14, 80)}) {
    Collector collector(path_, Row(width));
    for (int i = 0; i < count; ++i) {
      ASSERT_OK(AppendRow(collector, width, i));
      if (i % 10 == 9) ASSERT_EQ(CountRows(path_, width), i + 1);
    }
    ASSERT_OK(collector.Close());
    EXPECT_EQ(CountRows(path_, width), count);
    EXPECT_EQ(CountFiles(), 1);
  }
}

TEST_P(Collecting, WritesABatchThatNothingFollows) {
  Collector collector(path_, Row(1));
  for (int i = 0; i < 3000; ++i) ASSERT_OK(AppendRow(collector, 1, i));
  for (int last = 0; last != 2999;) {
    // A reader that has the file open during two changes may see the second unfinished.
    if (const auto arrays = ReadTensorFile(path_); arrays.ok()) last = arrays->back().tensor.elements<int>().back();
  }
  EXPECT_EQ(CountRows(path_, 1), 3000);
}

TEST_P(Collecting, KeepsWhatFitted) {
  constexpr int64_t kLimit = 1 << 20, kWidth = 100;
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit before;
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit limited = {kLimit, before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &limited);
  Collector collector(path_, Row(kWidth));
  absl::Status status;
  for (int i = 0; status.ok(); ++i) status = AppendRow(collector, kWidth, i);
  EXPECT_OK(collector.Close());
  setrlimit(RLIMIT_FSIZE, &before);
  const int64_t rows = CountRows(path_, kWidth);
  EXPECT_TRUE(FailsWith(status, absl::StrCat("too large; it keeps the first ", rows, " values")));
  EXPECT_GT(rows * kWidth * sizeof(int), kLimit / 3);
  EXPECT_EQ(CountFiles(), 1);
}

TEST_P(Collecting, FollowsAFileThatIsMovedAndSparesTheOneInItsPlace) {
  Collector collector(path_, Row(2));
  ASSERT_OK(AppendRow(collector, 2, 0));
  fs::rename(path_, folder_ / "moved");
  std::ofstream(path_) << "another";
  for (int i = 1; i < 500; ++i) ASSERT_OK(AppendRow(collector, 2, i));
  ASSERT_OK(collector.Close());
  EXPECT_EQ(CountRows(folder_ / "moved", 2), 500);
  EXPECT_EQ(ReadFile(path_).value(), "another");
  EXPECT_EQ(CountFiles(), 2);
}

}  // namespace
}  // namespace ferry
