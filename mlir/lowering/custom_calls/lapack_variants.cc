#include "mlir/lowering/custom_calls/lapack_variants.h"

#include <array>
#include <string>

#include "mlir/lowering/custom_calls/custom_call.h"
#include "mlir/lowering/custom_calls/lapack.h"
#include "mlir/lowering/ops/linear_algebra.h"

namespace ferry::lowering {

struct LapackVariant {
  // Without its library, and without LAPACK's letter for the element type.
  llvm::StringRef name;
  // The lapack_*_ffi target that does the work, if it has another name.
  llvm::StringRef routine = name;
  // The operands before the arrays: options by their names, and sizes that the arrays' shapes repeat.
  std::array<llvm::StringRef, 4> options = {};
  size_t sizes_before = 0, sizes_after = 0;
  // Its results are that target's from `first_result` on, at most `results` of them. Any others are workspace or a
  // status, for which zeros serve.
  size_t first_result = 0, results = SIZE_MAX;
};

namespace {

constexpr LapackVariant kOldCpuVariants[] = {
    {.name = "geev", .options = {"compute_left", "compute_right"}, .sizes_before = 2},
    {.name = "geqrf", .sizes_after = 4},
    {.name = "gesdd", .options = {"full_matrices", "compute_uv"}, .sizes_after = 4},
    {.name = "getrf", .sizes_after = 3},
    {.name = "heevd", .options = {"lower"}, .sizes_after = 2},
    {.name = "orgqr", .sizes_after = 5},
    {.name = "potrf", .options = {"lower"}, .sizes_after = 2},
    {.name = "syevd", .options = {"lower"}, .sizes_after = 2},
    {.name = "trsm", .options = {"left", "lower", "transpose", "unit"}, .sizes_after = 3},
    {.name = "ungqr", .sizes_after = 5},
};

constexpr LapackVariant kGpuVariants[] = {
    {.name = "geqrf"},
    {.name = "geqrf_batched", .routine = "geqrf"},
    {.name = "gesdd"},
    {.name = "gesvd", .routine = "gesdd"},
    {.name = "gesvdj", .routine = "gesdd"},
    {.name = "gesvdp", .routine = "gesdd"},
    {.name = "getrf"},
    {.name = "getrf_batched", .routine = "getrf"},
    {.name = "gtsv2", .routine = "gtsv", .first_result = 3, .results = 1},  // the solution, without the bands
    {.name = "orgqr"},
    {.name = "potrf"},
    {.name = "syevd"},
    {.name = "syevj", .routine = "syevd"},
};

constexpr LapackVariant kTpuVariants[] = {{.name = "Eigh", .routine = "syevd", .results = 2},
                                          {.name = "LuDecomposition", .routine = "getrf"}};

const LapackVariant* Find(ArrayRef<LapackVariant> variants, llvm::StringRef name) {
  const auto* found = llvm::find_if(variants, [&](const LapackVariant& variant) { return variant.name == name; });
  return found == variants.end() ? nullptr : found;
}

// A call's options, from its leading operands or else its attributes.
class Options {
 public:
  Options(Legalizer& b, const LapackVariant& variant, stablehlo::CustomCallOp op)
      : b_(b), op_(op), target_(op.getCallTargetName()), scalars_(variant.sizes_before) {
    llvm::copy_if(variant.options, std::back_inserter(scalars_), [](llvm::StringRef name) { return !name.empty(); });
    scalars_.resize(scalars_.size() + variant.sizes_after);
  }

  size_t scalar_count() const { return scalars_.size(); }

  // -1 if it is not given.
  int64_t Get(llvm::StringRef name) const {
    if (const auto* found = llvm::find(scalars_, name); found != scalars_.end()) {
      return KnownScalar(b_, op_->getOperand(found - scalars_.begin())).value_or(-1);
    }
    auto config = op_->getAttrOfType<mlir::StringAttr>("backend_config");
    if (name == "lower" && config && config.size() > 4) {
      // The TPU has a list of numbers. Old GPU exports have a struct, whose second word is 0 in CUDA for "lower".
      if (target_ == "Eigh") return config.data()[0] == '1';
      if (target_.starts_with("cusolver_syev")) return config.data()[4] == 0;
    }
    return IntegerOption(op_, name).value_or(-1);
  }

  // As the lapack_*_ffi targets spell it, or 0.
  char Letter(llvm::StringRef name) const {
    const auto choose = [&](llvm::StringRef option, llvm::StringRef letters) {
      const int64_t value = Get(option);
      return value >= 0 && value < std::ssize(letters) ? letters[value] : '\0';
    };
    if (name == "uplo") return choose("lower", "UL");
    if (name == "side") return choose("left", "RL");
    if (name == "trans_x") return choose("transpose", "NTC");
    if (name == "diag") return choose("unit", "NU");
    if (name == "mode") return Get("compute_uv") == 0 ? 'N' : choose("full_matrices", "SA");
    return static_cast<char>(Get(name));
  }

 private:
  Legalizer& b_;
  stablehlo::CustomCallOp op_;
  llvm::StringRef target_;
  llvm::SmallVector<llvm::StringRef> scalars_;
};

// Zeros of a declared type. Its dynamic sizes are those of the batch, with which `matrices` start.
Value Unused(Emitter& b, mlir::RankedTensorType declared, Value matrices) {
  Dims shape(declared.getShape());
  for (auto [dim, size] : llvm::enumerate(shape)) {
    if (mlir::ShapedType::isDynamic(size)) size = std::cmp_less(dim, RankOf(matrices)) ? ShapeOf(matrices)[dim] : 0;
  }
  return b.Zeros(shape, declared.getElementType());
}

}  // namespace

const LapackVariant* FindLapackVariant(llvm::StringRef target) {
  if (target.consume_front("lapack_") || target.consume_front("blas_")) {
    return target.find_first_of("sdcz") == 0 ? Find(kOldCpuVariants, target.drop_front()) : nullptr;
  }
  for (llvm::StringRef library :
       {"cublas_", "cusolver_", "cusparse_", "hipblas_", "hipsolver_", "hipsparse_", "oneapisolver_"}) {
    if (!target.consume_front(library)) continue;
    target.consume_back("_ffi");
    return Find(kGpuVariants, target);
  }
  return Find(kTpuVariants, target);
}

std::optional<Values> LowerLapackVariant(Legalizer& b, const LapackVariant& variant, stablehlo::CustomCallOp op) {
  const Options options(b, variant, op);
  if (InputsOf(op).size() <= options.scalar_count()) return std::nullopt;
  Values operands = b.GetAll(InputsOf(op).drop_front(options.scalar_count()));
  if (variant.name == "trsm") std::ranges::rotate(operands, operands.begin() + 1);  // the factor comes first here
  const LapackRule rule = FindLapackRule(("lapack_s" + variant.routine + "_ffi").str());
  std::optional<Values> given = rule(b, {operands, [&](llvm::StringRef name) { return options.Letter(name); }});
  if (!given) return std::nullopt;

  Values all(ArrayRef(*given).drop_front(variant.first_result).take_front(variant.results));
  // Scratch arrays come first: one for the matrix, and two for real vectors or one for a real workspace.
  if (variant.name == "geev") all.insert(all.begin(), IsComplex(ElementTypeOf(operands[0])) ? 2 : 3, Value());
  if (variant.routine == "gesdd") {
    Value &u = all[2], &vt = all[3];
    if (variant.name == "gesvdj" || variant.name == "gesvdp") vt = Conjugate({b, TransposeMatrices(b, vt)});
    if (options.Get("transposed") == 1) std::swap(u, vt);
    if (options.Get("compute_uv") == 0) u = vt = nullptr;
  }
  if (variant.name == "LuDecomposition") {
    all[1] = Term(b, all[1]) - 1;
    all[2] = PermutationOf(b, all[1], ShapeOf(all[0]).drop_back().back());
  }
  Values results;
  for (auto [i, type] : llvm::enumerate(FlattenTypes(op->getResultTypes()))) {
    results.push_back(i < all.size() && all[i] ? all[i]
                                               : Unused(b, mlir::cast<mlir::RankedTensorType>(type), operands[0]));
  }
  return results;
}

Value PermutationOf(Emitter& b, Value pivots, int64_t size) {
  const int64_t last = RankOf(pivots) - 1;
  Dims shape(ShapeOf(pivots)), batch_dims = Sequence(last);
  shape.back() = size;
  batch_dims.push_back(-1);
  const auto swap = [&](Value step, ValueRange order) {
    const Term row(b, b.Iota(shape, b.Int(32), last)), here(b, b.Expand(b.Convert(step, b.Int(32)), shape));
    const Term pivot(b, b.Gather(pivots, shape, {{step}, {last}, batch_dims}));
    const Term there = Select((pivot >= 0) & (pivot < size), pivot, here);  // JAX skips one that is out of range
    return Values{b.TakeAlong(order[0], Select(row == here, there, Select(row == there, here, row)), last)};
  };
  return b.For(ShapeOf(pivots).back(), b.Iota(shape, b.Int(32), last), swap)[0];
}

}  // namespace ferry::lowering
