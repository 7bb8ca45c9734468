// Arrays whose sizes are known only at run time. Each lies in the leading corner of an array of its bounds' shape, and
// the rest of that holds anything. Wherever an op would read the rest, a mask comes first; hlo-fuse later turns those
// masks into the bounds of loops.

#ifndef FERRY_MLIR_LOWERING_SIZES_PADDER_H_
#define FERRY_MLIR_LOWERING_SIZES_PADDER_H_

#include "mlir/lowering/sizes/size.h"

namespace ferry::lowering {

// The size of one dimension. A reshape that merges dimensions moves nothing, so each of their sizes stays a factor with
// padding of its own.
struct Extent {
  Extent(Size size) : factors{std::move(size)} {}  // NOLINT(google-explicit-constructor)

  Size total() const;
  bool is_static() const { return total().constant().has_value(); }

  llvm::SmallVector<Size, 1> factors;
  bool is_uniform = false;  // the array is a broadcast along it, so it fits any factors
};
using Extents = std::vector<Extent>;

// A value with its extents.
struct Padded {
  Value value;
  Extents extents;
};

class Padder {
 public:
  Padder(Emitter& b, Sizes& sizes) : b_(b), sizes_(sizes) {}

  int64_t BoundOf(const Extent& extent) const;
  Dims BoundsOf(const Extents& extents) const;
  // Cuts or pads `value` to the bounds of `extents`.
  Padded Fit(Value value, Extents extents);

  // Puts `fill`, a scalar, in the padding along these dimensions.
  Value Fill(const Padded& array, ArrayRef<int64_t> dims, Value fill);
  // Says that nothing needs the padding, before an op that might read any of it.
  Value OnlyInside(const Padded& array);
  // Whether each place along `dim` is below `size`.
  Term IsBelow(ArrayRef<int64_t> shape, int64_t dim, const Size& size);

  // Leaves one factor in `dim`.
  void Compact(Padded& array, int64_t dim);
  // Gives those dimensions, whose sizes are equal, the same factors.
  void Unify(ArrayRef<std::pair<Padded*, int64_t>> dims);

  // `result[i] = array[i + offset]` along a compact `dim`, and anything where that is outside.
  Padded Shift(const Padded& array, int64_t dim, const Size& offset, const Size& size);
  Padded Pad(Padded array, int64_t dim, Value fill, const Size& low, const Size& high, int64_t interior);
  // `base`, with `piece` from `start` on. Both are compact along `dim`.
  Value Overlay(const Padded& base, const Padded& piece, int64_t dim, const Size& start);
  Padded Reshape(const Padded& array, const std::vector<Size>& shape);

 private:
  Term InsideAlong(const Padded& array, int64_t dim);
  Value Inside(const Padded& array, ArrayRef<int64_t> dims);
  std::optional<Extents> Regroup(const Extents& from, const std::vector<Size>& shape) const;
  // Where the elements that have these dense positions lie.
  Term PlacesOf(Term positions, ArrayRef<Size> factors);
  Term Repeat(const Size& size, const Term& like);

  Emitter& b_;
  Sizes& sizes_;
};

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_SIZES_PADDER_H_
