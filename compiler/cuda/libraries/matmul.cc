// Says a dot as a batch of matrix products for cuBLASLt. An operand is read in place if its strides allow; else it is
// stored in the right order first, which for the windows of a convolution is im2col.

#include "compiler/cuda/libraries/product.h"
#include "compiler/cuda/target/tuning.h"

namespace ferry::cuda {
namespace {

using hlo::Dims;
using hlo::ElementTypeOf;
using hlo::ShapeOf;
using mlir::Value;

// The labels of the batch, the rows and the columns, without those of size 1.
using Groups = std::array<Dims, 3>;

struct Matrices {
  Value memory;
  Dims strides;
  int64_t offset = 0;
};

Dims Flatten(const Groups& groups) {
  return llvm::to_vector<6>(llvm::concat<const int64_t>(groups[0], groups[1], groups[2]));
}

Dims SizesOf(const Groups& groups, const Product& product) {
  return llvm::map_to_vector<6>(groups, [&](const Dims& labels) { return product.SizeOf(labels); });
}

// One stride for each group, if its labels lie evenly in memory and the matrices have a layout that BLAS knows.
std::optional<Dims> MergeStrides(const Groups& groups, const Product& product, llvm::ArrayRef<int64_t> labels,
                                 llvm::ArrayRef<int64_t> strides) {
  const auto stride_of = [&](int64_t label) { return strides[llvm::find(labels, label) - labels.begin()]; };
  Dims merged;
  for (const Dims& group : groups) {
    for (size_t i = 1; i < group.size(); ++i) {
      if (stride_of(group[i - 1]) != stride_of(group[i]) * product.sizes[group[i]]) return std::nullopt;
    }
    merged.push_back(group.empty() ? 0 : stride_of(group.back()));
  }
  const Dims sizes = SizesOf(groups, product);
  const bool is_known = (merged[2] == 1 && merged[1] >= sizes[2]) || (merged[1] == 1 && merged[2] >= sizes[1]);
  const bool fits = merged[0] >= 0 && llvm::isInt<32>(merged[1]) && llvm::isInt<32>(merged[2]);
  return is_known && fits ? std::optional(merged) : std::nullopt;
}

std::optional<Matrices> ReadInPlace(const Factor& factor, const Groups& groups, const Product& product) {
  Matrices matrices{factor.value, DenseStrides(ShapeOf(factor.value))};
  if (auto view = factor.value.getDefiningOp<hlo::ViewOp>()) {
    matrices.memory = view.getInput();
    const Dims inner = DenseStrides(ShapeOf(view.getInput()));
    for (auto [stride, dim, step] : llvm::zip(matrices.strides, view.getDims(), view.getSteps())) {
      stride = dim < 0 ? 0 : step * inner[dim];
    }
    for (auto [offset, stride] : llvm::zip(view.getOffsets(), inner)) matrices.offset += offset * stride;
  }
  const std::optional<Dims> merged = MergeStrides(groups, product, factor.labels, matrices.strides);
  // Tensor cores want whole vectors.
  if (!merged || matrices.offset * hlo::ElementBytes(ElementTypeOf(factor.value)) % kVectorBytes != 0)
    return std::nullopt;
  matrices.strides = *merged;
  return matrices;
}

// Keeps the innermost dimension where it is, so that the copy is no transposition.
Matrices StoreDensely(hlo::Builder& builder, const Factor& factor, Groups groups, const Product& product) {
  const bool by_columns = llvm::is_contained(groups[1], factor.labels.back());
  if (by_columns) std::swap(groups[1], groups[2]);
  const Dims shape = SizesOf(groups, product);
  Dims strides = DenseStrides(shape);
  if (by_columns) std::swap(strides[1], strides[2]);
  return {Arrange(builder, factor, Flatten(groups), shape), strides};
}

// Tensor cores take bytes only as whole vectors along the summed dimension, which is the last of `groups`.
Matrices ReadBytes(hlo::Builder& builder, const Factor& factor, const Groups& groups, const Product& product,
                   int64_t rows) {
  const Dims shape = SizesOf(groups, product), none(shape.size(), 0);
  const Dims padded = {shape[0], rows, static_cast<int64_t>(llvm::alignTo(shape[2], kVectorBytes))};
  const std::optional<Matrices> in_place = ReadInPlace(factor, groups, product);
  if (in_place && padded == shape && in_place->strides[2] == 1 &&
      (in_place->strides[0] | in_place->strides[1]) % kVectorBytes == 0) {
    return *in_place;
  }
  Value dense = Arrange(builder, factor, Flatten(groups), shape);
  if (padded != shape) {
    dense = builder.Create<hlo::PadOp>(hlo::TypeOf(dense).clone(padded), dense, ZeroOf(ElementTypeOf(dense), builder),
                                       none, none);
  }
  return {dense, DenseStrides(padded)};
}

void CallOnBytes(const Product& product, const Groups& groups, const Dims& summed) {
  mlir::OpBuilder ops(product.dot);
  hlo::Builder builder(ops, product.dot->getLoc());
  const auto& [batch, rows, columns] = groups;
  Dims sizes = SizesOf(groups, product);
  const int64_t n = std::exchange(sizes[2], llvm::alignTo(sizes[2], kVectorBytes));
  const Matrices a = ReadBytes(builder, product.factors[0], {batch, rows, summed}, product, sizes[1]);
  Matrices b = ReadBytes(builder, product.factors[1], {batch, columns, summed}, product, sizes[2]);
  std::swap(b.strides[1], b.strides[2]);
  const auto k = static_cast<int64_t>(llvm::alignTo(product.SizeOf(summed), kVectorBytes));
  Value result = builder.Create<hlo::MatmulOp>(hlo::TypeOf(product.dot->getResult(0)).clone(sizes), a.memory, b.memory,
                                               Value(), Value(), Dims{sizes[0], sizes[1], sizes[2], k}, a.strides,
                                               b.strides, DenseStrides(sizes), Dims{a.offset, b.offset}, false);
  if (n != sizes[2]) result = builder.Slice(result, 2, 0, n);
  product.dot->getResult(0).replaceAllUsesWith(Restore(builder, result, product, Flatten(groups)));
}

// The other operand of the sum that is the only use of `value`.
Value OnlyAddend(Value value) {
  auto sum = value.hasOneUse() ? mlir::dyn_cast<hlo::MapOp>(*value.user_begin()) : nullptr;
  if (!sum || sum.getKind() != hlo::Kind::add) return {};
  return sum.getInputs()[sum.getInputs()[0] == value ? 1 : 0];
}

// The vector that `value` repeats along all but its last dimension, if it is as long as a row of the product.
Value BiasIn(Value value, int64_t columns) {
  auto view = value.getDefiningOp<hlo::ViewOp>();
  if (!view || ElementTypeOf(view).isF64() || ShapeOf(view).back() != columns ||
      hlo::SizeOf(view.getInput()) != columns)
    return {};
  const bool repeats = view.getDims().back() >= 0 && view.getSteps().back() == 1 &&
                       llvm::all_of(view.getDims().drop_back(), [](int64_t dim) { return dim < 0; });
  return repeats ? view.getInput() : Value();
}

bool IsInMemory(Value value) {
  auto reshape = value.getDefiningOp<hlo::ReshapeOp>();
  return reshape ? IsInMemory(reshape.getInput()) : mlir::isa<mlir::BlockArgument>(value);
}

// What follows the product and can be done by it.
struct Epilogue {
  Value last;  // the value that the call replaces
  Value bias, addend;
};

Epilogue FindEpilogue(const Product& product, int64_t columns, bool has_final_layout) {
  const hlo::MapOp narrowing = NarrowingOf(product);
  Epilogue epilogue{.last = narrowing ? narrowing->getResult(0) : product.dot->getResult(0)};
  // With a wider result than operands, cuBLASLt has few kernels.
  if (!has_final_layout || ElementTypeOf(epilogue.last) != ElementTypeOf(product.factors[0].value)) return epilogue;
  while (const Value term = OnlyAddend(epilogue.last)) {
    // An addend that the fusion computes is better left to a kernel.
    const bool is_stored = IsInMemory(term);
    if (const Value bias = BiasIn(term, columns); bias && !epilogue.bias) {
      epilogue.bias = bias;
    } else if (is_stored && !epilogue.addend) {
      epilogue.addend = term;
    } else {
      break;
    }
    epilogue.last = epilogue.last.user_begin()->getResult(0);
  }
  return epilogue;
}

}  // namespace

bool RewriteAsMatmul(Product product) {
  auto& [lhs, rhs] = product.factors;
  const auto labels =
      llvm::filter_to_vector<6>(llvm::seq(product.rank()), [&](int64_t label) { return product.sizes[label] > 1; });
  if (labels.empty()) return false;
  if (!rhs.Has(labels.back())) std::swap(lhs, rhs);  // the result is row-major
  Dims batch, rows, columns, summed;
  for (int64_t label : labels) (!lhs.Has(label) ? columns : rhs.Has(label) ? batch : rows).push_back(label);
  llvm::copy_if(lhs.labels, std::back_inserter(summed),
                [&](int64_t label) { return label >= product.rank() && product.sizes[label] > 1; });
  const int64_t m = product.SizeOf(rows), n = product.SizeOf(columns), k = product.SizeOf(summed);
  if (std::min({m, n, k}) < kMinMatrixSide || !llvm::isInt<32>(std::max({m, n, k, product.SizeOf(batch)})) ||
      static_cast<double>(m) * n * k < kMinMatrixProducts) {
    return false;
  }
  for (const Factor& factor : product.factors) {
    auto view = factor.value.getDefiningOp<hlo::ViewOp>();
    if (view && hlo::SizeOf(view) > std::max(kMaxPatchElements, hlo::SizeOf(view.getInput()))) return false;
  }

  const Groups groups = {batch, rows, columns};
  if (product.is_of_bytes()) return CallOnBytes(product, groups, summed), true;
  const Dims shape(ShapeOf(product.dot)), sizes = SizesOf(groups, product);
  std::optional<Dims> strides =
      MergeStrides(groups, product, llvm::to_vector(llvm::seq(product.rank())), DenseStrides(shape));
  if (strides && strides->back() != 1) strides.reset();
  const Epilogue epilogue = FindEpilogue(product, n, strides.has_value());

  mlir::OpBuilder ops(epilogue.last.getDefiningOp());
  hlo::Builder builder(ops, product.dot.getLoc());
  const auto read = [&](const Factor& factor, const Groups& own) {
    const std::optional<Matrices> in_place = ReadInPlace(factor, own, product);
    return in_place ? *in_place : StoreDensely(builder, factor, own, product);
  };
  const Matrices a = read(lhs, {batch, rows, summed}), b = read(rhs, {batch, summed, columns});

  const Value result = builder.Create<hlo::MatmulOp>(
      mlir::RankedTensorType::get(strides ? shape : sizes, ElementTypeOf(epilogue.last)), a.memory, b.memory,
      epilogue.addend, epilogue.bias, Dims{sizes[0], m, n, k}, a.strides, b.strides,
      strides.value_or(DenseStrides(sizes)), Dims{a.offset, b.offset}, product.allows_tf32());
  Value(epilogue.last).replaceAllUsesWith(strides ? result : Restore(builder, result, product, Flatten(groups)));
  return true;
}

}  // namespace ferry::cuda
