"""Special and complex functions, against SciPy and NumPy in a wider type where there is one."""

import ctypes

import jax
import jax.numpy as jnp
import jax.scipy.special as special
import numpy as np
import pytest
import scipy.special
from harness import DTYPES, run_text
from jax import lax

SIZES = np.concatenate([np.geomspace(1e-30, 1e30, 61), np.linspace(0.013, 12, 200)])
REALS = np.concatenate([SIZES, -SIZES, [0, 1, np.inf, np.nan]])
FRACTIONS = np.concatenate([np.linspace(-1, 1, 201), 1 - np.geomspace(1e-16, 0.1, 40), SIZES[:30], [1.5, np.nan]])


def digamma(x):
    """SciPy's own reflection loses digits just below each pole."""
    return np.where(
        x < 0, scipy.special.digamma(1 - x) - np.pi / np.tan(np.pi * (x - np.round(x))), scipy.special.digamma(x)
    )


def libm_lgamma(x):
    """SciPy's loses digits near its zeros."""
    return np.vectorize(ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(("lgamma", ctypes.CDLL("libm.so.6"))))(x)


def erf_inv(x):
    """In f32 the aim is XLA's values, so that a seed gives the same samples; near 1 they are not the nearest ones."""
    return np.asarray(lax.erf_inv(x)) if x.dtype == np.float32 else scipy.special.erfinv(x)


# The function, its reference, its arguments, and the size below which its error is absolute.
REAL_FUNCTIONS = {
    "acos": (lax.acos, np.arccos, FRACTIONS, 0),
    "acosh": (lax.acosh, np.arccosh, REALS, 0),
    "asin": (lax.asin, np.arcsin, FRACTIONS, 0),
    "asinh": (lax.asinh, np.arcsinh, REALS, 0),
    "atan": (lax.atan, np.arctan, REALS, 0),
    "atanh": (lax.atanh, np.arctanh, FRACTIONS, 0),
    "bessel_i1e": (lax.bessel_i1e, scipy.special.i1e, REALS, 0),
    "cosh": (lax.cosh, np.cosh, REALS * 7.4, 0),
    "digamma": (lax.digamma, digamma, np.concatenate([SIZES, -SIZES[61:-1]]), 10),
    "digamma near its zero": (lax.digamma, scipy.special.digamma, 1.4616321449683623 + (SIZES[:61] - 1e-9) / 4, 0),
    "erf_inv": (lax.erf_inv, erf_inv, FRACTIONS, 0),
    "erfc": (lax.erfc, scipy.special.erfc, np.round(REALS * 1024) / 1024, 0),
    "lgamma": (lax.lgamma, scipy.special.gammaln, REALS, 10),
    "lgamma of positive numbers": (lax.lgamma, libm_lgamma, SIZES, 0),
    "sinh": (lax.sinh, np.sinh, REALS * 7.4, 0),
    "trigamma": (lambda x: special.polygamma(1, x), lambda x: scipy.special.polygamma(1, x), SIZES, 0),
    "zeta": (lambda q: lax.zeta(q.dtype.type(3), q), lambda q: scipy.special.zeta(3, q), REALS[322:-5], 10),
}


def run(function, x):
    """From the text that holds chlo ops: an export holds their decompositions instead."""
    return run_text(jax.jit(function).trace(x).lower(lowering_platforms=("ferry",)).as_text(), [x])


def assert_within_ulps(got, want, ulps, floor=0):
    info = np.finfo(got.dtype)
    want = want.astype(got.dtype)
    np.testing.assert_allclose(got, want, rtol=ulps * info.eps, atol=ulps * max(floor * info.eps, info.tiny * info.eps))


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@pytest.mark.parametrize("name", REAL_FUNCTIONS)
@np.errstate(all="ignore")
def test_real_function(name, dtype):
    function, reference, x, floor = REAL_FUNCTIONS[name]
    x = x.astype(DTYPES[dtype])
    assert_within_ulps(run(function, x)[0], reference(x if reference is erf_inv else x.astype(np.float64)), 8, floor)


COMPLEX_FUNCTIONS = "abs arccos arccosh arcsin arcsinh arctan arctanh cos cosh exp log sin sinh sqrt tan tanh".split()


@pytest.mark.parametrize("dtype", ["c64", "c128"])
@pytest.mark.parametrize("name", COMPLEX_FUNCTIONS)
@np.errstate(all="ignore")
def test_complex_function(name, dtype):
    info = np.finfo(DTYPES[dtype])
    sizes = np.array([info.tiny, info.eps, 0.1, 0.6, 0.8, 1 - info.eps, 1, 1.5, 7, 30, 80], info.dtype)
    if name.startswith(("a", "log", "sqrt")):
        sizes = np.append(sizes, [np.sqrt(info.max) * 2, info.max / 2])
    parts = np.concatenate([sizes, -sizes])
    z = (parts[:, None] + 1j * parts).astype(DTYPES[dtype])
    got, want = run(getattr(jnp, name), z)[0], getattr(np, name)(z.astype(np.clongdouble))
    for part in (np.real, np.imag):
        assert_within_ulps(part(got), part(want), 8)
