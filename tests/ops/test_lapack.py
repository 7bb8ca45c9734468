"""The LAPACK custom calls of programs that JAX exports for the CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import assert_close, assert_identical, random, run_text
from jax._src.lax.linalg import geqp3
from jax.lax import linalg

TYPES = ["f32", "f64", "c64", "c128"]
SHAPES = [(1, 1), (2, 3, 4, 4), (2, 9, 5), (5, 9), (53, 53)]
# The targets that JAX exports only on request.
UNSTABLE = [
    jax.export.DisabledSafetyCheck.custom_call(target)
    for target in [
        "tridiagonal_solve_perturbed_ffi",
        *(f"lapack_{t}{f}_ffi" for t in "sdcz" for f in ("geqp3", "gesvd")),
    ]
]


def run(function, *inputs, threads=None):
    flat = jax.jit(lambda *arrays: jax.tree.leaves(function(*arrays)))
    text = jax.export.export(flat, platforms=["cpu"], disabled_checks=UNSTABLE)(*inputs).mlir_module()
    assert "_ffi(" in text
    return run_text(text, inputs, threads)


def check(function, *inputs):
    assert_close(run(function, *inputs), jax.tree.leaves(jax.jit(function)(*inputs)))


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def well_conditioned(shape, dtype):
    a = random(shape, dtype)
    return a + 3 * shape[-1] ** 0.5 * np.eye(*shape[-2:], dtype=a.dtype)


def identity_like(a):
    return np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape)


@pytest.mark.parametrize("dtype", TYPES)
def test_cholesky(dtype):
    a = well_conditioned((3, 20, 20), dtype)
    a = a @ adjoint(a)
    a[1, 7, 7] = -1
    check(lambda a: (jnp.linalg.cholesky(a), jnp.linalg.cholesky(a, upper=True)), a)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("left", [False, True])
def test_triangular_solve(dtype, left):
    def solves(a, b):
        return [
            linalg.triangular_solve(a, b, left_side=left, lower=lower, transpose_a=t, conjugate_a=c, unit_diagonal=unit)
            for lower in (False, True)
            for t, c, unit in [(False, False, False), (True, False, True), (True, True, False), (False, True, True)]
        ]

    check(solves, well_conditioned((2, 14, 14), dtype) / 8, random((2, 14, 3) if left else (2, 3, 14), dtype))


@pytest.mark.parametrize("dtype", TYPES)
def test_lu_has_lapacks_pivots(dtype):
    check(lambda *arrays: [linalg.lu(a) for a in arrays], *(random(shape, dtype) for shape in SHAPES))


@pytest.mark.parametrize("dtype", TYPES)
def test_solve_inverse_and_determinant(dtype):
    def uses_of_lu(a, b):
        return (
            jnp.linalg.solve(a, b),
            jnp.linalg.inv(a),
            jnp.linalg.slogdet(a),
            jnp.linalg.det(jnp.ones_like(a) * a[:, :1, :1].real),
        )

    check(uses_of_lu, well_conditioned((2, 30, 30), dtype)[:, ::-1], random((2, 30, 4), dtype))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("mode", ["reduced", "complete", "raw"])
def test_qr_has_lapacks_signs(dtype, mode):
    arrays = [well_conditioned(shape, dtype)[..., ::-1, :] for shape in SHAPES]
    check(lambda *arrays: [jnp.linalg.qr(a, mode) for a in arrays], *arrays, np.eye(3, dtype=arrays[0].dtype))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (6, 2), (2, 5)])
def test_small_matrices_that_share_vectors_stay_apart(dtype, shape):
    a = random((37, *shape), dtype)
    a[3], a[4], a[5] = 0, np.eye(*shape), np.triu(a[5])
    a[6, :, 0] = -2

    def factor(a):
        return linalg.lu(a), jnp.linalg.qr(a, "raw"), jnp.linalg.qr(a, "complete")

    check(factor, a)
    clean = run(factor, a)
    a[1, 0, 0], a[20, -1, 0] = np.nan, np.inf
    assert_identical(*([np.delete(x, [1, 20], 0) for x in results] for results in (run(factor, a), clean)))


@pytest.mark.parametrize("dtype", TYPES)
def test_tridiagonal_solve(dtype):
    lower, upper = random((2, 12), dtype, seed=1), random((2, 12), dtype, seed=2)
    lower[:, 0] = upper[:, -1] = 0
    lower[:, 5] = 9
    check(linalg.tridiagonal_solve, lower, random((2, 12), dtype) + 4, upper, random((2, 12, 3), dtype))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("lower", [False, True])
def test_eigh_reads_one_triangle(dtype, lower):
    def eigh(a):
        return linalg.eigh(a, lower=lower, symmetrize_input=False)

    a = random((2, 19, 19), dtype)
    vectors, values = run(eigh, a)
    xla_vectors, xla_values = (np.asarray(x) for x in eigh(a))
    np.testing.assert_array_equal(run(lambda a: eigh(a)[1], a)[0], values)
    assert_close(
        [values, vectors * values[:, None] @ adjoint(vectors), adjoint(vectors) @ vectors],
        [xla_values, xla_vectors * xla_values[:, None] @ adjoint(xla_vectors), identity_like(a)],
    )


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(2, 7, 4), (18, 25), (2, 70, 27), (17, 90)])
def test_svd(dtype, shape):
    a, k = random(shape, dtype), min(shape[-2:])
    check(lambda a: (jnp.linalg.svd(a, compute_uv=False), jnp.linalg.pinv(a)), a)
    check(lambda a: linalg.svd(a, compute_uv=False, algorithm=linalg.SvdAlgorithm.QR), a)
    u, s, vh = run(jnp.linalg.svd, a)
    products = [adjoint(u) @ u, vh @ adjoint(vh)]
    assert_close([u[..., :k] * s[..., None, :] @ vh[..., :k, :], *products], [a, *map(identity_like, products)])


@pytest.mark.parametrize("dtype", TYPES)
def test_eig(dtype):
    a = random((2, 11, 11), dtype)
    values, left, right, _, right_alone, values_alone = run(
        lambda a: (linalg.eig(a), jnp.linalg.eig(a), jnp.linalg.eigvals(a)), a
    )
    assert_close([values_alone, right_alone], [values, right])
    assert_close([a @ right, adjoint(left) @ a], [right * values[:, None], values[..., None] * adjoint(left)])
    expected = np.asarray(jnp.linalg.eigvals(a))
    nearest = np.abs(expected[..., None] - values[:, None]).argmin(-1)
    assert_close([np.take_along_axis(values, nearest, -1)], [expected])


@pytest.mark.parametrize("dtype", TYPES)
def test_pivoted_qr_has_lapacks_order(dtype):
    def factor(*arrays):
        fixed = jnp.zeros(9, np.int32).at[4].set(1).at[7].set(1)
        return [linalg.qr(a, pivoting=True) for a in arrays], geqp3(arrays[3], fixed)

    check(factor, *(random(shape, dtype) for shape in SHAPES))


@pytest.mark.parametrize("dtype", TYPES)
def test_hessenberg_and_tridiagonal_forms(dtype):
    def reduce(*arrays):
        return [[linalg.hessenberg(a), linalg.tridiagonal(a), linalg.tridiagonal(a, lower=False)] for a in arrays]

    check(reduce, *(random(shape, dtype) for shape in [(1, 1), (2, 3, 2, 2), (2, 9, 9)]))
    a = random((37, 37), dtype)
    h, q = run(lambda a: jax.scipy.linalg.hessenberg(a, calc_q=True), a)
    assert_close([q @ h @ adjoint(q), adjoint(q) @ q], [a, identity_like(a)])


@pytest.mark.parametrize("dtype", TYPES)
def test_schur(dtype):
    a = random((2, 21, 21), dtype)
    t, u = run(linalg.schur, a)
    assert_close([u @ t @ adjoint(u), adjoint(u) @ u], [a, identity_like(a)])
    assert not np.tril(t, -1 if dtype[0] == "c" else -2).any()
    for item, i in np.argwhere(t.diagonal(-1, 1, 2)):
        (p, q), (r, s) = t[item, i : i + 2, i : i + 2]
        assert p == s and q * r < 0


HARD_SPECTRA = {
    "random": lambda a: a,
    "cyclic": lambda a: np.roll(np.eye(len(a), dtype=a.dtype), 1, 0),
    "low_rank": lambda a: a[:, :3] @ a[:3],
    "graded": lambda a: a * np.logspace(0, -12, len(a)),
    "two_clusters": lambda a: a @ np.diag(np.arange(len(a)) % 2) @ np.linalg.inv(a),
    "triangular_but_one": lambda a: np.triu(a) + np.eye(len(a), k=1 - len(a)),
}


@pytest.mark.parametrize("dtype", ["f64", "c128"])
@pytest.mark.parametrize("kind", HARD_SPECTRA)
def test_schur_with_early_deflation(dtype, kind):
    a = np.stack([HARD_SPECTRA[kind](random((150, 150), dtype))] * 2)
    t, u, values = run(lambda a: (linalg.schur(a), jnp.linalg.eigvals(a)), a)
    assert np.linalg.norm(u @ t @ adjoint(u) - a) < 150 * np.finfo(float).eps * np.linalg.norm(a)
    assert_close([adjoint(u) @ u], [identity_like(a)])
    assert not np.tril(t, -1 if dtype[0] == "c" else -2).any()
    for value in values[0, ::15]:
        assert np.linalg.svdvals(a[0] - value * np.eye(150))[-1] < 1e-12 * np.linalg.norm(a[0])


@pytest.mark.parametrize("dtype", TYPES)
def test_perturbed_solve_finds_the_null_space(dtype):
    one = np.ones(3, random((), dtype).dtype)
    (x,) = run(
        lambda *arrays: linalg.tridiagonal_solve(*arrays, perturb_singular=True),
        one,
        0 * one,
        one,
        one.cumsum()[:, None],
    )
    assert_close([x[:, 0] / x[0]], [np.array([1, 0, -1], one.dtype)])


def test_cholesky_names_the_failing_minor():
    a = np.tile(np.eye(11) + 0.1, (4, 1, 1))
    a[1, 0, 0] = a[2, 6, 6] = a[2, 9, 9] = a[3, 10, 10] = -1
    text = """func.func @main(%a: tensor<4x11x11xf64>) -> tensor<4xi32> {
      %r:2 = stablehlo.custom_call @lapack_dpotrf_ffi(%a) {mhlo.backend_config = {uplo = 76 : ui8}}
          : (tensor<4x11x11xf64>) -> (tensor<4x11x11xf64>, tensor<4xi32>)
      return %r#1 : tensor<4xi32>
    }"""
    assert run_text(text, [a])[0].tolist() == [0, 1, 7, 11]


def test_nan_stays_in_its_matrix():
    a = random((3, 5, 5))
    a[1, 2, 1] = np.nan
    for result in run(lambda a: (jnp.linalg.eigvalsh(a), jnp.linalg.eigvals(a), jnp.linalg.svdvals(a)), a):
        assert np.isnan(result).all(-1).tolist() == np.isnan(result).any(-1).tolist() == [False, True, False]


def test_same_bits_at_any_thread_count():
    def factor(a):
        spectra = jnp.linalg.eigh(a.reshape(-1, 10, 10)), jnp.linalg.eigh(a.astype(np.float64)), jnp.linalg.svd(a)
        return linalg.lu(a), jnp.linalg.qr(a), jnp.linalg.cholesky(a @ a.T), spectra

    a = well_conditioned((300, 300), "f32")
    assert_identical(run(factor, a, threads=1), run(factor, a, threads=3))


def test_symbolic_shapes():
    def factor(a):
        return jnp.linalg.qr(a), linalg.lu(a)[0], jnp.linalg.svdvals(a)

    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 6, 4"), np.float32)
    text = jax.export.export(jax.jit(factor), platforms=["cpu"])(spec).mlir_module()
    a = random((3, 6, 4))
    assert_close(run_text(text, [a]), jax.tree.leaves(factor(a)))
