// Builds the hlo ops that lowerings need, including the cases that hlo leaves out: negative padding, empty operands.

#ifndef FERRY_MLIR_LOWERING_CORE_EMITTER_H_
#define FERRY_MLIR_LOWERING_CORE_EMITTER_H_

#include <llvm/ADT/STLFunctionalExtras.h>

#include "mlir/hlo/build/builder.h"

namespace ferry::lowering {

using hlo::Dims;
using hlo::ElementTypeOf;
using hlo::Kind;
using hlo::RankOf;
using hlo::ShapeOf;
using hlo::SizeOf;
using hlo::TypeOf;
using llvm::ArrayRef;
using mlir::FailureOr;
using mlir::LogicalResult;
using mlir::Operation;
using mlir::Type;
using mlir::Value;
using mlir::ValueRange;

using Values = llvm::SmallVector<Value, 2>;

// Emits the inside of a region: it gets the region's arguments and returns what the region yields.
using Body = llvm::function_ref<Values(ValueRange)>;

// Where a gather reads or a scatter writes, as in hlo.gather.
struct Indexing {
  Values starts;
  Dims start_dims;
  Dims dims;
};

class Emitter : public hlo::Builder {
 public:
  using Builder::Builder;

  // `value` is rounded to `element`, which may be complex.
  Value Full(ArrayRef<int64_t> shape, Type element, double value);
  // `value` wraps if `element` is a narrower integer.
  Value FullInt(ArrayRef<int64_t> shape, Type element, int64_t value);
  Value Zeros(ArrayRef<int64_t> shape, Type element) { return FullInt(shape, element, 0); }
  Value Index(int64_t value) { return FullInt({}, Int(32), value); }
  Value Iota(ArrayRef<int64_t> shape, Type element, int64_t dim);
  // Each element's position in row-major order.
  Value LinearIota(ArrayRef<int64_t> shape, Type element);

  // Repeats a value of rank 0. One that has the shape already stays as it is.
  Value Expand(Value input, ArrayRef<int64_t> shape);
  Value StridedSlice(Value input, ArrayRef<int64_t> shape, ArrayRef<int64_t> starts, ArrayRef<int64_t> strides);
  // The slice at `index` along `dim`, without that dimension.
  Value Pick(Value input, int64_t dim, int64_t index);
  Value Reverse(Value input, ArrayRef<int64_t> dims);
  Value MoveDim(Value input, int64_t from, int64_t to);
  // Like hlo.pad, but what falls outside `shape` is cut off.
  Value Pad(Value input, Value fill, ArrayRef<int64_t> shape, ArrayRef<int64_t> low, ArrayRef<int64_t> interior);
  // With zeros, to `size` along `dim`.
  Value PadAlong(Value input, int64_t dim, int64_t size, int64_t low = 0, int64_t interior = 0);
  Value Concatenate(ValueRange inputs, int64_t dim);
  // Joins arrays of one shape along a new dimension.
  Value Stack(ValueRange inputs, int64_t dim);

  // Between a complex array and a real one with a last dimension of 2.
  Value Interleave(Value complex);
  Value Deinterleave(Value pairs);

  Value Gather(Value input, ArrayRef<int64_t> shape, const Indexing& indexing);
  // Like Pick, at a rank-0 `index`.
  Value PickAt(Value input, int64_t dim, Value index);
  // `result[..., i, ...] = input[..., positions[..., i, ...], ...]`
  Value TakeAlong(Value input, Value positions, int64_t dim);
  Values Scatter(ValueRange inputs, ValueRange updates, const Indexing& indexing, bool unique, Body combiner);
  // Overwrites a window, which is moved inside if need be.
  Value Overwrite(Value input, Value update, const Indexing& indexing);

  Values Reduce(ValueRange inputs, ValueRange inits, ArrayRef<int64_t> dims, bool any_order, Body combiner);
  Value Sum(Value input, ArrayRef<int64_t> dims);
  Values Scan(ValueRange inputs, ValueRange inits, int64_t dim, bool reverse, Body combiner);
  Value RunningSum(Value input, int64_t dim);
  // Labels are as in hlo.dot; each one below `rank` stands in an operand.
  Value Dot(Value lhs, Value rhs, ArrayRef<int64_t> lhs_labels, ArrayRef<int64_t> rhs_labels, int64_t rank);

  // Runs `body` `count` times. It gets a rank-0 counter, of 32 bits if they suffice, and the state, and returns the
  // next state.
  Values For(int64_t count, ValueRange inits, llvm::function_ref<Values(Value, ValueRange)> body);
  void FillRegion(mlir::Region& region, mlir::TypeRange arguments, Body body);

  Type Int(unsigned width) { return op_builder().getIntegerType(width); }
  Type Unsigned(unsigned width) { return op_builder().getIntegerType(width, /*isSigned=*/false); }
  Type F32() { return op_builder().getF32Type(); }
  Type F64() { return op_builder().getF64Type(); }

 private:
  void FillCombiner(mlir::Region& region, ValueRange inputs, Body combiner);
};

// 0, 1, ..., count - 1
Dims Sequence(int64_t count);
// The dimensions below `rank` that are in neither list, ascending.
Dims OtherDims(int64_t rank, ArrayRef<int64_t> dims, ArrayRef<int64_t> more_dims = {});
// The slice of `array` at a rank-0 `index` along `dim`, without that dimension.
Indexing SliceAt(Value array, int64_t dim, Value index);

inline bool IsComplex(Type element) { return mlir::isa<mlir::ComplexType>(element); }
inline bool IsFloat(Type element) { return mlir::isa<mlir::FloatType>(element); }
inline bool IsNarrowFloat(Type element) { return IsFloat(element) && element.getIntOrFloatBitWidth() < 32; }
// The type of a complex number's parts; any other type itself.
Type PartType(Type element);
// Null unless `value` is an hlo.constant.
mlir::DenseElementsAttr ConstantOf(Value value);

// Whether hlo allows it as a combiner. Emitter runs any other in a loop.
bool IsElementwise(mlir::Block& block);

// Erases the ops in `block`, at any depth, that have no effect and no use.
void EraseDeadOps(mlir::Block& block);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_CORE_EMITTER_H_
