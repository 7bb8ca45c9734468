// The hlo dialect: the small, closed set of ops that back ends compile.

include "mlir/IR/BuiltinAttributes.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Hlo_Dialect : Dialect {
  let name = "hlo";
  let cppNamespace = "::ferry::hlo";
  let description = [{
    Values are dense, row-major tensors of static shape. Signless integers are signed, as in StableHLO. There are no
    tokens: ops with effects run in the order in which they stand. Complex types last until hlo-expand-complex.
  }];
}

class Hlo_Enum<string name, list<string> names>
    : I32EnumAttr<name, "", !foreach(i, !range(names), I32EnumAttrCase<names[i], i>)> {
  let cppNamespace = "::ferry::hlo";
}

// Signedness and the choice of integer or float come from the operands' type. On i1, add and max are `or`, mul and
// min are `and`. mul_add may round once or twice, and fma rounds once. bitcast keeps the width. real, imag and complex
// are for complex types. opaque gives its operand, and no rewrite looks through it. dot_quads is for i32: the sum of the
// products of the first one's unsigned bytes with the second one's signed bytes. only_where gives its second operand
// where its first is true, and anything elsewhere.
//
// The kinds from stand_in on last until hlo-expand-functions, so that a derivative is the function's own and not that
// of an approximation. stand_in gives its first operand, and has the derivative of its second.
def Hlo_Kind : Hlo_Enum<"Kind", [
  "abs", "neg", "sign", "bit_not", "popcount", "clz", "ceil", "floor", "round_even", "round_away", "sqrt", "rsqrt",
  "cbrt", "exp", "exp2", "expm1", "log", "log2", "log1p", "logistic", "tanh", "sin", "cos", "tan", "erf", "convert",
  "bitcast", "opaque", "real", "imag", "add", "sub", "mul", "div", "rem", "max", "min", "pow", "atan2", "bit_and",
  "bit_or", "bit_xor", "shl", "shr_logical", "shr_arithmetic", "eq", "ne", "lt", "le", "complex", "select", "mul_add",
  "fma", "dot_quads", "only_where", "stand_in", "acos", "acosh", "asin", "asinh", "atan", "atanh", "cosh", "sinh",
  "digamma", "erfc", "erf_inv", "lgamma", "polygamma", "zeta"]>;

def Hlo_FftKind : Hlo_Enum<"FftKind", ["forward", "inverse", "real_forward", "real_inverse"]>;

def Hlo_Routine : Hlo_Enum<"Routine", [
  "lu", "qr", "householder_product", "tridiagonal_solve", "eigh", "eig_values", "eig_right", "eig_both", "svd_values",
  "svd_thin", "svd_full", "pivoted_qr", "hessenberg", "schur", "perturbed_tridiagonal_solve"]>;

def Hlo_CollectiveKind : Hlo_Enum<"CollectiveKind", ["device_id", "all_gather", "all_to_all", "sum", "permute", "send", "recv"]>;
def Hlo_ShardKind : Hlo_Enum<"ShardKind", ["constrain", "enter", "leave"]>;

def Hlo_Tensor : StaticShapeTensorOf<[AnyType]>;
def Hlo_Tensors : Variadic<Hlo_Tensor>;

class Hlo_Op<string mnemonic, list<Trait> traits = []> : Op<Hlo_Dialect, mnemonic, traits> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

class Hlo_TensorOp<string mnemonic, list<Trait> traits = []> : Hlo_Op<mnemonic, !listconcat([Pure], traits)> {
  let results = (outs Hlo_Tensor:$result);
}

//===--- Sources and arithmetic ---===//

def Hlo_ConstantOp : Hlo_TensorOp<"constant", [AllTypesMatch<["value", "result"]>]> {
  let arguments = (ins Builtin_DenseIntOrFPElementsAttr:$value);
  let assemblyFormat = "attr-dict $value";
  let hasVerifier = 0;
}

def Hlo_IotaOp : Hlo_TensorOp<"iota"> {
  let summary = "Each element's index along `dim`";
  let arguments = (ins I64Attr:$dim);
  let assemblyFormat = "$dim attr-dict `:` type($result)";
}

def Hlo_MapOp : Hlo_TensorOp<"map"> {
  let summary = "An elementwise op; all operands have the result's shape";
  let arguments = (ins Hlo_Kind:$kind, Hlo_Tensors:$inputs);
  let assemblyFormat = "$kind $inputs attr-dict `:` functional-type(operands, results)";
}

//===--- Data movement ---===//

def Hlo_ViewOp : Hlo_TensorOp<"view"> {
  let summary = "Broadcast, transpose, slice, reverse and sliding windows";
  let description = [{
    `result[i] = input[j]`, where `j[d] = offsets[d] + sum(steps[r] * i[r] for r where dims[r] == d)`.
    `dims[r] == -1` broadcasts along r. Every j is in bounds.
  }];
  let arguments = (ins Hlo_Tensor:$input, DenseI64ArrayAttr:$dims, DenseI64ArrayAttr:$steps,
                       DenseI64ArrayAttr:$offsets);
}

def Hlo_ReshapeOp : Hlo_TensorOp<"reshape"> {
  let arguments = (ins Hlo_Tensor:$input);
}

def Hlo_PadOp : Hlo_TensorOp<"pad"> {
  let summary = "Puts `input[j]` at `low + j * (interior + 1)` and the scalar `fill` elsewhere; nothing is cut off";
  let arguments = (ins Hlo_Tensor:$input, Hlo_Tensor:$fill, DenseI64ArrayAttr:$low, DenseI64ArrayAttr:$interior);
}

def Hlo_ConcatenateOp : Hlo_TensorOp<"concatenate"> {
  let arguments = (ins Hlo_Tensors:$inputs, I64Attr:$dim);
}

def Hlo_GatherOp : Hlo_TensorOp<"gather"> {
  let summary = "Gather and dynamic slice";
  let description = [{
    `result[i] = input[j]`, where `j[d]` is the sum of `i[r]` if `dims[r] == d` (at most one r does) and of
    `starts[s][i]` if `start_dims[s] == d`. A start has any integer type, and either the result's shape or rank 0.
    It is clamped so that the window, of size `shape(result)[r]` or 1, lies inside the input.
  }];
  let arguments = (ins Hlo_Tensor:$input, Hlo_Tensors:$starts, DenseI64ArrayAttr:$start_dims, DenseI64ArrayAttr:$dims);
}

//===--- Ops with a combiner ---===//
// A combiner takes N old values, then N new ones, all of rank 0, and yields N. It holds only hlo.map and hlo.constant,
// and may use rank-0 values from outside.

def Hlo_ScatterOp : Hlo_Op<"scatter", [Pure, AttrSizedOperandSegments]> {
  let summary = "Scatter and dynamic update slice";
  let description = [{
    Combines `updates[i]` into `inputs[j]`, with j as in hlo.gather. A window that leaves the input is dropped whole,
    or moved inside with `clamp`. `unique` promises that no two i give one j; otherwise updates apply in a fixed order.
  }];
  let arguments = (ins Hlo_Tensors:$inputs, Hlo_Tensors:$updates, Hlo_Tensors:$starts, DenseI64ArrayAttr:$start_dims,
                       DenseI64ArrayAttr:$dims, UnitAttr:$clamp, UnitAttr:$unique);
  let results = (outs Hlo_Tensors:$results);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = [{
    `(` $inputs `)` `with` `(` $updates `)` `at` `(` $starts `)` attr-dict `:` functional-type(operands, results) $combiner
  }];
}

def Hlo_ReduceOp : Hlo_Op<"reduce", [Pure, SameVariadicOperandSize]> {
  let description = [{
    Folds the ascending `dims` away, from the rank-0 `inits`, in row-major order. `any_order` promises that the combiner
    is associative and commutative, up to rounding, and that folding the inits in again changes nothing.
  }];
  let arguments = (ins Hlo_Tensors:$inputs, Hlo_Tensors:$inits, DenseI64ArrayAttr:$dims, UnitAttr:$any_order);
  let results = (outs Hlo_Tensors:$results);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = "`(` $inputs `)` `from` `(` $inits `)` attr-dict `:` functional-type(operands, results) $combiner";
}

def Hlo_ScanOp : Hlo_Op<"scan", [Pure, SameVariadicOperandSize]> {
  let summary = "An inclusive cumulative reduction along `dim`, from its end with `reverse`";
  let description = [{
    With `one_by_one`, the CPU makes each result of the one before it and one element, and regroups nothing.
  }];
  let arguments = (ins Hlo_Tensors:$inputs, Hlo_Tensors:$inits, I64Attr:$dim, UnitAttr:$reverse, UnitAttr:$one_by_one);
  let results = (outs Hlo_Tensors:$results);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = "`(` $inputs `)` `from` `(` $inits `)` attr-dict `:` functional-type(operands, results) $combiner";
}

//===--- Contractions ---===//

def Hlo_DotOp : Hlo_TensorOp<"dot"> {
  let summary = "A sum of products, in the manner of einsum";
  let description = [{
    `lhs_dims` and `rhs_dims` label each operand dimension. A label below the result's rank is that result dimension;
    the others follow without gaps, stand in both operands, and are summed over. Operands and result have one element
    type, which is not a float narrower than f32. With `upper_triangle`, what lies below the diagonal of the result's
    last two dimensions may be left out.
  }];
  let arguments = (ins Hlo_Tensor:$lhs, Hlo_Tensor:$rhs, DenseI64ArrayAttr:$lhs_dims, DenseI64ArrayAttr:$rhs_dims,
                       UnitAttr:$upper_triangle);
  let extraClassDeclaration = [{
    // The sizes of the summed labels, in order.
    ::llvm::SmallVector<int64_t> getContractedShape();
  }];
}

//===--- Ops that a device's library runs ---===//
// Leading dimensions are batch dimensions. A complex array is two operands or results: its real and imaginary parts.

def Hlo_ArgsortOp : Hlo_TensorOp<"argsort"> {
  let summary = "Sort and top-k";
  let description = [{
    The i32 positions of the first k keys along the last dimension, in stable sorted order; k is the result's last
    size. Keys are integers or floats of 32 or 64 bits; floats are in IEEE total order.
  }];
  let arguments = (ins Hlo_Tensor:$keys, UnitAttr:$descending);
}

def Hlo_FftOp : Hlo_Op<"fft", [Pure]> {
  let summary = "A Fourier transform of the last `size(lengths)` dimensions, in f32 or f64";
  let arguments = (ins Hlo_FftKind:$kind, Hlo_Tensors:$parts, DenseI64ArrayAttr:$lengths);
  let results = (outs Hlo_Tensors:$results);
  let assemblyFormat = "$kind $parts attr-dict `:` functional-type(operands, results)";
}

def Hlo_CholeskyOp : Hlo_Op<"cholesky", [Pure]> {
  let summary = "The lower factor from the lower triangle, with zeros above; NaN if there is none. f32 or f64";
  let arguments = (ins Hlo_Tensors:$parts);
  let results = (outs Hlo_Tensors:$results);
}

def Hlo_TriangularSolveOp : Hlo_Op<"triangular_solve", [Pure, SameVariadicOperandSize]> {
  let summary = "Solves `a x = b`, or with `transpose` the same for a's transpose, reading one triangle. f32 or f64";
  let arguments = (ins Hlo_Tensors:$a, Hlo_Tensors:$b, UnitAttr:$lower, UnitAttr:$transpose, UnitAttr:$unit_diagonal);
  let results = (outs Hlo_Tensors:$results);
}

def Hlo_LinalgOp : Hlo_Op<"linalg", [Pure]> {
  let summary = "The other dense factorizations, with LAPACK's results";
  let description = [{
    They are getrf, geqrf, orgqr, gtsv, syevd on the lower triangle, geev, gesdd, geqp3, gehrd, gees, and a gtsv that
    enlarges tiny pivots; linalg.cc lists their operands and results. Pivots count from 1, and a last i32 result is
    LAPACK's `info`.
  }];
  let arguments = (ins Hlo_Routine:$routine, Hlo_Tensors:$parts, UnitAttr:$complex);
  let results = (outs Hlo_Tensors:$results);
  let assemblyFormat = "$routine $parts attr-dict `:` functional-type(operands, results)";
  let extraClassDeclaration = [{
    // For each result array, the types of its parts. Nothing if the operands do not fit.
    using ResultArrays = ::llvm::SmallVector<::llvm::SmallVector<::mlir::Type, 2>>;
    static ::std::optional<ResultArrays> inferResults(Routine routine, ::mlir::ValueRange parts, bool complex);
    static bool needsF64(Routine routine);
  }];
}

//===--- Control flow and the host ---===//

def Hlo_WhileOp : Hlo_Op<"while", [RecursiveMemoryEffects]> {
  let summary = "Both regions take the state, and may use values from outside; `condition` yields a rank-0 i1";
  let arguments = (ins Hlo_Tensors:$inits);
  let results = (outs Hlo_Tensors:$results);
  let regions = (region SizedRegion<1>:$condition, SizedRegion<1>:$body);
  let assemblyFormat = "`(` $inits `)` attr-dict `:` functional-type(operands, results) $condition `do` $body";
}

def Hlo_CaseOp : Hlo_Op<"case", [RecursiveMemoryEffects]> {
  let summary = "Runs the branch at the rank-0 i32 `index`, or the last if there is none";
  let arguments = (ins Hlo_Tensor:$index);
  let results = (outs Hlo_Tensors:$results);
  let regions = (region VariadicRegion<SizedRegion<1>>:$branches);
  let assemblyFormat = "$index attr-dict `:` functional-type(operands, results) $branches";
}

def Hlo_BarrierOp : Hlo_Op<"barrier", [Pure]> {
  let summary = "Gives its operands, once all of them are computed. It lasts until the ops have their final order";
  let arguments = (ins Hlo_Tensors:$inputs);
  let results = (outs Hlo_Tensors:$results);
}

// `types` holds the values' types as the host sees them, which passes do not change.
defvar Hlo_ChannelAttrs = (ins I64Attr:$channel, StrAttr:$channel_name, TypeArrayAttr:$types);

def Hlo_SendOp : Hlo_Op<"send", [MemoryEffects<[MemWrite]>]> {
  let arguments = !con((ins Hlo_Tensors:$inputs), Hlo_ChannelAttrs);
  let hasVerifier = 0;
}

def Hlo_RecvOp : Hlo_Op<"recv", [MemoryEffects<[MemWrite]>]> {
  let arguments = Hlo_ChannelAttrs;
  let results = (outs Hlo_Tensors:$results);
  let assemblyFormat = "attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 0;
}

def Hlo_CustomCallOp : Hlo_Op<"custom_call", [MemoryEffects<[MemWrite]>]> {
  let summary = "Calls a function that the host has registered";
  let description = [{
    It reads the operands and fills the results where they lie, and finds its options in `config`. `types` holds those
    of the operands and then of the results, as the host sees them. The function's own arguments and results are those
    at `argument_slots` and `result_slots` of that list, where -1 is a token. The first `in_place` results overwrite the
    first operands. With an `ffi_version` the function is a handler of XLA's FFI. A `pure` call is made on every device,
    and only if a result is used. One that is `on_shards` has no results, and each device makes it with what it holds.
  }];
  let arguments = (ins Hlo_Tensors:$inputs, StrAttr:$target, DictionaryAttr:$config, TypeArrayAttr:$types,
                       DenseI64ArrayAttr:$argument_slots, DenseI64ArrayAttr:$result_slots,
                       DefaultValuedAttr<I64Attr, "0">:$in_place, OptionalAttr<I64Attr>:$ffi_version, UnitAttr:$pure,
                       UnitAttr:$on_shards);
  let results = (outs Hlo_Tensors:$results);
  let assemblyFormat = "$target `(` $inputs `)` attr-dict `:` functional-type(operands, results)";
}

def Hlo_YieldOp : Hlo_Op<"yield", [Pure, Terminator]> {
  let arguments = (ins Hlo_Tensors:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
  let hasVerifier = 0;
}

def Hlo_DerivativeOp : Hlo_Op<"derivative", [Pure, AttrSizedOperandSegments]> {
  let summary = "The derivative of earlier values by others in the same block. It lasts until hlo-differentiate";
  let description = [{
    Each variable is the result of a stand_in of its own. The seeds are cotangents of the `values`, and the results
    those of the variables. With `forward`, the seeds are tangents of the variables, which they come before, and the
    results those of the values. docs/gradients.md explains `max_trips` and `memory_bytes`, for which 0 is the default.
  }];
  let arguments = (ins Hlo_Tensors:$variables, Hlo_Tensors:$values, Hlo_Tensors:$seeds, UnitAttr:$forward,
                       DefaultValuedAttr<I64Attr, "0">:$max_trips, DefaultValuedAttr<I64Attr, "0">:$memory_bytes);
  let results = (outs Hlo_Tensors:$results);
  let assemblyFormat = [{
    `(` $values `)` `by` `(` $variables `)` `with` `(` $seeds `)` attr-dict `:` functional-type(operands, results)
  }];
}

//===--- Several devices ---===//

def Hlo_CollectiveOp : Hlo_Op<"collective", [MemoryEffects<[MemWrite]>]> {
  let summary = "Moves arrays between devices; `Collective` in proto/executable.proto says how";
  let description = [{
    `groups` holds `group_size` devices for each group. `reason` says why the compiler added the op, if it did. All
    devices run one program, so an op whose results are unused is dead, unless it is a send or a recv.
  }];
  let arguments = (ins Hlo_CollectiveKind:$kind, Hlo_Tensors:$inputs, DenseI64ArrayAttr:$groups, I64Attr:$group_size,
                       I64Attr:$channel, StrAttr:$reason);
  let results = (outs Hlo_Tensors:$results);
  let assemblyFormat = "$kind $inputs attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 0;
}

// These two last until hlo-partition. Their attributes are those of ferry::Sharding.

def Hlo_ManualOp : Hlo_Op<"manual", [RecursiveMemoryEffects]> {
  let summary = "The body of a shard_map, in which the devices of each part of `devices.terms` have values of their own";
  let arguments = (ins AnyIntElementsAttr:$devices);
  let results = (outs Hlo_Tensors:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "attr-dict `:` functional-type(operands, results) $body";
  let hasVerifier = 0;
}

def Hlo_ShardOp : Hlo_TensorOp<"shard"> {
  let summary = "Asks for a sharding; or in an hlo.manual, takes a shard of a value from outside or makes a whole of shards";
  let arguments = (ins Hlo_ShardKind:$kind, Hlo_Tensor:$input, AnyIntElementsAttr:$sharding);
  let assemblyFormat = "$kind $input attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 0;
}

//===--- Made by fusion and buffer assignment ---===//

// The next two stand for a dot, on a device whose library runs it. Their operands have one float type, or those of a
// matmul are bytes. Sums have 32 bits at least. With `tf32`, factors of f32 may be rounded to TensorFloat-32.

def Hlo_MatmulOp : Hlo_TensorOp<"matmul", [AttrSizedOperandSegments]> {
  let summary = "`lhs @ rhs + addend + bias`, on matrices that lie anywhere in the operands";
  let description = [{
    `sizes` is [batch, m, n, k]. Counting elements in row-major order, `lhs[b, i, j]` is at `offsets[0]` plus the
    indices times `lhs_strides`; and likewise for `rhs` and, from zero, the result. `addend` is laid out like the
    result, and `bias` has n elements.
  }];
  let arguments = (ins Hlo_Tensor:$lhs, Hlo_Tensor:$rhs, Optional<Hlo_Tensor>:$addend, Optional<Hlo_Tensor>:$bias,
                       DenseI64ArrayAttr:$sizes, DenseI64ArrayAttr:$lhs_strides, DenseI64ArrayAttr:$rhs_strides,
                       DenseI64ArrayAttr:$result_strides, DenseI64ArrayAttr:$offsets, UnitAttr:$tf32);
  let assemblyFormat = [{
    $lhs `,` $rhs (`addend` $addend^)? (`bias` $bias^)? attr-dict `:` functional-type(operands, results)
  }];
}

def Hlo_ConvolutionOp : Hlo_TensorOp<"convolution"> {
  let summary = "A cross-correlation, with channels last";
  let description = [{
    The input is [batch, spatial..., channels], the filter [features, spatial..., channels] and the result
    [batch, spatial..., features]. `low` zeros come before each spatial dimension, and after it as many as are needed.
  }];
  let arguments = (ins Hlo_Tensor:$input, Hlo_Tensor:$filter, DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$low,
                       DenseI64ArrayAttr:$dilations, UnitAttr:$tf32);
}

def Hlo_AttentionOp : Hlo_Op<"attention", [AttrSizedOperandSegments, Pure]> {
  let summary = "softmax(scale * queries keys + bias) values, or its gradients";
  let description = [{
    Arrays are [batch, length, heads, depth], and neighbouring heads of queries may share one of keys and values. Given
    queries, keys and values, it gives the result and perhaps statistics of each softmax: f32, as [batch, heads, a
    multiple of length], in the device's own form. Given all five and the result's gradient, it gives the gradients of
    the first three.

    `mask` and `bias` are [batch, heads, keys, queries], with 1 along what they do not vary with. A key is hidden where
    `mask` is false, or with `causal` from the queries before it. Its logit is then `fill`, or has that added. With
    `safe`, which has no gradients, a query whose logits are all -inf has weights of zero and not NaN.
  }];
  let arguments = (ins Hlo_Tensors:$inputs, Optional<Hlo_Tensor>:$mask, Optional<Hlo_Tensor>:$bias, F64Attr:$scale,
                       UnitAttr:$causal, F64Attr:$fill, UnitAttr:$adds_fill, UnitAttr:$safe);
  let results = (outs Hlo_Tensors:$results);
}

class Hlo_GroupOp<string mnemonic> : Hlo_Op<mnemonic, [Pure, IsolatedFromAbove]> {
  let results = (outs Hlo_Tensors:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "`(` $inputs `)` attr-dict `:` functional-type(operands, results) $body";
}

def Hlo_FusionOp : Hlo_GroupOp<"fusion"> {
  let summary = "One loop nest, which stores only what it yields";
  let description = [{
    It holds one scatter or scan, which gives its results; or else its results have one size, and any dot or reduces
    in it share their loops and are read only at the element that is being stored.

    Results outside `limits` are not needed. Steps of its dot or reduces outside `step_limits` are left out. Each limit
    is a row of integers, which mlir/hlo/analysis/limit.h explains.
  }];
  let arguments = (ins Hlo_Tensors:$inputs, OptionalAttr<ArrayAttr>:$limits, OptionalAttr<ArrayAttr>:$step_limits);
}

def Hlo_RowFusionOp : Hlo_GroupOp<"row_fusion"> {
  let summary = "Fusions that run a few rows at a time, so that what passes between them stays in cache";
  let description = [{
    Cut each value that is made inside into `rows` equal, contiguous parts: part r depends on part r of the others alone.
  }];
  let arguments = (ins Hlo_Tensors:$inputs, I64Attr:$rows);
}

def Hlo_ForEachOp : Hlo_Op<"for_each", [Pure]> {
  let summary = "Calls a function for each row of the results, in any order and on any thread";
  let description = [{
    It takes the row's number, as a rank-0 i64, and then the operands. It gives that row of each result.
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, Hlo_Tensors:$inputs);
  let results = (outs Hlo_Tensors:$results);
  let assemblyFormat = "$callee `(` $inputs `)` attr-dict `:` functional-type(operands, results)";
  let extraClassDeclaration = [{
    int64_t getRows();
    ::mlir::Operation* getFunction();  // a func.func
  }];
}

def Hlo_CopyOp : Hlo_TensorOp<"copy", [AllTypesMatch<["input", "result"]>]> {
  let summary = "The same value in a buffer of its own, unless buffer assignment finds that one buffer serves both";
  let arguments = (ins Hlo_Tensor:$input);
  let hasVerifier = 0;
}
