"""Reductions, normalizations, pooling and cumulative ops."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import DTYPES, check, check_exact, integers, random
from jax import lax

SHAPES_AND_AXES = [
    ((1,), (0,)),
    ((7,), (0,)),
    ((300_001,), (0,)),
    ((3, 17), (1,)),
    ((1031, 3), (1,)),
    ((1031, 3), (0,)),
    ((517, 259), (0,)),
    ((517, 259), (1,)),
    ((2, 70_001), (1,)),
    ((5, 7, 9), (0, 2)),
    ((33, 65, 19), (1,)),
    ((33, 65, 19), (0, 1, 2)),
    ((4, 1, 5), (1,)),
    ((3, 9, 11, 21), (0, 1, 2)),
]


@pytest.mark.parametrize("shape, axes", SHAPES_AND_AXES, ids=str)
def test_shapes(shape, axes):
    def reductions(x):
        return jnp.abs(x).sum(axes), x.max(axes), x.var(axes), x.argmin(axes[-1]), (x > 2).any(axes)

    check(reductions, random(shape))


@pytest.mark.parametrize("dtype", DTYPES)
def test_types(dtype):
    def reductions(x):
        ordered = [] if dtype.startswith("c") else [jnp.max, jnp.min, jnp.argmax]
        return [f(x, axis) for axis in (0, 1) for f in [jnp.sum, *ordered]], jnp.prod(x[:, :3], 1)

    check(reductions, random((21, 75), dtype))


def test_empty_reductions_give_their_initial_value():
    check_exact(lambda x: (x.sum(1), x.prod(1), x.max(1, initial=-3), x.sum(0), (x > 0).all()), random((3, 0)))


def test_bitwise_reductions():
    reductions = lax.reduce_and, lax.reduce_or, lax.reduce_xor
    check_exact(lambda x: [f(x, (axis,)) for f in reductions for axis in (0, 1)], random((3, 131), "u32"))


def test_several_operands_with_a_custom_combiner():
    def extremes(a, b):
        return jnp.minimum(a[0], b[0]), jnp.maximum(a[1], b[1]), a[2] + b[2]

    inits = np.float32(np.inf), np.int8(-128), np.int64(0)
    inputs = [random((45, 67), dtype) for dtype in ("f32", "i8", "i64")]
    check_exact(lambda *xs: [lax.reduce(xs, inits, extremes, (axis,)) for axis in (0, 1)], *inputs)


@pytest.mark.parametrize("shape, axis", [((3, 1), 1), ((5, 13), 1), ((301, 515), 1), ((67, 35), 0), ((6, 19, 5), 1)])
def test_softmax_and_layer_norm_with_gradients(shape, axis):
    def normalized(x, weights):
        centered = x - x.mean(axis, keepdims=True)
        y = centered * lax.rsqrt((centered**2).mean(axis, keepdims=True) + 1e-5) * weights
        return jax.nn.softmax(y, axis) + jax.nn.log_softmax(x, axis)

    def both_ways(x, weights):
        y, pull_back = jax.vjp(normalized, x, weights)
        return y, pull_back(x)

    check(both_ways, random(shape), random(shape[-1:]))


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f64"])
def test_softmax_types(dtype):
    check(jax.nn.softmax, random((9, 45), dtype))


POOLS = {
    "halving": ((2, 12, 10, 19), (1, 2, 2, 1), (1, 2, 2, 1), "VALID"),
    "overlapping": ((2, 13, 11, 5), (1, 3, 3, 1), (1, 2, 2, 1), "SAME"),
    "channels_first": ((2, 3, 17, 35), (1, 1, 3, 2), (1, 1, 1, 2), ((0, 0), (0, 0), (2, 1), (0, 1))),
    "with_gaps": ((50,), (2,), (5,), "VALID"),
    "moving": ((3, 401), (1, 25), (1, 1), "SAME"),
    "large": ((4, 57, 55, 24), (1, 3, 3, 1), (1, 2, 2, 1), "SAME"),
}


@pytest.mark.parametrize("name", POOLS)
def test_pooling_and_its_gradient(name):
    shape, *window = POOLS[name]

    def both_ways(x, init, combine):
        y, pull_back = jax.vjp(lambda x: lax.reduce_window(x, init, combine, *window), x)
        return y, pull_back(y)

    # Few distinct values, so that windows hold ties.
    x = integers(shape, -4, 5, "f32")
    check_exact(lambda x: (both_ways(x, -np.inf, lax.max), both_ways(x, 0.0, lax.add)), x)


@pytest.mark.parametrize("size", [1, 2, 5])
@pytest.mark.parametrize("combine, init", [(lax.max, 2), (lax.add, 0)])
def test_windows_that_are_longer_than_their_axis(combine, init, size):
    def pool(x, stride, padding, spread, dilation):
        return lax.reduce_window(x, np.int32(init), combine, (7,), (stride,), (padding,), (spread,), (dilation,))

    cases = [(1, (3, 3), 1, 1), (2, (9, 7), 1, 2), (3, (0, 12), 2, 1), (1, (19, 0), 3, 3), (9, (8, 0), 1, 1)]
    check_exact(lambda x: [pool(x, *case) for case in cases], integers(size, -9, 9))


def test_dilated_window():
    def pool(x):
        return lax.reduce_window(x, np.int32(0), lax.add, (2, 3), (1, 2), ((1, 0), (2, 2)), (2, 1), (3, 2))

    check_exact(pool, random((9, 23), "i32"))


@pytest.mark.parametrize(
    "shape, axis",
    [((1,), 0), ((0, 3), 0), ((19,), 0), ((100_003,), 0), ((131, 517), 1), ((131, 517), 0), ((3, 9, 5), 1)],
)
def test_cumulative_shapes(shape, axis):
    def scans(x):
        return [f(x, axis, reverse=reverse) for f in (lax.cumsum, lax.cummax) for reverse in (False, True)]

    check_exact(scans, integers(shape, -50, 50, "f32"))


@pytest.mark.parametrize("dtype", ["i8", "u32", "i64", "f64", "c64"])
def test_cumulative_types(dtype):
    check(lambda x: (lax.cumsum(x, 1), lax.cumprod(x, 0)), random((5, 43), dtype))


def test_cumulative_logsumexp_and_associative_scan():
    def scans(x):
        return lax.cumlogsumexp(x, 1), lax.associative_scan(lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), (x / 2, x))

    check(scans, random((11, 37)))


@pytest.mark.parametrize("strides", [(1, 1, 1), (2, 7, 3)])
@pytest.mark.parametrize("combine, init", [(lax.max, -np.inf), (lax.max, 2.0), (lax.add, 0.0)])
def test_large_windows_go_one_dimension_at_a_time(combine, init, strides):
    def pool(x):
        return lax.reduce_window(x, np.float32(init), combine, (3, 7, 5), strides, ((1, 1), (3, 0), (0, 6)), (1, 1, 2))

    check_exact(pool, integers((9, 30, 20), -9, 9, "f32"))
