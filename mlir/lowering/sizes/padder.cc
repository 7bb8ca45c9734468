#include "mlir/lowering/sizes/padder.h"

#include <deque>

namespace ferry::lowering {

Size Extent::total() const { return std::accumulate(factors.begin(), factors.end(), Size(1), std::multiplies()); }

int64_t Padder::BoundOf(const Extent& extent) const {
  uint64_t bound = 1;
  for (const Size& factor : extent.factors) bound = llvm::SaturatingMultiply<uint64_t>(bound, sizes_.BoundOf(factor));
  return static_cast<int64_t>(std::min<uint64_t>(bound, INT64_MAX));
}

Dims Padder::BoundsOf(const Extents& extents) const {
  return llvm::map_to_vector<6>(extents, [&](const Extent& extent) { return BoundOf(extent); });
}

Padded Padder::Fit(Value value, Extents extents) {
  const Dims zeros(extents.size(), 0);
  return {b_.Pad(value, b_.Zeros({}, ElementTypeOf(value)), BoundsOf(extents), zeros, zeros), std::move(extents)};
}

Term Padder::Repeat(const Size& size, const Term& like) {
  return {b_, b_.Expand(sizes_.Emit(b_, size).To(like.element()), ShapeOf(like))};
}

Term Padder::IsBelow(ArrayRef<int64_t> shape, int64_t dim, const Size& size) {
  const Range range = sizes_.RangeOf(size);
  const bool is_narrow = range.min >= INT32_MIN && std::max<double>(range.max, shape[dim]) <= INT32_MAX;
  const Term places(b_, b_.Iota(shape[dim], b_.Int(is_narrow ? 32 : 64), 0));
  return {b_, b_.Broadcast(places < Repeat(size, places), shape, dim)};
}

Term Padder::InsideAlong(const Padded& array, int64_t dim) {
  const ArrayRef<Size> factors = array.extents[dim].factors;
  const Dims shape = llvm::map_to_vector<6>(factors, [&](const Size& factor) { return sizes_.BoundOf(factor); });
  Term inside(b_, b_.FullInt(shape, b_.Int(1), 1));
  for (auto [number, factor] : llvm::enumerate(factors)) {
    if (!factor.constant()) inside = inside & IsBelow(shape, number, factor);
  }
  return {b_, b_.Broadcast(b_.Reshape(inside, SizeOf(inside)), ShapeOf(array.value), dim)};
}

// Null if all is.
Value Padder::Inside(const Padded& array, ArrayRef<int64_t> dims) {
  Value inside;
  for (const int64_t dim : dims) {
    if (array.extents[dim].is_static()) continue;
    const Term along = InsideAlong(array, dim);
    inside = inside ? Value(Term(b_, inside) & along) : along;
  }
  return inside;
}

Value Padder::Fill(const Padded& array, ArrayRef<int64_t> dims, Value fill) {
  const Value inside = Inside(array, dims), other = b_.Convert(fill, ElementTypeOf(array.value));
  return inside ? b_.Map(Kind::select, {inside, array.value, b_.Expand(other, ShapeOf(array.value))}) : array.value;
}

Value Padder::OnlyInside(const Padded& array) {
  const Value inside = Inside(array, Sequence(RankOf(array.value)));
  return inside ? b_.Create<hlo::MapOp>(TypeOf(array.value), Kind::only_where, ValueRange{inside, array.value})
                : array.value;
}

Term Padder::PlacesOf(Term positions, ArrayRef<Size> factors) {
  Term places = positions.Like(0);
  int64_t stride = 1;
  for (const Size& factor : llvm::reverse(factors.drop_front())) {
    const Term size = Repeat(factor, positions);
    places = places + positions % size * stride;
    positions = positions / size;
    stride *= sizes_.BoundOf(factor);
  }
  return places + positions * stride;
}

void Padder::Compact(Padded& array, int64_t dim) {
  Extent& extent = array.extents[dim];
  if (extent.factors.size() == 1) return;
  Dims shape(ShapeOf(array.value));
  shape[dim] = BoundOf(extent.total());
  const Term places =
      PlacesOf({b_, b_.Iota(shape[dim], b_.Int(llvm::isInt<32>(BoundOf(extent)) ? 32 : 64), 0)}, extent.factors);
  array.value = b_.TakeAlong(OnlyInside(array), b_.Broadcast(places, shape, dim), dim);
  extent = extent.total();
}

void Padder::Unify(ArrayRef<std::pair<Padded*, int64_t>> dims) {
  const auto extent_of = [](const auto& each) -> Extent& { return each.first->extents[each.second]; };
  const auto rank = [&](const auto& each) {
    return std::pair(extent_of(each).is_uniform, extent_of(each).is_static());
  };
  Extent chosen = extent_of(*std::ranges::min_element(dims, {}, rank));
  if (llvm::any_of(dims, [&](const auto& each) {
        return !extent_of(each).is_uniform && extent_of(each).factors != chosen.factors;
      })) {
    for (auto [array, dim] : dims) Compact(*array, dim);
    chosen = chosen.total();
  }
  for (auto [array, dim] : dims) {
    Extent& extent = array->extents[dim];
    const bool is_uniform = std::exchange(extent, chosen).is_uniform;
    extent.is_uniform = is_uniform;
    Dims shape(ShapeOf(array->value));
    if (std::exchange(shape[dim], BoundOf(chosen)) == shape[dim]) continue;
    const Dims zeros(shape.size(), 0);
    array->value = is_uniform ? b_.Broadcast(b_.Slice(array->value, dim, 0, 1), shape, Sequence(std::ssize(shape)))
                              : b_.Pad(array->value, b_.Zeros({}, ElementTypeOf(array->value)), shape, zeros, zeros);
  }
}

Padded Padder::Shift(const Padded& array, int64_t dim, const Size& offset, const Size& size) {
  Extents extents = array.extents;
  extents[dim] = size;
  const Dims shape = BoundsOf(extents), zeros(shape.size(), 0);
  const Range range = sizes_.RangeOf(offset);
  const auto within = [&](double end) {
    return static_cast<int64_t>(std::clamp<double>(end, -shape[dim], ShapeOf(array.value)[dim]));
  };
  Dims roomy = shape, low = zeros;
  low[dim] = -within(range.min);
  roomy[dim] += within(range.max) + low[dim];
  const bool is_fixed = offset.constant().has_value();
  const Value padded =
      b_.Pad(is_fixed ? array.value : OnlyInside(array), b_.Zeros({}, ElementTypeOf(array.value)), roomy, low, zeros);
  if (is_fixed) return {padded, extents};
  return {b_.Gather(padded, shape, {{sizes_.Emit(b_, offset + low[dim])}, {dim}, Sequence(std::ssize(shape))}),
          extents};
}

Padded Padder::Pad(Padded array, int64_t dim, Value fill, const Size& low, const Size& high, int64_t interior) {
  if (low == 0 && high == 0 && interior == 0) return array;
  Compact(array, dim);
  Size size = array.extents[dim].total();
  if (interior > 0) {
    Dims shape(ShapeOf(array.value)), zeros(shape.size(), 0), gaps = zeros;
    size = size + sizes_.Apply(Kind::max, {size - 1, 0}) * interior;
    shape[dim] = sizes_.BoundOf(size);
    gaps[dim] = interior;
    array.value = b_.Pad(array.value, fill, shape, zeros, gaps);
    array.extents[dim] = size;
  }
  Extents extents = array.extents;
  extents[dim] = sizes_.Apply(Kind::max, {low + size + high, 0});
  return {Overlay({b_.Expand(fill, BoundsOf(extents)), extents}, array, dim, low), extents};
}

Value Padder::Overlay(const Padded& base, const Padded& piece, int64_t dim, const Size& start) {
  const ArrayRef<int64_t> shape = ShapeOf(base.value);
  const Size size = base.extents[dim].total(), end = start + piece.extents[dim].total();
  Value result = Shift(piece, dim, 0 - start, size).value;
  if (sizes_.RangeOf(size - end).max > 0) result = b_.Map(Kind::select, {IsBelow(shape, dim, end), result, base.value});
  if (sizes_.RangeOf(start).max > 0) result = b_.Map(Kind::select, {IsBelow(shape, dim, start), base.value, result});
  return result;
}

// Nothing if a factor would have to be cut where it has padding.
std::optional<Extents> Padder::Regroup(const Extents& from, const std::vector<Size>& shape) const {
  std::deque<Size> factors;
  for (const Extent& extent : from)
    llvm::copy_if(extent.factors, std::back_inserter(factors), [](const Size& each) { return each != 1; });
  Extents extents;
  for (Size rest : shape) {
    llvm::SmallVector<Size, 1>& taken = extents.emplace_back(1).factors;
    while (rest != 1) {
      if (factors.empty()) return std::nullopt;
      Size part = factors.front();
      if (rest.Over(part)) {
        factors.pop_front();
      } else {
        const std::optional<Size> inner = part.Over(rest);
        if (!inner || !inner->constant()) return std::nullopt;
        factors.front() = *inner;
        part = rest;
      }
      rest = *rest.Over(part);
      // What follows a factor without padding of its own only makes its rows longer.
      if (part.constant() || taken.back() == 1) {
        taken.back() = taken.back() * part;
      } else {
        taken.push_back(part);
      }
    }
  }
  return factors.empty() ? std::optional(extents) : std::nullopt;
}

Padded Padder::Reshape(const Padded& array, const std::vector<Size>& shape) {
  if (const std::optional<Extents> extents = Regroup(array.extents, shape))
    return {b_.Reshape(array.value, BoundsOf(*extents)), *extents};
  const Extents extents(shape.begin(), shape.end());
  const Dims bounds = BoundsOf(extents);
  const Type index = b_.Int(llvm::isInt<32>(std::max(SizeOf(array.value), llvm::product_of(bounds))) ? 32 : 64);
  Term positions(b_, b_.Zeros(bounds, index));
  for (auto [dim, size] : llvm::enumerate(shape))
    positions = positions * Repeat(size, positions) + Term(b_, b_.Iota(bounds, index, dim));
  llvm::SmallVector<Size> factors = {1};
  for (const Extent& extent : array.extents) llvm::append_range(factors, extent.factors);
  const Value flat = b_.Reshape(OnlyInside(array), SizeOf(array.value));
  return {b_.Gather(flat, bounds, {{PlacesOf(positions, factors)}, {0}, Dims(bounds.size(), -1)}), extents};
}

}  // namespace ferry::lowering
