#include "compiler/codegen/elements.h"

#include <llvm/ADT/TypeSwitch.h>

#include "compiler/scalar/elementwise.h"

namespace ferry {

using hlo::ElementTypeOf;
using hlo::ShapeOf;
using kernel::Expr;
using kernel::Op;
using kernel::Type;
using mlir::Value;

Expr Elements::At(Value value, Index index, Expr guard) {
  if (Expr defined = defined_.lookup(value)) return defined;
  llvm::SmallVector<const void*, 8> key = {value.getAsOpaquePointer(), guard.node()};
  for (Expr each : index) key.push_back(each.node());
  Expr& known = known_[std::move(key)];
  if (!known) known = Compute(value, index, guard);
  return known;
}

Expr Elements::Compute(Value value, Index index, Expr guard) {
  const mlir::Type element = ElementTypeOf(value);
  if (auto argument = mlir::dyn_cast<mlir::BlockArgument>(value)) {
    const Placement& place = inputs_[argument.getArgNumber()];
    const Expr offset = Linearize(builder_, index, ShapeOf(value));
    if (offset->min >= 0 && offset->max < hlo::SizeOf(value) && place.origin->is(0)) guard = builder_.Bool(true);
    return scalar::FromStorage(builder_.Load(place.buffer, scalar::StorageType(element), place.IndexOf(offset), guard),
                               element);
  }
  return llvm::TypeSwitch<mlir::Operation*, Expr>(value.getDefiningOp())
      .Case([&](hlo::ConstantOp splat) { return scalar::SplatValue(builder_, splat.getValue()); })
      .Case([&](hlo::IotaOp iota) {
        const int bits = llvm::isInt<32>(ShapeOf(iota)[iota.getDim()]) && !element.isInteger(64) ? 32 : 64;
        const Expr position = builder_.Cast(Op::kConvertS, index[iota.getDim()], kernel::IntegerOfBits(bits));
        return scalar::Convert(position, mlir::IntegerType::get(iota.getContext(), bits), element);
      })
      .Case([&](hlo::MapOp map) {
        llvm::SmallVector<Expr, 3> operands;
        for (Value input : map.getInputs()) operands.push_back(At(input, index, guard));
        return scalar::Map(map.getKind(), operands, ElementTypeOf(map.getInputs().back()), element);
      })
      .Case([&](hlo::ViewOp view) {
        auto source = llvm::map_to_vector(view.getOffsets(), [&](int64_t offset) { return builder_.Index(offset); });
        for (auto [dim, step, position] : llvm::zip(view.getDims(), view.getSteps(), index)) {
          if (dim >= 0) source[dim] = builder_.Affine({source[dim], position}, {1, step}, 0);
        }
        return At(view.getInput(), source, guard);
      })
      .Case([&](hlo::ReshapeOp reshape) {
        return At(reshape.getInput(),
                  Delinearize(Linearize(builder_, index, ShapeOf(value)), ShapeOf(reshape.getInput())), guard);
      })
      .Case([&](hlo::PadOp pad) { return Pad(pad, index, guard); })
      .Case([&](hlo::ConcatenateOp concatenate) {
        const llvm::SmallVector<Value> inputs(llvm::make_filter_range(concatenate.getInputs(), hlo::SizeOf));
        return Concatenate(inputs, concatenate.getDim(), index, guard);
      })
      .Case([&](hlo::GatherOp gather) {
        const Window window =
            Locate(value, gather.getInput(), gather.getStarts(), gather.getStartDims(), gather.getDims(), index, guard);
        return At(gather.getInput(), window.index, guard);
      })
      .DefaultUnreachable("an op that fusion does not inline");
}

Expr Elements::Pad(hlo::PadOp pad, Index index, Expr guard) {
  const Expr fill = At(pad.getFill(), {});
  if (hlo::SizeOf(pad.getInput()) == 0) return fill;
  Expr inside = builder_.Bool(true);
  llvm::SmallVector<Expr> source;
  for (auto [position, low, gap, size] : llvm::zip(index, pad.getLow(), pad.getInterior(), ShapeOf(pad.getInput()))) {
    const Expr shifted = Plus(position, -low);
    inside = inside & ~IsBelow(shifted, 0) & IsBelow(shifted, (size - 1) * (gap + 1) + 1) &
             IsBelow(builder_.FloorMod(shifted, gap + 1), 1);
    source.push_back(builder_.FloorDiv(shifted, gap + 1));
  }
  return Select(inside, At(pad.getInput(), source, guard & inside), fill);
}

// A balanced tree, so that cutting the loops at its edges takes n log n steps.
Expr Elements::Concatenate(llvm::ArrayRef<Value> inputs, int64_t dim, Index index, Expr guard) {
  if (inputs.size() == 1) return At(inputs[0], index, guard);
  const llvm::ArrayRef<Value> low = inputs.take_front(inputs.size() / 2), high = inputs.drop_front(low.size());
  int64_t edge = 0;
  for (Value input : low) edge += ShapeOf(input)[dim];
  llvm::SmallVector<Expr> shifted(index);
  shifted[dim] = Plus(index[dim], -edge);
  const Expr is_low = IsBelow(index[dim], edge);
  return Select(is_low, Concatenate(low, dim, index, guard & is_low), Concatenate(high, dim, shifted, guard & ~is_low));
}

Elements::Window Elements::Locate(Value part, Value whole, mlir::ValueRange starts, llvm::ArrayRef<int64_t> start_dims,
                                  llvm::ArrayRef<int64_t> dims, Index index, Expr guard) {
  Window window{llvm::SmallVector<Expr>(hlo::RankOf(whole), builder_.Index(0)), builder_.Bool(true)};
  hlo::Dims sizes(hlo::RankOf(whole), 1);
  for (auto [dim, position, size] : llvm::zip(dims, index, ShapeOf(part))) {
    if (dim < 0) continue;
    window.index[dim] = position;
    sizes[dim] = size;
  }
  for (auto [dim, start] : llvm::zip(start_dims, starts)) {
    const int64_t last = ShapeOf(whole)[dim] - sizes[dim];
    Expr value = At(start, hlo::RankOf(start) == 0 ? Index() : index, guard);
    const bool is_signed = !ElementTypeOf(start).isUnsignedInteger() && value->type != Type::kBool;
    const Type type = value->type == Type::kI64 || !llvm::isInt<32>(last) ? Type::kI64 : Type::kI32;
    value = builder_.Cast(is_signed ? Op::kConvertS : Op::kConvertU, value, type);
    window.fits = window.fits & Apply(Op::kLeU, {value, builder_.Int(type, last)});
    if (is_signed) value = Apply(Op::kMaxS, {value, builder_.Int(type, 0)});
    window.index[dim] =
        window.index[dim] + builder_.ToIndex(Apply(Op::kMinU, {value, builder_.Int(type, last)}), 0, last);
  }
  return window;
}

}  // namespace ferry
