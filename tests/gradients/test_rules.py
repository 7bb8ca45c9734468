"""Each op's derivative, in both modes and twice, against JAX's."""

import functools
import re

import jax
import jax.numpy as jnp
import jax.scipy.special as special
import numpy as np
import pytest
from harness import Program, assert_equal, is_inexact, random, run_text
from jax import lax


def agree(got, want):
    assert [(x.shape, x.dtype) for x in got] == [(x.shape, x.dtype) for x in want]
    for number, (g, w) in enumerate(zip(got, want, strict=True)):
        size = np.abs(np.nan_to_num(w)).max(initial=0)
        np.testing.assert_allclose(g, w, rtol=1e-8, atol=1e-9 * size + 1e-13, err_msg=f"result {number}")


def check(function, *inputs, flags=(), reference=None, twice=True):
    """Compares the gradient of a weighted sum of the results, the derivative along a direction, and both together."""
    numbers = [number for number, x in enumerate(inputs) if is_inexact(np.asarray(x).dtype)]
    names = ",".join(map(str, numbers))
    directions = [random(np.shape(inputs[n]), "c128" if np.iscomplexobj(inputs[n]) else "f64", 7 + n) for n in numbers]

    def scalar(function):
        def loss(*xs):
            results = [y for y in jax.tree.leaves(function(*xs)) if is_inexact(y.dtype)]
            weighted = (y * random(y.shape, "c128" if y.dtype.kind == "c" else "f64", 3) for y in results)
            return sum(jnp.sum(y.real + 0.1 * y.real**2) for y in weighted)

        return loss

    def of_floats(*floats):
        given = dict(zip(numbers, floats, strict=True))
        return scalar(reference or function)(*(given.get(n, x) for n, x in enumerate(inputs)))

    floats, text = [inputs[n] for n in numbers], Program(scalar(function), *inputs, platform="cpu").text
    both = jax.value_and_grad(of_floats, range(len(numbers)))
    want = jax.jit(lambda *xs: jax.jvp(both if twice else of_floats, xs, tuple(map(jnp.asarray, directions))))(*floats)
    if twice:
        got = run_text(text, [*inputs, *directions], flags=["--gradient", names, "--tangent", names, *flags])
    else:
        got = run_text(text, [*inputs, *directions], flags=["--tangent", names])
        agree(run_text(text, inputs, flags=["--gradient", names, *flags]), jax.tree.leaves(jax.jit(both)(*floats)))
    agree(got, jax.tree.leaves(want))


def f64(*shape, seed=0):
    return random(shape, "f64", seed)


def tied(*shape, seed=0):
    return np.round(f64(*shape, seed=seed))


@pytest.mark.parametrize("dtype", ["f64", "c128"])
def test_functions_of_one_argument(dtype):
    names = (
        "exp exp2 expm1 log log1p log2 sqrt sin cos tan tanh sinh cosh arcsin arccos arctan arcsinh arctanh abs square"
    )
    x = 0.3 + random((7,), dtype) / 12
    check(lambda x: [getattr(jnp, name)(x) for name in names.split()], x)
    check(lambda x: [lax.rsqrt(x), lax.logistic(x), lax.acosh(x + 2), lax.sign(x), x.conj(), x.imag, -x, x**3], x)


def test_special_functions():
    functions = [special.erf, special.erfc, special.erfinv, special.gammaln, special.digamma, special.i1e, jnp.cbrt]
    check(lambda x: [f(x) for f in functions] + [special.polygamma(2, x), jnp.floor(9 * x)], 0.4 + f64(9) / 10)


def test_functions_that_jax_writes_with_the_bits_of_floats():
    x = 0.4 + f64(9) / 10
    text = Program(lambda x: special.gammaln(x).sum(), x).text  # for the CPU it would be a custom call
    agree(run_text(text, [x], flags=["--gradient", "0"])[1:], [special.digamma(x)])
    check(lambda x: [jnp.ldexp(x, 5), jnp.frexp(x)[0], jnp.copysign(x, -1.0)], 9 * f64(9))


def test_the_side_that_a_select_does_not_take_gives_no_nan():
    x, y = np.array([-1.0, 0.0, 4.0]), np.array([0.0, 0.0, 2.0])

    def reference(x, y):
        return jnp.where(x > 0, jnp.sqrt(jnp.where(x > 0, x, 1)) / jnp.where(x > 0, y, 1), 0)

    check(lambda x, y: jnp.where(x > 0, jnp.sqrt(x) / y, 0), x, y, reference=reference, twice=False)


def test_smooth_functions_at_zero():
    x = np.array([0.0, 1.0])
    check(lambda x: [jax.nn.softplus(x), jax.nn.log_sigmoid(x), jnp.logaddexp(x, 1.0)], x)
    check(lambda x: x[:, None] ** np.arange(4), x, twice=False)
    check(
        lambda x: jnp.where(x > 0, 2 * jnp.log(x), 0),
        x,
        reference=lambda x: np.array([0, 2]) * jnp.log(x[1]),
        twice=False,
    )


def test_slopes_stay_in_range():
    def chain(x):
        for _ in range(7):
            x = x * 6 + 1
        return (x * 1e-3).sum()

    for function, x in [(chain, np.float16([-0.2])), (lambda x: jnp.arctan2(x[0], x[1]), np.float32([1e-25, 2e-25]))]:
        got = run_text(Program(function, x).text, [x], flags=["--gradient", "0"])[1]
        np.testing.assert_allclose(got, jax.grad(function)(x), rtol=5e-3)


def test_a_shift_is_held_fixed_only_if_it_cancels():
    def function(x):
        shift = x.max(1, keepdims=True)
        return jax.nn.softmax(x), jax.nn.log_softmax(x, 0), special.logsumexp(x, 1), jnp.exp(x - shift)

    check(function, f64(4, 4))
    check(lambda x: (lambda e: e / e.sum(0))(jnp.exp(x - x.max(1, keepdims=True))), f64(4, 4))


@pytest.mark.parametrize("dtype", ["f64", "c128"])
def test_functions_of_two_arguments(dtype):
    x, y = (2 + random((6,), dtype, seed) / 3 for seed in (0, 1))
    check(lambda x, y: [x - y, x * y, x / y, x**y, jnp.where(x.real > y.real, x, y * y)], x, y)
    check(lambda x, y: [jnp.arctan2(x.real, y.real), lax.rem(5 * x.real, y.real), lax.complex(x.real, y.real)], x, y)


def test_ties_and_kinks_are_as_in_jax():
    x, y, z = (tied(60, seed=seed) for seed in range(3))
    check(lambda x, y, z: [lax.max(x, y), lax.min(x, y), lax.abs(x), lax.clamp(y, x, z), jnp.clip(x, y, z)], x, y, z)
    check(lambda x: [x.max(1), x.min(), lax.cummax(x, 1), lax.cummin(x, 0, reverse=True), jnp.sort(x)], tied(7, 11))
    check(lambda x: [x.prod(1), jnp.cumprod(x, 1), lax.top_k(x, 3)[0]], tied(7, 5))


def test_rounding_passes_the_derivative_on():
    program = Program(lambda x: lax.reduce_precision(x, 8, 7).sum(), f64(4))
    np.testing.assert_array_equal(run_text(program.text, program.inputs, flags=["--gradient", "0"])[1], np.ones(4))


def test_views_pads_and_concatenations():
    def function(x, fill):
        padded = lax.pad(x, fill, [(1, 2, 1), (-1, 0, 2), (0, 0, 0)])
        return [x[::-2, 1:, ::3], x.T, jnp.broadcast_to(x[:, :1], (2, 5, 3, 7)), padded, jnp.concatenate([x, x * x], 1)]

    check(function, f64(5, 4, 7), f64())
    check(lambda x: [x[3], x[3:5, 2:9].T, x[:, 7], x[39, 19], x * x], f64(40, 20))


@pytest.mark.parametrize("dtype", ["f64", "c128"])
def test_dots(dtype):
    x, y = random((3, 4, 5), dtype), random((5, 3, 2), dtype)
    check(lambda x, y: [jnp.einsum("bij,jbk->kbi", x, y), jnp.einsum("bij,bij", x, x), jnp.outer(x, y)], x, y)


@pytest.mark.parametrize(
    ("strides", "padding", "input_dilation", "dilation", "groups"),
    [
        ((1, 1), "SAME", None, None, 1),
        ((2, 1), "VALID", None, (1, 2), 2),
        ((2, 3), "SAME", None, (3, 2), 4),
        ((1, 1), [(2, 1), (-1, 3)], (2, 3), None, 1),
        ((4, 3), "VALID", None, None, 1),
    ],
)
def test_convolutions(strides, padding, input_dilation, dilation, groups):
    def function(x, w):
        return lax.conv_general_dilated(x, w, strides, padding, input_dilation, dilation, feature_group_count=groups)

    check(function, f64(2, 4, 11, 9), f64(8, 4 // groups, 3, 3))


def test_the_gradient_of_a_convolution_stores_no_windows(tmp_path):
    x, w = f64(1, 2, 20, 20, 20), f64(2, 2, 3, 3, 3)
    text = Program(lambda x, w: jnp.sin(lax.conv(x, w, (1, 1, 1), "SAME")).sum(), x, w).text
    run_text(text, [x, w], flags=["--gradient", "0", "--dump-to", tmp_path])
    fused = next(tmp_path.glob("*-ferry-fuse.mlir")).read_text()
    padded = re.findall(r"hlo.pad .* -> tensor<([\dx]+)xf64>", fused)
    assert max(np.prod([int(size) for size in shape.split("x")]) for shape in padded) < 2 * x.size


@pytest.mark.parametrize(
    ("window", "strides"), [((2, 2), (2, 2)), ((3, 3), (2, 2)), ((5, 5), (1, 1)), ((1, 25), (1, 2))]
)
def test_windows(window, strides):
    def function(x):
        pools = [(0.0, lax.add), (-np.inf, lax.max), (np.inf, lax.min)]
        return [lax.reduce_window(x, init, op, window, strides, "SAME") for init, op in pools]

    x, text = tied(9, 40), Program(lambda x: sum(jnp.sin(y).sum() for y in function(x)), tied(9, 40)).text
    want = jax.value_and_grad(lambda x: sum(jnp.sin(y).sum() for y in function(x)))(x)
    agree(run_text(text, [x], flags=["--gradient", "0"]), want)
    check(function, f64(9, 40), twice=False)


def test_gathers_and_scatters_in_and_out_of_range():
    places = np.array([3, 0, 3, 9, -20, 5, 3])

    def function(x, updates, places):
        at = x.at[places]
        reads = [at.get(mode="fill", fill_value=1), at.get(mode="clip"), lax.dynamic_slice(x, (places[3], 0), (2, 2))]
        writes = [at.add(updates), at.subtract(updates), at.set(updates), at.max(updates), at.min(updates, mode="clip")]
        return reads, writes, lax.dynamic_update_slice(x, updates[:2], (places[3], 0))

    check(function, tied(6, 3), tied(7, 3), places)
    check(lambda x, y: x.at[np.array([4, 1])].multiply(y, unique_indices=True), f64(6, 3), f64(2, 3))


def test_a_product_scattered_to_one_place_twice():
    check(
        lambda x, y: x.at[np.array([1, 1])].multiply(y),
        f64(3),
        f64(2),
        reference=lambda x, y: x * jnp.ones(3).at[1].set(y[0] * y[1]),
    )


def test_scans_and_any_combiner():
    check(lambda x: [jnp.cumsum(x, 1), lax.cumsum(x, 0, reverse=True), lax.cumlogsumexp(x, 1)], f64(3, 6))
    check(lambda x: jnp.cumsum(x), f64(5000))
    check(
        lambda x, scale: lax.reduce(x * scale, 0.5, lambda a, b: a * b + a + b, [1]),
        f64(3, 5),
        f64(),
        reference=lambda x, scale: 1.5 * (1 + x * scale).prod(1) - 1,
    )


@pytest.mark.parametrize("size", [6, 7])
def test_fourier_transforms(size):
    check(lambda z: [jnp.fft.fft2(z), jnp.fft.ifft(z), jnp.fft.irfft2(z, (4, size))], random((4, size), "c128"))
    check(lambda x: [jnp.fft.rfft(x), jnp.fft.rfft2(x)], f64(4, size))


@pytest.mark.parametrize("dtype", ["f64", "c128"])
def test_solves(dtype):
    a, b = random((2, 5, 5), dtype) + 4 * np.eye(5), random((2, 5, 5), dtype, 1)

    def triangular(a, b):
        options = [(True, True, False, False), (False, True, True, True), (True, False, True, False)]
        names = ("left_side", "lower", "transpose_a", "unit_diagonal")
        return [
            lax.linalg.triangular_solve(a, b, conjugate_a=True, **dict(zip(names, o, strict=True))) for o in options
        ]

    check(triangular, a, b)
    check(lambda a, b: [jnp.linalg.solve(a, b), jnp.linalg.inv(a), jnp.linalg.slogdet(a)[1]], a, b)
    check(lambda a: jnp.linalg.cholesky(a @ a.conj().mT), a)
    edge = np.arange(5)
    check(lambda d, b: lax.linalg.tridiagonal_solve(d[0] * (edge > 0), d[1] + 5, d[2] * (edge < 4), b), a[0], b[0])


@pytest.mark.parametrize("dtype", ["f64", "c128"])
@pytest.mark.parametrize("shape", [(4, 4), (2, 6, 3), (3, 5)])
def test_factorizations(dtype, shape):
    def singular(a):
        u, s, vh = jnp.linalg.svd(a, full_matrices=False)
        return s, (u * s[..., None, :] ** 2) @ vh, jnp.linalg.svd(a, compute_uv=False)

    a = random(shape, dtype)
    check(lambda a: lax.linalg.lu(a)[0], a)
    check(singular, a)
    if shape[-2] >= shape[-1]:
        check(jnp.linalg.qr, a)
    else:
        check(lambda a: jnp.matmul(*jnp.linalg.qr(a)), a, reference=lambda a: a)


@pytest.mark.parametrize("dtype", ["f64", "c128"])
def test_eigenvalues(dtype):
    def function(a):
        w, v = jnp.linalg.eigh(a)
        return w, (v * jnp.exp(w)) @ v.conj().T

    check(function, random((5, 5), dtype))
    check(lambda a: (jnp.linalg.eigvals(a) ** 3).sum(), random((5, 5), dtype), twice=False)


def test_qr_at_the_identity_and_singular_values_at_a_low_rank():
    check(jnp.linalg.qr, np.eye(4), twice=False)
    check(lambda a: jnp.linalg.svd(a, compute_uv=False)[:2], f64(40, 2) @ f64(2, 16), twice=False)


def recurrent(w, xs, state):
    def step(state, x):
        state = lax.cond(x[0] > 0, lambda: jnp.tanh(w @ state + x), lambda: state * jnp.sin(x))
        return state, state.sum()

    return lax.scan(step, state, xs), lax.scan(step, state, xs, reverse=True)


def test_loops_and_branches():
    check(recurrent, f64(3, 3), f64(9, 3), f64(3))
    check(lambda x, k: lax.switch(k, [jnp.sin, lambda x: x * x, jnp.zeros_like], x), f64(4), np.int32(1))

    def nested(x, scale):
        def row(i, x):
            return x.at[i].set(lax.fori_loop(0, 3, lambda j, y: jnp.cos(y * scale) + j * x[i - 1], x[i]))

        return lax.fori_loop(1, 5, row, x), lax.fori_loop(0, 0, row, x)

    check(nested, f64(5, 2), f64())


def decay(x, rate, trips):
    return lax.fori_loop(0, trips, lambda i, x: x + 0.01 * jnp.sin(rate * x + i), x)


def test_a_loop_past_its_memory_computes_again():
    check(lambda x, rate: decay(x, rate, 203), f64(20_000), f64(), flags=["--gradient-memory", "1"])


@pytest.mark.parametrize(("trips", "bound"), [(0, 4), (7, 20), (20, 20), (21, 20), (23, 5), (3, 1)])
def test_a_loop_of_unknown_length_is_right_within_its_bound_and_past_it(trips, bound):
    def reference(x, rate, _):
        return decay(x, rate, trips)

    check(decay, f64(3), f64(), np.int32(trips), flags=["--max-trips", str(bound)], reference=reference)


@pytest.mark.parametrize(
    ("size", "around"),
    [
        (20_000, lambda step, x, _: step(x)),  # too large for a ring
        (3, lambda step, x, _: lax.fori_loop(0, 3, lambda _, y: step(y), x)),
        (3, lambda step, x, trips: lax.fori_loop(0, trips, lambda _, y: step(y), x)),
        (3, lambda step, x, trips: lax.cond(trips > 0, step, jnp.sin, x)),
    ],
)
def test_a_loop_of_unknown_length_in_other_surroundings(size, around):
    def function(x, rate, trips):
        return around(lambda y: decay(y, rate, trips), x, trips)

    flags = ["--max-trips", "10", "--gradient-memory", "1"]
    check(function, f64(size), f64(), np.int32(13), flags=flags, reference=lambda x, rate, _: function(x, rate, 13))


def test_rotations_and_what_looks_like_them():
    def function(x):
        rolled = [jnp.roll(x, shift, axis) for shift, axis in [(1, 0), (-1, 1), (2, 1), ((2, 3), (0, 1)), (7, None)]]
        halves = [(x[2:], x[1:3]), (x[1:4], x[:2]), (x[2:, ::-1], x[:2]), (x[2:], x.T[:2]), (x[2:], x[:1])]
        return rolled + [jnp.concatenate(pair) for pair in halves]

    check(function, f64(5, 5))


def polynomials(x, y):
    def horner(z, seed):
        return functools.reduce(lambda total, c: total * z + c, np.cos(seed + np.arange(60.0)), 1.0)

    u = x * y
    return sum(jnp.where(jnp.abs(u) < 1, horner(u * u, n), horner(1 / (u * u), -n)) for n in range(3))


def test_long_polynomials_in_an_inner_variable():
    check(polynomials, 0.1 + f64(9), f64(9)[::-1])


def test_a_polynomial_that_is_not_chosen_may_overflow():
    text = Program(lambda x: polynomials(x, 1.0).sum(), np.zeros(3)).text
    assert_equal(run_text(text, [np.zeros(3)], flags=["--gradient", "0"])[1:], [np.zeros(3)])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jnp.sqrt(jnp.where(x > 0, x, 0)),
        lambda x: jnp.sqrt(jnp.where(x > 2, 2 * x, jnp.where(x > 0, x, 0))),
        lambda x: jnp.sqrt(jnp.where(x > 2, x, 0) + jnp.where(x < -2, -x, 0)),
        lambda x: jnp.where(x > 0, x, 0) ** (0.6 + jnp.sin(x) / 9),
        lambda x: jnp.sqrt(jnp.clip(x, 0.5, 2) - jnp.where(x > 0, 0.25, 0) * lax.clamp(0.0, x, 1.0)),
    ],
)
def test_a_long_formula_has_no_slope_where_selects_cut_it_off(function):
    def formula(x):
        return functools.reduce(lambda y, _: jnp.sin(y) + y / 2, range(5), function(x))

    check(formula, np.array([-3.0, -1.0, 0.3, 1.5, 3.0]), twice=False)


def pieces(x, degrees):
    def horner(z, degree):
        first, *rest = np.cos(degree + np.arange(degree + 1.0))
        return functools.reduce(lambda total, c: total * z + c, rest, first)

    values = [horner(z, degree) for z, degree in zip([x, x - 1, 1 / x], degrees, strict=True)]
    return jnp.where(x < 0.3, values[0], jnp.where(x < 0.8, values[1], values[2]))


@pytest.mark.parametrize("degrees", [(6, 6, 6), (9, 5, 7), (4, 12, 4), (5, 6, 9), (2, 8, 8)])
def test_a_choice_among_polynomials(degrees):
    check(lambda x: pieces(x, degrees), np.linspace(-1, 2, 12))
    x = np.array([0, -np.inf, np.inf])
    text = Program(lambda x: pieces(x, degrees).sum(), x[:1]).text
    for element in x[:, None]:
        value, slope = run_text(text, [element], flags=["--gradient", "0"])
        assert_equal([value], run_text(text, [element]))
        assert element != 0 or np.isfinite(slope)


def test_the_terms_of_a_polynomial_are_not_stored_for_its_slope(tmp_path):
    x = f64(100)
    text = Program(lambda x, y: polynomials(x, y).sum(), x, x).text
    run_text(text, [x, x], flags=["--gradient", "0,1", "--dump-to", tmp_path])
    fused = next(tmp_path.glob("*ferry-fuse.mlir")).read_text()
    assert max(map(int, re.findall(r":(\d+) = hlo.fusion", fused))) < 30
