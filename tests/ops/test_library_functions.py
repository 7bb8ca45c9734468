"""Functions of jax.numpy and its relatives, whose expansions mix ops in ways that nobody writes by hand."""

import jax
import jax.numpy as jnp
import pytest
from harness import check, integers, random
from jax import lax
from jax.experimental.ode import odeint
from jax.scipy import ndimage, signal, sparse, special

# Each takes a 13x21 matrix of normal floats and 21 integers in [0, 13).
FUNCTIONS = {
    "unique": lambda x, i: jnp.unique(i, size=13, return_counts=True, return_inverse=True),
    "histogram": lambda x, i: (jnp.histogram(x, 7, (-2, 2)), jnp.bincount(i, x[0], length=13)),
    "quantiles": lambda x, i: (jnp.median(x, 0), jnp.quantile(x, jnp.float32([0.1, 0.9]), 1)),
    "interp": lambda x, i: jnp.interp(x[0], jnp.sort(x[1]), x[2]),
    "padding_modes": lambda x, i: [jnp.pad(x, (2, 15), mode) for mode in ("edge", "reflect", "wrap", "mean")],
    "repeat": lambda x, i: (jnp.repeat(x, i, 1, total_repeat_length=99), jnp.kron(x[:2, :3], x)),
    "diagonals": lambda x, i: (jnp.diag(x[0], 2), jnp.trace(x, 3), jnp.triu(x, -1), x[jnp.tril_indices(13)]),
    "differences": lambda x, i: (jnp.diff(x, 2), jnp.gradient(x), jnp.cross(x[:, :3], x[:, 3:6]), jnp.unwrap(x * 4)),
    "covariance": lambda x, i: (jnp.corrcoef(x), jnp.nanstd(jnp.where(x > 1, jnp.nan, x), 1)),
    "bits": lambda x, i: (jnp.packbits(x > 0, 1), jnp.unpackbits(i.astype("uint8")), jnp.gcd(i, 12), jnp.frexp(x)),
    "polynomials": lambda x, i: (jnp.polyval(x[0, :5], x), jnp.convolve(x[0], x[1, :6]), jnp.vander(x[0], 4)),
    "resize": lambda x, i: [jax.image.resize(x, (30, 8), method) for method in ("nearest", "linear", "cubic")],
    "warp": lambda x, i: ndimage.map_coordinates(x, [x * 4 + 6, x[::-1] * 6 + 10], 1),
    "signals": lambda x, i: (signal.convolve2d(x, x[:3, :4]), signal.fftconvolve(x, x[:5, :2], "same")),
    "special": lambda x, i: [
        f(jnp.abs(x) + 0.1) for f in (special.gammaln, special.digamma, special.erfc, special.i0e)
    ],
    "embedding_gradient": lambda x, i: jax.grad(lambda x: special.logsumexp(jnp.tanh(x[i] * 2), 1).sum())(x),
    "sort_gradient": lambda x, i: jax.grad(lambda x: (jnp.sort(x) * i).sum() + lax.top_k(x, 3)[0].prod())(x),
    "hessian": lambda x, i: jax.hessian(lambda v: jnp.sin(x @ v).sum() * jnp.cumprod(v[:5]).sum())(x[0]),
    "sampling": lambda x, i: (
        jax.random.categorical(jax.random.key(i[0]), x),
        jax.random.permutation(jax.random.key(i[1]), 50),
        jax.random.randint(jax.random.key(i[2]), (3, 11), -5, 1000),
    ),
    "conjugate_gradient": lambda x, i: sparse.linalg.cg(x @ x.T + 9 * jnp.eye(13, dtype=x.dtype), x[:, 0], tol=1e-7)[0],
    "adaptive_ode": lambda x, i: odeint(lambda y, t: jnp.sin(y[::-1]) - y, x[0], jnp.linspace(0, 1, 4, dtype=x.dtype)),
    "matrix_power": lambda x, i: jnp.linalg.matrix_power(x[:, :13] / 4, 5),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_library_function(name):
    check(FUNCTIONS[name], random((13, 21)), integers(21, 0, 13))
