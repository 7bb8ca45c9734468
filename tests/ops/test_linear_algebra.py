"""Fourier transforms, Cholesky factors and triangular solves."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import check, random
from jax import lax


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@pytest.mark.parametrize("shape", [(1,), (2,), (3, 15), (2, 97), (5, 360), (130, 1024), (2, 3, 1001)], ids=str)
def test_fft_lengths(shape, dtype):
    def transforms(x, y):
        z = lax.complex(x, y)
        return jnp.fft.fft(z), jnp.fft.ifft(z), jnp.fft.rfft(x), jnp.fft.irfft(jnp.fft.rfft(y) * 2, shape[-1])

    check(transforms, random(shape, dtype), random(shape, dtype, 1))


def test_fft_of_several_dimensions():
    def transforms(x):
        spectrum = jnp.fft.rfft2(x)
        return spectrum, jnp.fft.irfft2(spectrum, x.shape[1:]), jnp.fft.fftn(x), jnp.fft.ifft(x, axis=0)

    check(transforms, random((6, 10, 7)))


@pytest.mark.parametrize("size", [6, 300])
def test_routines_leave_what_is_still_needed(size):
    def routines(x, y):
        spectrum = lax.complex(2 * x, 2 * x)
        a = x @ x.T / size + jnp.eye(size, dtype=x.dtype)
        factor = lax.linalg.cholesky(a, symmetrize_input=False)
        filtered = lax.fori_loop(0, 3, lambda i, z: z * i + jnp.fft.irfft2(spectrum)[:, :size], y)
        turned = lax.fori_loop(0, 3, lambda _, z: jnp.fft.fft2(z) / size, spectrum)
        solved = lax.linalg.triangular_solve(factor, factor, left_side=True, lower=True)
        return filtered, turned, solved + a, jnp.fft.irfft2(lax.complex(x, y))

    check(routines, random((size, size)), random((size, size), seed=1))


def positive_definite(shape, dtype):
    x = random(shape + shape[-1:], dtype)
    return x @ x.conj().swapaxes(-1, -2) / max(shape[-1], 1) + np.eye(shape[-1], dtype=x.dtype)


@pytest.mark.parametrize(
    "shape, dtype",
    [((1,), "f32"), ((0, 3), "f32"), ((50, 3), "f32"), ((2, 3, 17), "f64"), ((301,), "f32"), ((2, 35), "c64")],
    ids=str,
)
def test_cholesky_and_solve(shape, dtype):
    def solve(a, b):
        factor = jnp.linalg.cholesky(a)
        return factor, jax.scipy.linalg.cho_solve((factor, True), b)

    check(solve, positive_definite(shape, dtype), random(shape + (5,), dtype))


def test_cholesky_of_an_indefinite_matrix_is_nan():
    check(jnp.linalg.cholesky, np.float32([[[1, 2], [2, 1]], [[2, 1], [1, 2]]]))


@pytest.mark.parametrize("size, dtype", [(3, "f32"), (70, "f64"), (9, "c64")])
def test_triangular_solve_options(size, dtype):
    def solves(a, b):
        names = "left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal"
        options = [dict(zip(names, flags, strict=True)) for flags in itertools.product([False, True], repeat=5)]
        return [lax.linalg.triangular_solve(a, b if flags["left_side"] else b.T, **flags) for flags in options]

    check(solves, positive_definite((size,), dtype), random((size, 4), dtype))


def test_gradient_through_a_factorization():
    def likelihood(a, y):
        return jax.scipy.stats.multivariate_normal.logpdf(y, jnp.zeros_like(y), a)

    check(jax.value_and_grad(likelihood, (0, 1)), positive_definite((21,), "f64"), random(21, "f64"))
