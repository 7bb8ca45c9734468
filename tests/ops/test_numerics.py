"""The promises about special values. XLA:CPU breaks some of them, so the expected values are NumPy's or written out."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import (
    DTYPES,
    Program,
    assert_close,
    assert_each_close,
    assert_equal,
    assert_identical,
    random,
    run,
    run_text,
)
from jax import lax

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FLOATS = ["f16", "bf16", "f32", "f64"]
INTEGERS = ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"]


def special_values(dtype):
    dtype = DTYPES[dtype]
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        values = [0, 1, 7, info.bits - 1, info.bits, info.max] + (
            [-1, info.min] if info.min else [info.max // 2 + 1, 2]
        )
        return np.array(values, dtype)
    info = jnp.finfo(dtype)
    return np.array([0.0, -0.0, 1.0, -2.5, info.smallest_subnormal, info.max, -np.inf, np.nan], dtype)


def all_pairs(values):
    return [grid.ravel() for grid in np.meshgrid(values, values)]


def run_folded_too(function, *inputs):
    """Runs `function` in kernels, and requires the same of the constant folder, which gets the inputs as constants."""
    results = run(lambda *arrays: (function(*arrays), function(*map(jnp.asarray, inputs))), *inputs)
    in_kernels, folded = results[: len(results) // 2], results[len(results) // 2 :]
    assert_identical(folded, in_kernels)
    return in_kernels


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_arithmetic_keeps_special_values(dtype):
    def arithmetic(np, x, y):
        unary = [f(x) for f in (np.sqrt, np.abs, np.negative, np.floor, np.ceil, np.rint)]
        return [x + y, x - y, x * y, x / y, np.fmod(x, y), x < y, x <= y, x == y, x != y, *unary]

    x, y = all_pairs(special_values(dtype))
    assert_identical(run_folded_too(lambda x, y: arithmetic(jnp, x, y), x, y), arithmetic(np, x, y))


@pytest.mark.parametrize("dtype", FLOATS)
def test_no_rewrite_changes_special_values(dtype):
    x = special_values(dtype)
    zero, one, three = np.array([0, 1, 3], x.dtype)

    def tempting(x):
        return [x + zero, zero - x, x * zero, x - x, x / x, x == x, x * one, x / three, (x + one) - one, ~(x < one)]

    assert_identical(run(tempting, x), tempting(x))


def test_inverse_functions_do_not_cancel():
    got = run(lambda x: (jnp.log(jnp.exp(x)), jnp.exp(jnp.log(x)), jnp.sqrt(x) ** 2), np.float32([-200, 1, np.inf]))
    assert_close(got, np.float32([[-np.inf, 1, np.inf], [np.nan, 1, np.inf], [np.nan, 1, np.inf]]))


def test_narrowing_is_not_skipped():
    x = np.float32([1.001, 1e-10, 1e10])
    assert_identical(
        run(lambda x: x.astype(np.float16).astype(np.float32), x), [x.astype(np.float16).astype(np.float32)]
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_max_and_min_propagate_nan_and_order_zeros(dtype):
    def array(values):
        return np.array(values, DTYPES[dtype])

    x, y = array([np.nan, 1, 0.0, -0.0]), array([1, np.nan, -0.0, 0.0])
    got = run_folded_too(lambda x, y: (lax.max(x, y), lax.min(x, y)), x, y)
    assert_identical(got, [array([np.nan, np.nan, 0.0, 0.0]), array([np.nan, np.nan, -0.0, -0.0])])


@pytest.mark.parametrize("size", [5, 67, 200_003])
def test_reductions_find_a_nan_anywhere(size):
    x = random((4, size))
    x[0, 0] = x[1, size // 2] = x[1, -1] = x[2, -1] = np.nan

    def reductions(x):
        return [f(y, axis=axis) for y, axis in ((x, 1), (x, 0)) for f in (jnp.max, jnp.min, jnp.argmax, jnp.argmin)]

    assert_equal(run(reductions, x), [f(x, axis) for axis in (1, 0) for f in (np.max, np.min, np.argmax, np.argmin)])


def test_argmax_takes_the_first_of_equals():
    x = np.zeros((3, 100_001), np.float32)
    x[1, [77, 90_000]] = 1
    x[2] = -np.inf
    assert_equal(run(lambda x: x.argmax(1), x), [np.int64([0, 77, 0])])


def test_sort_puts_nan_last_and_keeps_zeros_in_order():
    x = np.float32([np.nan, 0.0, -np.inf, -0.0, 1e-45, -np.nan, np.inf, 0.0, -1e-45])
    assert_identical(
        run(lambda x: (jnp.sort(x), jnp.argsort(x)), x), [np.sort(x, stable=True), np.argsort(x, stable=True)]
    )


def test_subnormals_survive_sums_products_and_threads():
    tiny = np.finfo(np.float32).smallest_subnormal
    x = np.full((300, 400), tiny)
    got = run(lambda x, ones: (x + x, x.sum(1), x @ ones, jnp.cumsum(x, 1)), x, np.ones((400, 50), np.float32))
    assert_identical(got, [x + x, x.sum(1), np.full((300, 50), tiny * 400), np.cumsum(x, 1)])


def test_functions_of_subnormals():
    x = np.float32([1e-40, -1e-40, -0.0])
    odd = [jnp.sin, jnp.tanh, jnp.expm1, jnp.log1p]
    assert_identical(run(lambda x: [f(x) for f in odd], x), [x] * len(odd))
    assert_each_close(run(lambda x: jnp.log(x), x), [np.log(x)])


@pytest.mark.parametrize("size", [1, 3, 20_001])
def test_huge_angles_are_almost_correctly_rounded(size):
    x = (np.exp2(np.linspace(18.001, 127.99, size)) * (-1) ** np.arange(size)).astype(np.float32)
    x[0] = 16367173 * 2.0**72  # of all f32, the nearest to a multiple of pi / 2
    got = run(lambda x: (jnp.sin(x), jnp.cos(x), jnp.tan(x)), x)
    for values, function in zip(got, (np.sin, np.cos, np.tan), strict=True):
        exact = function(x.astype(np.float64))
        assert (abs(values - exact) / np.spacing(abs(exact).astype(np.float32))).max() < 0.55


def test_infinity_in_a_product_stays_in_its_row():
    a, b = np.ones((13, 21), np.float32), np.ones((21, 19), np.float32)
    a[12, 20], b[20, 18] = np.inf, 0
    want = np.full((13, 19), 21, np.float32)
    want[:, 18], want[12], want[12, 18] = 20, np.inf, np.nan
    assert_equal(run(jnp.matmul, a, b), [want])


@pytest.mark.parametrize("shape", [(7,), (4, 33), (300, 515)], ids=str)
def test_softmax_of_huge_scaled_logits(shape):
    x, scale = random(shape) * np.float32(1e12), np.float32(0.3)
    winners = (x == x.max(-1, keepdims=True)).astype(np.float32)
    assert_equal(run(lambda x: jax.nn.softmax(x * scale), x), [winners])
    assert_equal(run(lambda x, bias: jax.nn.softmax(x * scale + bias), x, random(shape, seed=1)), [winners])


def wrapped(values, dtype):
    return np.array([value % 2**64 for value in values], np.uint64).astype(dtype)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_arithmetic_wraps_and_never_traps(dtype):
    x, y = all_pairs(special_values(dtype))
    bits = np.iinfo(x.dtype).bits

    def quotient(a, b):
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else -1

    def signed(a):
        return (a + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)

    meanings = {
        lax.add: lambda a, b: a + b,
        lax.sub: lambda a, b: a - b,
        lax.mul: lambda a, b: a * b,
        lax.max: max,
        lax.div: quotient,
        lax.rem: lambda a, b: a - b * quotient(a, b),
        lax.shift_left: lambda a, b: a << min(b % 2**bits, bits),
        lax.shift_right_logical: lambda a, b: a % 2**bits >> min(b % 2**bits, bits),
        lax.shift_right_arithmetic: lambda a, b: signed(a) >> min(b % 2**bits, bits),
        (lambda x, y: lax.clz(x)): lambda a, b: bits - (a % 2**bits).bit_length(),
        (lambda x, y: lax.population_count(x)): lambda a, b: (a % 2**bits).bit_count(),
    }
    want = [wrapped(map(meaning, x.tolist(), y.tolist()), x.dtype) for meaning in meanings.values()]
    assert_equal(run_folded_too(lambda x, y: [f(x, y) for f in meanings], x, y), want)


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_to_integer_saturates(dtype):
    x = np.array([np.nan, np.inf, -np.inf, -0.9, 2.9, -200, 300, 6e4, 2.0**31, -(2.0**63), 2.0**64], DTYPES[dtype])

    def saturated(to):
        info = np.iinfo(to)
        return np.array([0 if v != v else int(min(max(v, info.min), info.max)) for v in map(float, x)], to)

    targets = [DTYPES[name] for name in INTEGERS]
    assert_equal(run_folded_too(lambda x: [x.astype(to) for to in targets], x), [saturated(to) for to in targets])


@pytest.mark.parametrize("dtype", ["i32", "u32", "i64", "u64", "f64"])
def test_conversions_round_once(dtype):
    # Just above a tie of bf16, of f16 and of f32, by less than the next wider type can tell.
    x = np.array([2**30 + 2**22 + 1, 2**11 + 1 + 2**-30, 2**60 + 2**36 + 1 if dtype[1:] == "64" else 0], object)
    x = x.astype(DTYPES[dtype])
    got = run_folded_too(lambda x: [x.astype(DTYPES[to]) for to in ("bf16", "f16", "f32")], x)
    assert float(got[0][0]) == 2**30 + 2**23
    assert_equal(got[1:], [x.astype(np.float16), x.astype(np.float32)])


@pytest.mark.parametrize("dtype", INTEGERS)
def test_indices_out_of_range(dtype):
    x, indices = np.arange(300, dtype=np.float32), special_values(dtype)
    index, count = dtype.replace("u", "ui"), len(indices)
    # Written as text, since JAX would bring the indices into range itself.
    text = f"""
    func.func @main(%x: tensor<300xf32>, %i: tensor<{count}x{index}>, %ones: tensor<{count}x3xf32>)
        -> (tensor<{count}x3xf32>, tensor<300xf32>) {{
      %0 = "stablehlo.gather"(%x, %i) <{{slice_sizes = array<i64: 3>,
          dimension_numbers = #stablehlo.gather<offset_dims = [1], start_index_map = [0], index_vector_dim = 1>}}>
          : (tensor<300xf32>, tensor<{count}x{index}>) -> tensor<{count}x3xf32>
      %1 = "stablehlo.scatter"(%x, %i, %ones) <{{scatter_dimension_numbers = #stablehlo.scatter<
          update_window_dims = [1], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}}> ({{
      ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %sum = stablehlo.add %a, %b : tensor<f32>
        stablehlo.return %sum : tensor<f32>
      }}) : (tensor<300xf32>, tensor<{count}x{index}>, tensor<{count}x3xf32>) -> tensor<300xf32>
      return %0, %1 : tensor<{count}x3xf32>, tensor<300xf32>
    }}"""
    starts = [min(max(i, 0), 297) for i in indices.tolist()]
    windows, scattered = np.stack([x[start : start + 3] for start in starts]), x.copy()
    for i in indices.tolist():
        if 0 <= i <= 297:
            scattered[i : i + 3] += 1
    assert_equal(run_text(text, [x, indices, np.ones((count, 3), np.float32)]), [windows, scattered])

    def slice_and_update(x, i):
        options = dict(allow_negative_indices=False)
        return lax.dynamic_slice(x, (i,), (3,), **options), lax.dynamic_update_slice(x, -x[1:4], (i,), **options)

    updated = np.stack([np.concatenate([x[:start], -x[1:4], x[start + 3 :]]) for start in starts])
    assert_equal(run(lambda x, i: lax.map(lambda i: slice_and_update(x, i), i), x, indices), [windows, updated])


@pytest.mark.parametrize("size", [6, 100, 300_000])
def test_update_that_overlaps_its_source(size):
    def shifts(x):
        y = x * 2
        return y.at[1:].set(y[:-1]), lax.fori_loop(0, 2, lambda i, y: y.at[1:].set(y[:-1]), x)

    x = random(size)
    assert_equal(run(shifts, x), [np.concatenate([x[:1], x[:-1]]) * 2, np.concatenate([x[:1], x[:1], x[:-2]])])


def test_long_sums_stay_accurate():
    x = np.full(20_000_000, 0.1, np.float32)
    assert_close(run(jnp.sum, x), [np.float32(x.sum(dtype=np.float64))])


def test_thread_count_changes_no_bit():
    def heavy(x, i):
        flat = x.ravel()
        products = x @ x.T, x.T @ x[:, 0], flat @ flat, flat.reshape(3, -1) @ flat.reshape(-1, 3)
        sums = x.sum(), x.sum(0), x.sum(1), jnp.cumsum(flat), jax.ops.segment_sum(x, i, 5)
        return products, sums, jax.nn.softmax(x), jnp.fft.rfft(x)

    program = Program(heavy, random((603, 1001)), np.arange(603) % 5)
    alone = program.run(threads=1)
    for threads in (2, 3, 8):
        assert_identical(program.run(threads), alone)
