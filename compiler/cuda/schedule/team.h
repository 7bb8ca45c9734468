// The threads that share the work of a loop nest, and what the schedules of all kinds of nests have in common.

#ifndef FERRY_COMPILER_CUDA_SCHEDULE_TEAM_H_
#define FERRY_COMPILER_CUDA_SCHEDULE_TEAM_H_

#include "compiler/cuda/schedule/writer.h"
#include "compiler/kernel/nest.h"

namespace ferry::cuda {

enum class Scope : uint8_t {
  kThread,  // each thread does the whole nest by itself
  kBlock,   // each block does
  kGrid,
};

// How many threads a team has, which is all that planning needs.
struct TeamSize {
  Scope scope;
  int threads;  // that work on one tile together

  // How many threads it can keep busy at once.
  int64_t capacity() const;
};

TeamSize GridSize();

class Team : public TeamSize {
 public:
  Team(Writer& writer, Scope scope);

  Writer& writer() const { return writer_; }
  kernel::Expr thread() const { return threads == 1 ? writer_.builder().Index(0) : writer_.thread(); }

  // All the threads of a tile run `body` together.
  void ForEachTile(int64_t count, Writer::IndexedBody body) const;
  // One thread runs `body` for each number, and neighbouring threads get neighbouring numbers.
  void ForEach(int64_t count, Writer::IndexedBody body) const;

 private:
  Writer& writer_;
};

// Values for the variables of some axes.
class Point {
 public:
  // With `axes` at the row-major position `offset`.
  Point With(llvm::ArrayRef<kernel::Axis> axes, kernel::Expr offset) const;
  Point With(llvm::ArrayRef<kernel::Axis> axes, int64_t offset) const;
  kernel::Substitution Bind() const;

 private:
  llvm::SmallVector<std::pair<kernel::Expr, kernel::Expr>, 8> values_;
};

// One thread walks `axes` in order. `code` is the size of `body`, in expressions.
void Walk(Writer& writer, llvm::ArrayRef<kernel::Axis> axes, int64_t code, const Point& outer,
          llvm::function_ref<void(const Point&)> body);

void AppendStores(const kernel::Stores& stores, kernel::Substitution& substitution, kernel::Stores& all);

std::vector<kernel::Expr> LoadsUnder(llvm::ArrayRef<kernel::Expr> roots);

// How many neighbouring elements a thread should take at once, out of `elements` in all: a power of two.
int64_t VectorWidth(const kernel::Nest& nest, int64_t elements, TeamSize team);

// Takes the `width` innermost iterations out of the axis of `variable`, and returns them as an axis outside the nest.
kernel::Axis PeelLanes(kernel::Nest& nest, kernel::Expr variable, int64_t width);

// Of the nest's axes, the one along which neighbouring threads would touch the least memory. Null if it has none.
kernel::Expr CoalescedAxis(const kernel::Nest& nest, llvm::ArrayRef<kernel::Axis> candidates);

// One value for each accumulator of a nest.
using Values = llvm::SmallVector<kernel::Expr>;

Values InitsOf(const kernel::Nest& nest, const Point& point);
Values InputsOf(const kernel::Nest& nest, const Point& point);
Values Combine(const kernel::Nest& nest, const Values& earlier, const Values& later);
// Adds the nest's stores at `point`, where its accumulators are `values`.
void AppendStores(const kernel::Nest& nest, const Point& point, const Values& values, kernel::Stores& all);

// Memory has no booleans.
kernel::Type StoredType(kernel::Type type);
kernel::Store StoreOf(int buffer, kernel::Expr index, kernel::Expr value);
kernel::Expr LoadOf(int buffer, kernel::Expr index, kernel::Type type);

// Values that a thread changes.
class Registers {
 public:
  Registers(Writer& writer, const Values& inits);

  // Like any load, these are read by the statement that uses them.
  const Values& values() const { return values_; }
  void AppendStores(const Values& next, kernel::Stores& all) const;
  void Set(const Values& next) const;

 private:
  Writer* writer_;
  Values values_;
};

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_SCHEDULE_TEAM_H_
