#include <cmath>
#include <numbers>

#include "runtime/library/testing.h"

namespace ferry::library {
namespace {

using Shape = std::vector<int64_t>;
using Wide = std::complex<long double>;

constexpr FftKind kKinds[] = {FftKind::kForward, FftKind::kInverse, FftKind::kRealForward, FftKind::kRealInverse};

int64_t SizeOf(const Shape& shape) {
  int64_t size = 1;
  for (const int64_t length : shape) size *= length;
  return size;
}

// One output by the definition. The input's last dimension may be half of a spectrum, whose other half is implied.
class Definition {
 public:
  Definition(FftKind kind, const Shape& lengths) : kind_(kind), lengths_(lengths) {
    const bool inverse = kind == FftKind::kInverse || kind == FftKind::kRealInverse;
    for (const int64_t length : lengths) {
      std::vector<Wide>& roots = roots_.emplace_back();
      for (int64_t j = 0; j < length; ++j) {
        const long double angle = 2 * std::numbers::pi_v<long double> * j / length;
        roots.push_back(inverse ? std::polar(1.0L / length, angle) : std::polar(1.0L, -angle));
      }
    }
  }

  std::complex<double> Output(const std::complex<double>* input, const Shape& from, const Shape& index) const {
    const Wide sum = Sum(input, from, index, 0);
    return {static_cast<double>(sum.real()), kind_ == FftKind::kRealInverse ? 0 : static_cast<double>(sum.imag())};
  }

 private:
  Wide Sum(const std::complex<double>*& input, const Shape& from, const Shape& index, size_t d) const {
    const bool last = d + 1 == from.size();
    Wide sum = 0;
    for (int64_t j = 0; j < from[d]; ++j) {
      const bool mirrored = last && kind_ == FftKind::kRealInverse && j > 0 && 2 * j < lengths_[d];
      const Wide term =
          (last ? Wide(*input++) : Sum(input, from, index, d + 1)) * roots_[d][j * index[d] % lengths_[d]];
      sum += mirrored ? term + term : term;
    }
    return sum;
  }

  FftKind kind_;
  Shape lengths_;
  std::vector<std::vector<Wide>> roots_;
};

Numbers Transformed(FftKind kind, int part_bytes, int64_t batch, const Shape& lengths, const Numbers& input,
                    int64_t output_size) {
  std::vector<Bytes> operands;
  AppendPlanes(input, part_bytes, kind != FftKind::kRealForward, operands);
  const std::vector<int64_t> result_bytes(kind == FftKind::kRealInverse ? 1 : 2, output_size * part_bytes);
  const Overwrites overwrites = {.parts = operands.size() == result_bytes.size() ? operands.size() : 0,
                                 .spoils = kind == FftKind::kRealInverse && lengths.size() > 1};
  return FromPlanes(RunCall(PlanFft(kind, part_bytes, batch, lengths), operands, result_bytes, overwrites), part_bytes);
}

// Compares f64 with the definition, at all outputs or a spread of them, and f32 with f64 at all outputs.
void Check(FftKind kind, int64_t batch, const Shape& lengths) {
  SCOPED_TRACE(testing::Message() << "kind " << static_cast<int>(kind) << ", " << batch << " of "
                                  << testing::PrintToString(lengths));
  Shape half = lengths;
  if (half.back() > 0) half.back() = half.back() / 2 + 1;
  const Shape& from = kind == FftKind::kRealInverse ? half : lengths;
  const Shape& to = kind == FftKind::kRealForward ? half : lengths;
  const Numbers input = RandomNumbers(batch * SizeOf(from), kind != FftKind::kRealForward);
  const int64_t count = batch * SizeOf(to);
  const Numbers narrow = Transformed(kind, 4, batch, lengths, input, count);
  const Numbers wide = Transformed(kind, 8, batch, lengths, input, count);
  if (count == 0) return;

  const double size = SizeOf(lengths);
  const double typical =
      kind == FftKind::kInverse || kind == FftKind::kRealInverse ? 1 / std::sqrt(size) : std::sqrt(size);
  const double tolerance = typical * (4 + std::log2(size));
  for (int64_t i = 0; i < count; ++i) ASSERT_LE(std::abs(narrow[i] - wide[i]), tolerance * Epsilon(4)) << "at " << i;

  const Definition definition(kind, lengths);
  const int64_t samples = std::min<int64_t>(count, 6 + 20000 / size);
  for (int64_t sample = 0; sample < samples; ++sample) {
    const int64_t i = samples > 1 ? sample * (count - 1) / (samples - 1) : 0;
    Shape index(to.size());
    int64_t item = i;
    for (int64_t d = std::ssize(to) - 1; d >= 0; item /= to[d--]) index[d] = item % to[d];
    const std::complex<double> expected = definition.Output(&input[item * SizeOf(from)], from, index);
    ASSERT_LE(std::abs(wide[i] - expected), tolerance * Epsilon(8)) << "at " << i;
  }
}

void CheckAllKinds(int64_t batch, const Shape& lengths) {
  for (const FftKind kind : kKinds) Check(kind, batch, lengths);
}

using FftTest = IsaTest;

TEST_P(FftTest, TransformsEveryShortLength) {
  for (int64_t length = 0; length <= 66; ++length) CheckAllKinds(length % 3 ? 19 : 1, {length});
}

TEST_P(FftTest, TransformsMixedRadicesAndPrimes) {
  for (const int64_t length : {127, 128, 131, 254, 262, 343, 360, 1000, 1009, 1024, 2310}) {
    CheckAllKinds(1, {length});
    CheckAllKinds(17, {length});
  }
}

TEST_P(FftTest, TransformsLongLines) {
  for (const int64_t length : {3 * 4093, 131 * 137, 10007, 2 * 10007, 19683, 65536}) CheckAllKinds(1, {length});
  CheckAllKinds(5, {10000});
}

TEST_P(FftTest, TransformsSeveralDimensions) {
  for (const Shape& lengths :
       std::vector<Shape>{{1, 1}, {4, 1}, {1, 6}, {8, 2}, {5, 7}, {131, 4}, {3, 4, 5}, {6, 1, 34}}) {
    CheckAllKinds(1, lengths);
    CheckAllKinds(18, lengths);
  }
  CheckAllKinds(1, {96, 256});
  CheckAllKinds(1, {5000, 3});
}

TEST_P(FftTest, TransformsNothing) {
  CheckAllKinds(0, {8});
  CheckAllKinds(2, {0, 8});
  CheckAllKinds(2, {8, 0});
}

TEST_P(FftTest, RealInverseIgnoresTheImaginaryPartsOfRealFrequencies) {
  for (const int64_t length : {8, 9, 4096, 3125}) {
    Numbers spectrum(length / 2 + 1);
    spectrum[0] = {static_cast<double>(length), NAN};
    if (length % 2 == 0) spectrum.back() = {0, NAN};
    for (const auto value : Transformed(FftKind::kRealInverse, 4, 1, {length}, spectrum, length)) {
      ASSERT_NEAR(value.real(), 1, Epsilon(4)) << length;
    }
  }
}

TEST_P(FftTest, KeepsLinesApart) {
  Numbers input = RandomNumbers(20 * 16, false);
  input[3 * 16] = NAN;
  const Numbers output = Transformed(FftKind::kRealForward, 4, 20, {16}, input, 20 * 9);
  for (int64_t i = 0; i < 20 * 9; ++i) EXPECT_EQ(std::isnan(output[i].real()), i / 9 == 3) << i;
}

INSTANTIATE_TEST_SUITE_P(Host, FftTest, testing::ValuesIn(HostIsas()));

}  // namespace
}  // namespace ferry::library
