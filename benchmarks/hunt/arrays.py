"""Steps that are a line or two of jax.numpy."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from .tracing import Scope, inexact, ordered, real, row_size, rule, wide, with_rank

TYPES = ["float32"] * 8 + ["bfloat16", "bfloat16", "float16", "complex64", "int32", "int32", "int8", "uint8", "uint32"]
X64_TYPES = ["float64"] * 4 + ["complex128", "int64", "float32"]

FLOAT_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": jnp.tanh,
    "gelu": jax.nn.gelu,
    "relu": jax.nn.relu,
    "silu": jax.nn.silu,
    "softplus": jax.nn.softplus,
    "sin": jnp.sin,
    "gauss": lambda x: jnp.exp(-jnp.minimum(x * x, 30)),
    "root": lambda x: jnp.sqrt(x * x + 1),
    "power": lambda x: (jnp.abs(x) + 1) ** 0.3,
    "log": lambda x: jnp.log1p(jnp.abs(x)),
    "erf": lax.erf,
    "atan2": lambda x: jnp.arctan2(x, x * x + 1),
    "lgamma": lambda x: lax.lgamma(jnp.abs(x) + 1),
    "wrap": lambda x: x % 1.5,
}
INTEGER_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "hash": lambda x: (x ^ (x >> 3)) * 37,
    "divide": lambda x: x // 3 + x % 7,
    "by_data": lambda x: 100 // (x % 9 + 1),
    "count": lax.population_count,
    "clip": lambda x: jnp.clip(x, 1, 50),
}
COMPLEX_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "abs": jnp.abs,
    "phase": lambda x: jnp.exp(1j * x.real) * x,
    "sqrt": jnp.sqrt,
    "divide": lambda x: x / (x.conj() + 9),
}


@rule(5)
def elementwise(scope: Scope, x: Array) -> Array:
    is_float = jnp.issubdtype(x.dtype, jnp.floating)
    functions = FLOAT_FUNCTIONS if is_float else COMPLEX_FUNCTIONS if x.dtype.kind == "c" else INTEGER_FUNCTIONS
    return functions[scope.pick(list(functions))](x)


@rule(3)
def combine(scope: Scope, x: Array) -> Array:
    other = scope.floats([size if scope.pick([True, False]) else 1 for size in x.shape], x)
    kind = scope.pick(["add", "multiply", "where"])
    return x + other if kind == "add" else x * other if kind == "multiply" else jnp.where(other.real > 0, x, other)


@rule(1.5)
def convert(scope: Scope, x: Array) -> Array:
    dtype = jnp.dtype(scope.pick(X64_TYPES if jax.enable_x64.value else TYPES))
    return (x if dtype.kind == "c" else jnp.abs(ordered(x)) if dtype.kind == "u" else ordered(x)).astype(dtype)


@rule()
def dropout(scope: Scope, x: Array) -> Array:
    key = jax.random.key(scope.indices((), 1000))
    if scope.pick(["mask", "noise"]) == "mask":
        return jnp.where(jax.random.bernoulli(key, 0.9, x.shape), x, 0)
    return inexact(x) + jax.random.normal(key, x.shape, inexact(x).dtype)


@rule(4)
def reduce(scope: Scope, x: Array) -> Array:
    name = scope.pick(["sum", "sum", "mean", "max", "var", "argmax", "logsumexp", "any", "norm"])
    axes = sorted({scope.pick(range(x.ndim)) for _ in range(1 if name == "argmax" else 2)})
    functions: dict[str, Any] = {"logsumexp": jax.nn.logsumexp, "norm": jnp.linalg.vector_norm}
    x = inexact(x) if name in ("mean", "var") else x if name == "sum" else real(x)
    function = functions.get(name) or getattr(jnp, name)
    y: Array = function(x > 2 if name == "any" else x, axis=axes[0] if name == "argmax" else tuple(axes), keepdims=True)
    y = y.astype(x.dtype)
    return x - y if 0 in axes or scope.pick(["subtract", "keep"]) == "subtract" else y.squeeze(axes)


@rule(2)
def normalize(scope: Scope, x: Array) -> Array:
    function = getattr(jax.nn, scope.pick(["softmax", "log_softmax", "standardize"]))
    return jnp.asarray(function(real(x), axis=scope.pick([*range(x.ndim), -1])))


@rule(1.5)
def cumulate(scope: Scope, x: Array) -> Array:
    name, axis = scope.pick(["cumsum", "cumsum", "cummax", "cumlogsumexp", "recurrence"]), scope.pick(range(x.ndim))
    if name == "recurrence":
        pair = (jnp.tanh(real(x)), real(x))
        return jnp.asarray(lax.associative_scan(lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), pair, axis=axis)[1])
    return jnp.asarray(getattr(lax, name)(x if name == "cumsum" else real(x), axis, scope.pick([False, False, True])))


@rule(1.5)
def sort(scope: Scope, x: Array) -> Array:
    x, name, axis = ordered(x), scope.pick(["sort", "argsort", "top_k", "median"]), scope.pick([*range(x.ndim), -1])
    if name == "top_k" and x.ndim > 1:
        return lax.top_k(x, min(x.shape[-1], scope.pick([1, 5, 50])))[0]
    if name == "median":
        return x - jnp.median(x, axis, keepdims=True).astype(x.dtype)
    return jnp.sort(x, axis) if name == "sort" else jnp.take_along_axis(x, jnp.argsort(-x, axis), axis)


@rule(1.5)
def pool(scope: Scope, x: Array) -> Array:
    x, size, stride = real(x), scope.pick([2, 3, 3, 7, 20]), scope.pick([1, 2])
    axes = {scope.pick(range(x.ndim)), scope.pick(range(x.ndim))}
    window = [size if axis in axes else 1 for axis in range(x.ndim)]
    strides = [stride if axis in axes and axis else 1 for axis in range(x.ndim)]
    if scope.pick(["max", "mean"]) == "max":
        return jnp.asarray(lax.reduce_window(x, -jnp.inf, lax.max, window, strides, "SAME"))
    return jnp.asarray(lax.reduce_window(x, 0.0, lax.add, window, strides, "SAME") / math.prod(window))


@rule(4)
def dense(scope: Scope, x: Array) -> Array:
    x = with_rank(x, max(x.ndim, 2))
    axis = scope.pick([*range(1, x.ndim), x.ndim - 1])
    depth = x.shape[axis]
    width = scope.width(row_size(x) // depth)
    if scope.pick(["in_out", "out_in"]) == "in_out":
        return jnp.moveaxis(jnp.tensordot(x, scope.floats((depth, width), x, depth), (axis, 0)), -1, axis)
    return jnp.tensordot(x, scope.floats((width, depth), x, depth), (axis, 1))


@rule(2)
def einsum(scope: Scope, x: Array) -> Array:
    x = with_rank(x, 3)
    formula = scope.pick(
        ["nij,njk->nik", "nij,nj->ni", "nij,ni->nj", "nij,ijk->nik", "nij,nij->n", "nij,ij->ni", "nij,nk->ijk"]
    )
    sizes = dict(zip("nij", x.shape, strict=True)) | {"k": min(scope.width(x.shape[1]), 64)}
    other = scope.floats([sizes[label] for label in formula.split(",")[1].split("-")[0]], x, x.shape[2])
    y = jnp.einsum(formula, x, other)
    return y if "->n" in formula else x + y.sum(-1, x.dtype)


@rule()
def attend(scope: Scope, x: Array) -> Array:
    x = with_rank(real(x), 4)
    x = x if x.shape[1] <= 512 else x[:, :512]
    return jax.nn.dot_product_attention(x * 0.3, x, x, is_causal=scope.pick([False, True]))


@rule(4)
def convolve(scope: Scope, x: Array) -> Array:
    rank = scope.pick([1, 2, 2, 2, 3])
    x, channels_last = with_rank(x, rank + 2), scope.pick([True, True, False])
    space = "HWD"[:rank]
    layout = (f"N{space}C", f"{space}IO", f"N{space}C") if channels_last else (f"NC{space}", f"OI{space}", f"NC{space}")
    channels = x.shape[-1 if channels_last else 1]
    size, kind = scope.pick([1, 3, 3, 5][: 5 - rank]), scope.pick(["plain", "plain", "strided", "dilated", "up"])
    groups = scope.pick([1, 1, 1, channels, math.gcd(channels, 4)])
    stride = 1 if kind == "plain" else scope.pick([2, 2, 4])
    points = row_size(x) // channels * (stride**rank if kind == "up" else 1)
    if points * groups > 4 * scope.max_row:
        kind = "plain"
    features = max(1, min(scope.width(points), 128) // groups) * groups
    sizes = {"I": channels // groups, "O": features} | dict.fromkeys(space, size)
    filters = scope.floats([sizes[label] for label in layout[1]], x, sizes["I"] * size**rank)
    strides, up, dilation = ([stride if kind == each else 1] * rank for each in ("strided", "up", "dilated"))
    padding = [(dilation[0] * (size // 2),) * 2] * rank
    return lax.conv_general_dilated(x, filters, strides, padding, up, dilation, layout, groups)


@rule()
def filter_signal(scope: Scope, x: Array) -> Array:
    x, axis = inexact(x), scope.pick(range(x.ndim))
    taps = scope.floats([scope.pick([3, 9, 65])], x, 9)
    if len(taps) > x.shape[axis] and axis:
        return x
    return jnp.apply_along_axis(lambda line: jnp.convolve(line, taps)[: len(line)], axis, x)


@rule(3)
def gather(scope: Scope, x: Array) -> Array:
    name, axis = scope.pick(["take", "take", "along", "slice", "embed", "search", "interp"]), scope.pick(range(x.ndim))
    if name == "take":
        return jnp.take(x, scope.indices([x.shape[axis]], x.shape[axis]), axis, mode=scope.pick(["clip", "fill"]))
    if name == "along":
        shape = list(x.shape)
        shape[axis] = scope.pick([1, shape[axis]]) if axis else shape[axis]
        return jnp.take_along_axis(x, scope.indices(shape, x.shape[axis]), axis)
    if name == "slice" and x.ndim > 1:
        size = (x.shape[1] + 1) // 2
        return jax.vmap(lambda row, at: lax.dynamic_slice_in_dim(row, at, size))(x, scope.indices(x.shape[:1], size))
    if name == "embed" and x.ndim < 4:
        table = scope.floats((scope.pick([10, 1000]), scope.width(row_size(x))), x)
        return table[scope.indices(x.shape, len(table))] + x[..., None]
    knots = jnp.linspace(-3, 3, scope.pick([8, 100, 5000]), dtype=wide(real(x)).dtype)
    if name == "search":
        return x + jnp.searchsorted(knots, real(x)).astype(x.dtype)
    return jnp.interp(real(x), knots, scope.floats(knots.shape, knots))


@rule(3)
def scatter(scope: Scope, x: Array) -> Array:
    name, axis = scope.pick(["add", "max", "set", "segments", "per_row", "one_hot", "count"]), scope.pick(range(x.ndim))
    x = x if name in ("add", "set", "segments") else ordered(x)
    if name == "segments":
        count = scope.pick([4, 100, 2000])
        count = min(count, max(4, 2**20 // row_size(x)))
        ids = scope.indices(x.shape[:1], count)
        return x + jax.ops.segment_sum(x, ids, count)[ids]
    if name == "per_row" and x.ndim > 1:
        return x.at[jnp.arange(len(x)), scope.indices(x.shape[:1], x.shape[1])].add(1)
    if name == "one_hot" and x.ndim > 1:
        return x * jax.nn.one_hot(scope.indices(x.shape[:-1], x.shape[-1]), x.shape[-1], dtype=x.dtype)
    if name in ("count", "per_row", "one_hot"):
        bins = scope.indices(x.shape, 256)
        return x + jnp.bincount(bins.ravel(), x.ravel(), length=256)[bins].astype(x.dtype)
    size = x.shape[axis]
    # Which of two values that are set in one place stays is up to the back end.
    places = (jnp.arange(size) + scope.indices((), 9)) % size if name == "set" else scope.indices([size], size)
    return jnp.asarray(getattr(jnp.zeros_like(x).at[(slice(None),) * axis + (places,)], name)(x))


@rule(5)
def move(scope: Scope, x: Array) -> Array:
    name = scope.pick(
        ["transpose", "transpose", "reshape", "roll", "flip", "stencil", "pad", "stride", "join", "repeat"]
    )
    axis = scope.pick(range(x.ndim))
    if name == "transpose":
        return jnp.moveaxis(x, max(axis, 1), scope.pick([1, -1])) if x.ndim > 1 else x
    if name == "reshape":
        return with_rank(x, scope.pick([2, 3, 4]))
    if name == "roll":
        return jnp.roll(x, scope.indices((), 9) if scope.pick(["by_data", "by_one"]) == "by_data" else 1, axis)
    if name == "stencil":
        return sum((jnp.roll(x, shift, each) for shift in (1, -1) for each in range(x.ndim)), -x)
    if name == "flip" or axis == 0:
        return jnp.flip(x, axis)
    if name == "stride" or 2 * row_size(x) > scope.max_row:
        return lax.slice_in_dim(x, 0, None, scope.pick([2, 3]), axis)
    if name == "pad":
        widths = [(1, 2) if each == axis else (0, 0) for each in range(x.ndim)]
        return jnp.pad(x, widths, scope.pick(["constant", "edge", "reflect", "wrap"]))
    if name == "repeat":
        return jnp.repeat(x, 2, axis)
    return (jnp.stack if x.ndim < 4 and scope.pick([True, False]) else jnp.concatenate)([x, x * x], axis)


@rule()
def fourier(scope: Scope, x: Array) -> Array:
    x, axes = wide(x), sorted({scope.pick(range(x.ndim)), scope.pick([x.ndim - 1, 0])})
    if x.dtype.kind == "c" or scope.pick(["complex", "real"]) == "complex":
        return jnp.fft.fftn(x, axes=axes, norm="ortho")
    return jnp.fft.irfftn(jnp.fft.rfftn(x, axes=axes) * 0.5, [x.shape[axis] for axis in axes], axes)


MATRIX_FUNCTIONS: dict[str, Callable[[Array, Array], Array]] = {
    "cholesky": lambda a, b: jnp.linalg.cholesky(a) @ b,
    "triangular": lambda a, b: jax.scipy.linalg.solve_triangular(a, b, lower=True),
    "solve": jnp.linalg.solve,
    "inverse": lambda a, b: jnp.linalg.inv(a) @ b,
    "determinant": lambda a, b: b + jnp.linalg.slogdet(a)[1][..., None, None],
    "qr": lambda a, b: jnp.abs(jnp.linalg.qr(a)[0]) @ b,
    "eigh": lambda a, b: jnp.abs(jnp.linalg.eigh(a)[1]) @ b,
    "svd": lambda a, b: jnp.abs(jnp.linalg.svd(a, full_matrices=False)[0]) @ b,
    "singular_values": lambda a, b: b * jnp.linalg.svd(a, compute_uv=False)[..., None],
}


@rule(2.5)
def factorize(scope: Scope, x: Array) -> Array:
    """One matrix for each row, or one for all."""
    function, x = MATRIX_FUNCTIONS[scope.pick(list(MATRIX_FUNCTIONS))], wide(x)
    is_batched = scope.pick([True, False])
    b = with_rank(x, 3)[:, :128] if is_batched else with_rank(x, 2)[:, :256].T
    spectrum = jnp.diag(jnp.arange(b.shape[-2], dtype=b.dtype) + 2)
    y = function(jnp.tanh((b @ b.mT.conj()).real / b.shape[-1]) / b.shape[-2] + spectrum, b)
    return y if is_batched else y.T
