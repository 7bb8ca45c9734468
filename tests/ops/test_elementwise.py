"""Elementwise ops on every type, in lengths that leave a vector's tail."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import DTYPES, assert_each_close, check, check_exact, integers, random
from jax import lax

REAL = [name for name in DTYPES if not name.startswith("c")]


@pytest.mark.parametrize("shape", [(), (1,), (0, 3), (15,), (3, 17), (2, 3, 1, 5), (301, 517)], ids=str)
def test_shapes_with_broadcasts(shape):
    def chain(x, row, scalar):
        return jnp.where(x > row, x * scalar + row, jnp.tanh(x) - 1), x.astype(np.int8), x < scalar

    check(chain, random(shape), random(shape[-1:], seed=1), random(()))


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "f64", "c64", "c128"])
def test_functions(dtype):
    unary = [lax.exp, lax.expm1, lax.sin, lax.cos, lax.tanh, lax.logistic, lax.abs, lax.sign, lax.neg]
    of_positive = [lax.log, lax.log1p, lax.sqrt, lax.rsqrt]
    binary = [lax.add, lax.sub, lax.mul, lax.div, lambda x, y: lax.pow(y, x)]
    if dtype in REAL:
        unary += [lax.erf, lax.cbrt, lax.floor, lax.ceil, lax.round, jnp.rint, lax.atan, lax.sinh, lax.asinh]
        binary += [lax.rem, lax.atan2, lax.max, lax.min]

    def functions(x, y):
        return [f(x) for f in unary], [f(y) for f in of_positive], [f(x, y) for f in binary]

    x = random(77, dtype)
    check(functions, x, (np.abs(random(77, dtype, 1)) + 0.5).astype(x.dtype), compare=assert_each_close)


def test_activations_and_their_gradients():
    activations = jax.nn.gelu, jax.nn.silu, jax.nn.softplus, jax.nn.elu, jax.nn.relu6, jax.nn.log_sigmoid
    check(lambda x: [jax.vmap(jax.value_and_grad(f))(x) for f in activations], random(133) * 4)


@pytest.mark.parametrize("dtype", REAL)
def test_conversions_from(dtype):
    check_exact(lambda x: [x.astype(to) for to in DTYPES.values()], integers(35, 0, 100, dtype))


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_64_bit_division_is_exact_beside_every_multiple(dtype):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)

    def of_any_size():
        return rng.integers(limits.min, limits.max, 60_000, dtype, endpoint=True) >> rng.integers(0, 64, 60_000, dtype)

    a, b = of_any_size(), of_any_size()
    edges = np.array([limits.min, limits.min + 1, limits.max - 1, limits.max, 0, 1, 3, 2**53 + 1, 2**63 - 1], dtype)
    edges = np.concatenate([edges, -edges])
    multiples = a - a % np.where(b == 0, 1, b)
    a = np.concatenate([a, multiples, multiples - 1, multiples + 1, np.repeat(edges, len(edges))])
    b = np.concatenate([b, b, b, b, np.tile(edges, len(edges))])

    def divide(a, b):
        divisors = [b, b[7], *(dtype(d) for d in (3, 8, 1_000_000_007, limits.max, limits.min or 2**63))]
        return [op(a, d) for d in divisors for op in (lax.div, lax.rem)]

    check_exact(divide, a, b)
