#include <filesystem>
#include <numeric>
#include <random>

#include "runtime/io/file.h"
#include "runtime/io/print.h"
#include "runtime/io/tensor_file.h"
#include "tests/support/expect.h"

namespace ferry {
namespace {

using enum ElementType;
using namespace std::string_literals;
namespace fs = std::filesystem;

template <typename T>
Tensor Make(const Shape& shape, const std::vector<T>& values) {
  Tensor tensor = *Tensor::Allocate(shape);
  std::ranges::copy(values, tensor.elements<T>().begin());
  return tensor;
}

std::string Npy(const std::string& header, const std::string& data, int version = 1) {
  return "\x93NUMPY" + LittleEndian(version, 2) + LittleEndian(header.size(), version == 1 ? 2 : 4) + header + data;
}

std::string NpyOf(const std::string& descr, const std::string& dims, const std::string& data = "") {
  return Npy("{'descr': " + descr + ", 'fortran_order': False, 'shape': " + dims + "}", data);
}

std::string Safetensors(const std::string& json, const std::string& data) {
  return LittleEndian(json.size(), 8) + json + data;
}

std::string Printed(const std::string& file) { return FormatElements(ParseTensorFile(file).value().at(0).tensor); }

fs::path EmptyFolder() {
  const fs::path folder = testing::TempDir() + "/io_test";
  fs::remove_all(folder);
  fs::create_directories(folder);
  return folder;
}

TEST(TensorFile, EveryTypeSurvivesEveryFormat) {
  const fs::path folder = EmptyFolder();
  for (const ElementInfo& info : ElementTypes()) {
    for (const Shape& shape :
         {Shape(info.type, {}), Shape(info.type, {3}), Shape(info.type, {2, 0}), Shape(info.type, {2, 3})}) {
      const Tensor tensor = *Tensor::Allocate(shape);
      for (int i = 0; char& byte : tensor.elements<char>()) byte = info.type == kBool ? ++i % 2 : ++i;
      for (const std::string path : {folder / "a.npy", folder / "a.npz", folder / "a.safetensors"}) {
        const absl::Status status = WriteTensorFile(path, {&tensor, 1});
        EXPECT_EQ(status, CheckFormatHolds(path, {&shape, 1}));
        if (path.ends_with("safetensors") && *info.safetensors == '\0') {
          EXPECT_TRUE(FailsWith(status, "use .npz"));
          continue;
        }
        const StoredArray read = ReadTensorFile(path).value().at(0);
        EXPECT_TRUE(read.HasType(info.type) && std::ranges::equal(read.tensor.shape().dims(), shape.dims())) << path;
        EXPECT_EQ(BytesOf(read.tensor), BytesOf(tensor));
      }
    }
  }
}

TEST(TensorFile, KeepsPositionalArraysInNumericOrder) {
  for (const std::string path : {EmptyFolder() / "a.npz", EmptyFolder() / "a.safetensors"}) {
    for (int count : {0, 12}) {
      std::vector<Tensor> tensors(count);
      for (int i = 0; i < count; ++i) tensors[i] = Make<int>(Shape(kI32, {}), {i});
      ASSERT_OK(WriteTensorFile(path, tensors));
      const std::vector<StoredArray> read = ReadTensorFile(path).value();
      ASSERT_EQ(read.size(), count);
      for (int i = 0; i < count; ++i) EXPECT_EQ(read[i].tensor.elements<int>()[0], i);
    }
  }
}

TEST(TensorFile, ReadsNpyInEveryVersionOrderAndByteOrder) {
  for (int version : {1, 2, 3}) {
    EXPECT_EQ(Printed(Npy("{\"shape\": (2L, 3L), 'fortran_order': True, 'descr': '>i2', }  \n",
                          "\0\1\0\4\0\2\0\5\0\3\0\6"s, version)),
              "[[1 2 3]\n [4 5 6]]");
  }
  EXPECT_EQ(Printed(NpyOf("'>c8'", "()", "\x3f\x80\0\0\xc0\0\0\0"s)), "1-2j");
  EXPECT_EQ(BytesOf(ParseTensorFile(NpyOf("'|b1'", "(2,)", "\0\xff"s))->at(0).tensor), "\0\1"s);
}

TEST(TensorFile, GivesVoidArraysOnlyTheTypesThatNumpyLacks) {
  const StoredArray array = ParseTensorFile(NpyOf("'<V2'", "()", "ab"))->at(0);
  EXPECT_TRUE(array.HasType(kBF16));
  EXPECT_FALSE(array.HasType(kF16) || array.HasType(kU16) || array.HasType(kF8E5M2));
}

TEST(TensorFile, ReadsAStackWhoseLastRowIsNotCountedYet) {
  const std::string one_row = NpyOf("'|u1'", "(1,)", "\7");
  EXPECT_EQ(Printed(one_row + "\1"), "[7]");
  EXPECT_TRUE(FailsWith(ParseTensorFile(one_row + one_row), "more than one array"));
}

TEST(TensorFile, SaysWhatIsWrong) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "empty"},
      {"1,2,3\n", "not a .npy, .npz or .safetensors"},
      {"PK\3\4 and no more", "damaged or cut short"},
      {Npy("{}", "", 4), "version 4"},
      {Npy("{'descr': '<f4'}", ""), "header is damaged"},
      {NpyOf("'|O'", "()"), "pickled Python objects"},
      {NpyOf("'<M8'", "()"), "dtype '<M8'"},
      {NpyOf("[('x', '<f4')]", "()"), "structured"},
      {NpyOf("'<f4'", "(-1,)"), "negative"},
      {NpyOf("'<f4'", "(4611686018427387904, 4)"), "too large"},
      {NpyOf("'<f4'", "(1000000000000,)", "abcd"), "cut short"},
      {Safetensors("{oops", ""), "not valid JSON"},
      {Safetensors(R"({"w":{"dtype":"F32","shape":[1.5],"data_offsets":[0,4]}})", "abcd"), "w: its 'shape'"},
      {Safetensors(R"({"w":{"dtype":"F32","shape":[2],"data_offsets":[0,4]}})", "abcd"), "do not span"},
      {Safetensors(R"({"w":{"dtype":"F32","shape":[1],"data_offsets":[4,8]}})", "abcd"), "cut short"},
  };
  for (const auto& [file, message] : cases) EXPECT_TRUE(FailsWith(ParseTensorFile(file), message));
}

TEST(TensorFile, RefusesEveryTruncationAndSurvivesDamage) {
  std::mt19937 random(1);
  const Tensor tensor = Make<float>(Shape(kF32, {2, 2}), {1, 2, 3, 4});
  for (const std::string path : {EmptyFolder() / "a.npy", EmptyFolder() / "a.npz", EmptyFolder() / "a.safetensors"}) {
    ASSERT_OK(WriteTensorFile(path, {&tensor, 1}));
    const std::string good = *ReadFile(path);
    for (size_t size = 0; size < good.size(); ++size) EXPECT_FALSE(ParseTensorFile(good.substr(0, size)).ok());
    for (int round = 0; round < 2000; ++round) {
      std::string damaged = good;
      damaged[random() % good.size()] = static_cast<char>(random());
      const auto read = ParseTensorFile(damaged);
      // Only .npz has a checksum.
      if (read.ok() && path.ends_with("npz") && !read->empty()) EXPECT_EQ(BytesOf(read->at(0).tensor), BytesOf(tensor));
    }
  }
}

TEST(File, IsReplacedThroughALinkAndKeepsItsMode) {
  const fs::path folder = EmptyFolder();
  const std::string_view pieces[] = {"ab", "", "c"};
  fs::create_symlink("real", folder / "link");
  ASSERT_OK(CheckWritable(folder / "link"));
  EXPECT_FALSE(fs::exists(folder / "real"));
  ASSERT_OK(WriteFile(folder / "link", {pieces, 1}));
  fs::permissions(folder / "real", fs::perms(0600));
  ASSERT_OK(WriteFile(folder / "link", pieces));
  EXPECT_EQ(*ReadFile(folder / "real"), "abc");
  EXPECT_EQ(fs::status(folder / "real").permissions(), fs::perms(0600));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 2);
}

TEST(File, ErrorsNameThePathAndTheCause) {
  const fs::path folder = EmptyFolder();
  fs::create_symlink("loop", folder / "loop");
  EXPECT_TRUE(FailsWith(CheckWritable(folder / "loop"), "symbolic links"));
  EXPECT_TRUE(FailsWith(CheckWritable(folder / "no/out"), "no/out: No such file"));
  EXPECT_TRUE(FailsWith(CheckWritable(folder), "Is a directory"));
  EXPECT_TRUE(FailsWith(ReadFile(folder), "Is a directory"));
}

TEST(Print, LaysOutLikeNumpy) {
  EXPECT_EQ(FormatElements(Make<float>(Shape(kF32, {2, 1, 2}), {0.1f, -0.0f, NAN, 1e-45f})),
            "[[[  0.1    -0]]\n\n [[  nan 1e-45]]]");
  EXPECT_EQ(FormatElements(Make<uint8_t>(Shape(kI4, {2}), {0x0f, 0x07})), "[-1  7]");
  EXPECT_EQ(FormatElements(Make<uint64_t>(Shape(kU64, {}), {UINT64_MAX})), "18446744073709551615");
  EXPECT_EQ(FormatElements(Make<uint8_t>(Shape(kBool, {2}), {1, 0})), "[ True False]");
  std::vector<int> many(2000);
  std::iota(many.begin(), many.end(), 0);
  EXPECT_EQ(FormatElements(Make(Shape(kI32, {2000}), many)), "[   0    1    2 ... 1997 1998 1999]");
}

}  // namespace
}  // namespace ferry
