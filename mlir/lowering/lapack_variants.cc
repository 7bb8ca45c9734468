#include "mlir/lowering/lapack_variants.h"

#include <string>

#include <llvm/ADT/StringExtras.h>

#include "mlir/lowering/custom_call.h"
#include "mlir/lowering/lapack.h"
#include "mlir/lowering/linear_algebra.h"

namespace ferry::lowering {

struct LapackVariant {
  // Without its library, and without LAPACK's letter for the element type.
  llvm::StringLiteral name;
  llvm::StringLiteral routine;
  // The leading operands that are options. Those named _ repeat a size.
  llvm::StringLiteral scalars;
  // For each result, its position among those of the lapack_*_ffi target. The rest are workspace or a status of 0.
  llvm::StringLiteral results;
};

namespace {

constexpr LapackVariant kOldCpuVariants[] = {
    {"geev", "geev", "_ _ compute_left compute_right", "___01234"},
    {"geqrf", "geqrf", "_ _ _ _", "01"},
    {"gesdd", "gesdd", "full_matrices compute_uv _ _ _ _", "01234"},
    {"getrf", "getrf", "_ _ _", "012"},
    {"heevd", "heevd", "lower _ _", "012"},
    {"orgqr", "orgqr", "_ _ _ _ _", "0"},
    {"potrf", "potrf", "lower _ _", "01"},
    {"syevd", "syevd", "lower _ _", "012"},
    {"trsm", "trsm", "left lower transpose unit _ _ _", "0"},
    {"ungqr", "ungqr", "_ _ _ _ _", "0"},
};

constexpr LapackVariant kGpuVariants[] = {
    {"geqrf", "geqrf", "", "01"},    {"geqrf_batched", "geqrf", "", "01"},  {"gesdd", "gesdd", "", "01234"},
    {"gesvd", "gesdd", "", "01234"}, {"gesvdj", "gesdd", "", "01234"},      {"gesvdp", "gesdd", "", "01234"},
    {"getrf", "getrf", "", "012"},   {"getrf_batched", "getrf", "", "012"}, {"gtsv2", "gtsv", "", "3"},
    {"orgqr", "orgqr", "", "0"},     {"potrf", "potrf", "", "01"},          {"syevd", "syevd", "", "012"},
    {"syevj", "syevd", "", "012"},
};

constexpr LapackVariant kTpuVariants[] = {{"Eigh", "syevd", "", "01"}, {"LuDecomposition", "getrf", "", "012"}};

const LapackVariant* Find(ArrayRef<LapackVariant> variants, llvm::StringRef name) {
  const auto* found = llvm::find_if(variants, [&](const LapackVariant& variant) { return variant.name == name; });
  return found == variants.end() ? nullptr : found;
}

// A call's options, from its leading operands or else its attributes.
class Options {
 public:
  Options(Legalizer& b, const LapackVariant& variant, stablehlo::CustomCallOp op)
      : b_(b), op_(op), target_(op.getCallTargetName()) {
    llvm::SplitString(variant.scalars, scalars_);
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

  Values& all = *given;
  llvm::StringRef positions = variant.results;
  if (variant.name == "geev" && IsComplex(ElementTypeOf(operands[0]))) positions = "__0123";
  if (variant.name == "gesvdj" || variant.name == "gesvdp") all[3] = Conjugate({b, TransposeMatrices(b, all[3])});
  if (variant.routine == "gesdd" && options.Get("transposed") == 1) positions = "01324";
  if (variant.routine == "gesdd" && options.Get("compute_uv") == 0) positions = "01__4";
  if (variant.name == "LuDecomposition") {
    all[1] = Term(b, all[1]) - 1;
    all[2] = PermutationOf(b, all[1], ShapeOf(all[0]).drop_back().back());
  }
  Values results;
  for (auto [i, type] : llvm::enumerate(FlattenTypes(op->getResultTypes()))) {
    const bool is_given = i < positions.size() && positions[i] != '_';
    results.push_back(is_given ? all[positions[i] - '0']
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
