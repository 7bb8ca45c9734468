// Runs planned calls in tests, on memory that catches stray accesses.

#ifndef FERRY_RUNTIME_LIBRARY_TESTING_H_
#define FERRY_RUNTIME_LIBRARY_TESTING_H_

#include <complex>
#include <cstdint>
#include <cstring>
#include <functional>
#include <vector>

#include <gtest/gtest.h>

#include "runtime/library/common/isa.h"
#include "runtime/library/plan.h"

namespace ferry::library {

// A test that runs once for each instruction set of the host.
class IsaTest : public testing::TestWithParam<Isa> {
 protected:
  void SetUp() override;
};
std::vector<Isa> HostIsas();

using Bytes = std::vector<char>;

// What a routine may do to its operands, as hlo::ReplaceableBy and hlo::SpoilsOperands promise.
struct Overwrites {
  size_t parts = 0, operand = 0,
         result = 0;  // so many results, from `result` on, may be the operands from `operand` on
  bool spoils = false;
};

// Returns the results, which have `result_bytes`. Other operands are read-only, every buffer ends at an inaccessible
// page, and the rest start as junk. Expects the same bits whether parallel loops run whole or backwards, an iteration
// at a time, and in place.
std::vector<Bytes> RunCall(const Call& call, const std::vector<Bytes>& operands,
                           const std::vector<int64_t>& result_bytes, Overwrites overwrites = {});

using Numbers = std::vector<std::complex<double>>;

// Parts in [-1, 1] that a float holds exactly.
Numbers RandomNumbers(int64_t count, bool complex);

// Appends one plane, or two if `complex`.
void AppendPlanes(const Numbers& numbers, int part_bytes, bool complex, std::vector<Bytes>& planes);
Numbers FromPlanes(const std::vector<Bytes>& planes, int part_bytes);

double Epsilon(int part_bytes);

// Calls `check` for f32, f64, complex64 and complex128.
void ForEachType(int64_t batch, int64_t n, const std::function<void(const Matrices&)>& check);

}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_TESTING_H_
