"""What a program says about rounding is kept: barriers, reduce_precision, fma, dot algorithms and result accuracy."""

import json
import subprocess
from fractions import Fraction

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from harness import FERRY, Program, assert_close, assert_equal, assert_identical, check, random, run, run_text
from jax import lax

X = np.linspace(1, 2, 64, dtype=np.float32)
ROUNDERS = {
    "barrier": lax.optimization_barrier,
    "barrier_of_two": lambda x: lax.optimization_barrier((x, -x))[0],
    "reduce_precision": lambda x: lax.reduce_precision(x, 8, 23),
}


def elementwise(op, element, arity=1, attributes=""):
    tensor = f"tensor<?x{element}>"
    names = [f"%x{i}" for i in range(arity)]
    return f"""func.func @main({", ".join(f"{name}: {tensor}" for name in names)}) -> {tensor} {{
      %y = stablehlo.{op} {", ".join(names)} {attributes} : {tensor}
      return %y : {tensor}
    }}"""


@pytest.mark.parametrize("rounded", ROUNDERS.values(), ids=ROUNDERS)
def test_a_rounded_product_joins_no_sum(rounded):
    def differences(a, b):
        in_a_loop = lax.fori_loop(0, 3, lambda i, total: total + (rounded(a[i + 1] * a[i + 1]) - b[i + 1]), 0.0)
        return rounded(a * a) - b, rounded(jnp.stack([a, -a]) * a).sum(0), in_a_loop

    assert not any(result.any() for result in run(differences, X, X * X))


def test_a_barrier_in_a_combiner():
    def add(a, b):
        return sum(lax.optimization_barrier((a, b)))

    check(lambda x: lax.reduce(x, np.float32(0), add, [1]), random((3, 20)))


def test_barriers_pass_on_any_value():
    def function(x, z, n):
        values = (x.T, z, jnp.ones(500), jnp.broadcast_to(n, (4, 5)), x[:0], n > 0, x, x)
        held = lax.optimization_barrier(values)
        return held, held[-1].at[0].set(7), x

    check(function, random((8, 5)), random(70, "c64"), np.int32(3), compare=assert_equal)


def test_a_size_stays_known_behind_a_barrier():
    text = """func.func @main(%x: tensor<?xf32>) -> tensor<?xi32> {
      %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xf32>) -> tensor<i32>
      %held:2 = stablehlo.optimization_barrier %n, %x : tensor<i32>, tensor<?xf32>
      %shape = stablehlo.reshape %held#0 : (tensor<i32>) -> tensor<1xi32>
      %y = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<1xi32>) -> tensor<?xi32>
      return %y : tensor<?xi32>
    }"""
    assert run_text(text, [X[:3]])[0].tolist() == [0, 1, 2]


@pytest.mark.parametrize("layer", [lambda x, w: jnp.tanh(x @ w), lambda x, w: jnp.sin(x * w[0])], ids=["dot", "map"])
def test_checkpoints_save_memory(layer, tmp_path):
    def gradient(wrap):
        def loss(weights, x):
            for w in weights:
                x = wrap(lambda x, w: layer(layer(layer(layer(x, w), w), w), w))(x, w)
            return x.sum()

        return Program(jax.grad(loss), random((10, 32, 32)) / 6, random((512, 32)))

    def temporaries(program):
        (tmp_path / "p.mlir").write_text(program.text)
        np.savez(tmp_path / "in.npz", *program.inputs)
        command = [FERRY, "bench", "p.mlir", "-i", "in.npz", "--json"]
        return json.loads(subprocess.check_output(command, cwd=tmp_path))["temporary_bytes"]

    plain, checkpointed = gradient(lambda f: f), gradient(jax.checkpoint)
    assert temporaries(checkpointed) < 0.55 * temporaries(plain)
    assert_close(checkpointed.run(), plain.run())


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_nan_without_a_mantissa_is_infinity(dtype):
    x = np.array([np.nan, -np.nan, 1.25, -3.5], dtype)
    got = run(lambda x: (lax.reduce_precision(x, 5, 0), lax.reduce_precision(x, 5, 1)), x)
    assert_equal(got, np.array([[np.inf, np.inf, 1, -4], [np.nan, np.nan, 1, -4]], dtype))


@pytest.mark.parametrize("cpu", [None, "x86-64-v2"])
@pytest.mark.parametrize("element", ["bf16", "f16", "f32", "f64"])
def test_fma_rounds_once(element, cpu):
    a, b, c = (random(300, element, seed) for seed in range(3))
    info = ml_dtypes.finfo(a.dtype)
    c[:100] = -(a * b)[:100]
    # The product lies halfway between two numbers, and the addend, however small, decides.
    a[-2:], b[-2:], c[-2:] = 1.5, 1 + float(info.eps), [info.smallest_subnormal, -info.smallest_subnormal]

    def nearest(*terms):
        x, y, z = (Fraction(float(term)) for term in terms)
        guess = np.array(float(x * y + z)).astype(a.dtype)
        candidates = [guess, *(np.nextafter(guess, np.array(end, a.dtype)) for end in (-np.inf, np.inf))]
        return min(candidates, key=lambda candidate: abs(Fraction(float(candidate)) - (x * y + z)))

    (got,) = run_text(elementwise("fma", element, 3), [a, b, c], cpu=cpu)
    assert_equal([got.view(a.dtype)], [np.array(list(map(nearest, a, b, c)), a.dtype)])


@pytest.mark.parametrize("cpu", [None, "x86-64-v2"])
@pytest.mark.parametrize(("element", "dtype"), [("f16", np.float16), ("f32", np.float32), ("f64", np.float64)])
def test_powers_of_two_are_exact(element, dtype, cpu):
    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    pairs = [(exponents, np.ldexp(1.0, exponents)), ([-np.inf, np.inf, np.nan], [0, np.inf, np.nan])]
    logs, powers = (np.concatenate(column).astype(dtype) for column in zip(*pairs, strict=True))
    assert_identical(run_text(elementwise("exp2", element), [logs], cpu=cpu), [powers])
    assert_identical(run_text(elementwise("log2", element), [powers], cpu=cpu), [logs])


@pytest.mark.parametrize(("op", "function"), [("exp2", np.exp2), ("log2", np.log2)])
@pytest.mark.parametrize(("name", "element"), [("f32", "f32"), ("f64", "f64"), ("c128", "complex<f64>")])
def test_base_two_functions(op, function, name, element):
    x = random(1000, name) * 8
    with np.errstate(invalid="ignore"):
        want = function(x.astype(np.clongdouble if name == "c128" else np.longdouble))
    bound = (16 if name == "c128" else 2) * np.finfo(x.dtype).eps
    np.testing.assert_allclose(run_text(elementwise(op, element), [x])[0], want, rtol=bound)


def to_tf32(x):
    bits = x.astype(np.float32).view(np.uint32)
    return ((bits + 0xFFF + (bits >> 13 & 1)) & 0xFFFFE000).view(np.float32)


def rounder(dtype):
    return lambda x: x.astype(dtype).astype(np.float32)


def product(algorithm, element, a, b):
    precision, accumulation, count = algorithm
    text = f"""func.func @main(%a: tensor<?x?x{element}>, %b: tensor<?x?x{element}>) -> tensor<?x?x{element}> {{
      %c = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0], algorithm = <
          lhs_precision_type = {precision}, rhs_precision_type = {precision}, accumulation_type = {accumulation},
          lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = {count},
          allow_imprecise_accumulation = false
      > : (tensor<?x?x{element}>, tensor<?x?x{element}>) -> tensor<?x?x{element}>
      return %c : tensor<?x?x{element}>
    }}"""
    return run_text(text, [a, b])[0]


PRECISIONS = {
    "bf16": rounder(ml_dtypes.bfloat16),
    "f16": rounder(np.float16),
    "tf32": to_tf32,
    "f8E5M2": rounder(ml_dtypes.float8_e5m2),
    "f32": rounder(np.float32),
}


@pytest.mark.parametrize("element", ["f32", "f64"])
@pytest.mark.parametrize("precision", PRECISIONS)
def test_an_algorithm_rounds_the_factors(precision, element):
    a, b = random((5, 1), element), random((1, 7), element)
    want = PRECISIONS[precision](a) @ PRECISIONS[precision](b)
    assert_equal([product((precision, "f32", 1), element, a, b)], [want.astype(a.dtype)])


def test_an_algorithm_names_the_type_of_the_sum():
    a, b = np.array([[1e8, 1, -1e8, 2**-12]], np.float32), np.ones((4, 1), np.float32)
    assert product(("f64", "f64", 1), "f32", a, b) == 1 + 2**-12
    assert product(("f16", "f16", 1), "f32", a[:, 1::2], b[:2]) == 1


@pytest.mark.parametrize("precision", ["bf16", "tf32"])
def test_three_products_are_those_of_two_pieces(precision):
    a, b, piece = random((40, 1)), random((1, 40)), PRECISIONS[precision]
    a_high, b_high = piece(a).astype(float), piece(b).astype(float)
    want = a_high @ b_high + a_high @ piece(b - b_high) + piece(a - a_high) @ b_high
    np.testing.assert_allclose(product((precision, "f32", 3), "f32", a, b), want, rtol=2**-23)
    assert product((precision, "f32", 3), "f32", np.full((1, 1), np.inf, np.float32), abs(b))[0, 0] == np.inf


def accuracy(mode, **tolerances):
    fields = [f"{name} = {value}" for name, value in tolerances.items()]
    fields.append(f"mode = #stablehlo.result_accuracy_mode<{mode}>")
    return f"{{result_accuracy = #stablehlo.result_accuracy<{', '.join(fields)}>}}"


@pytest.mark.parametrize(
    "asked", [accuracy("HIGHEST"), accuracy("TOLERANCE", ulps=1), accuracy("TOLERANCE", rtol="7.0e-8")]
)
@pytest.mark.parametrize(("op", "function"), [("tanh", np.tanh), ("log", np.log), ("sine", np.sin)])
def test_a_function_is_as_accurate_as_asked(op, function, asked):
    x = abs(random(20_000)) + np.float32(2**-10)
    want = function(x.astype(np.longdouble))
    (got,) = run_text(elementwise(op, "f32", attributes=asked), [x])
    assert (abs(got - want) / np.spacing(abs(got))).max() < 0.501


@pytest.mark.parametrize(
    ("op", "element", "tolerances", "allowed"),
    [
        ("tanh", "f64", dict(ulps=1), False),
        ("tanh", "f64", dict(ulps=2), True),
        ("tanh", "f32", dict(rtol="1.0e-9"), False),
        ("tanh", "f32", dict(atol="1.0e-6"), True),
        ("exponential", "f32", dict(atol="1.0e-6"), False),
    ],
)
def test_an_accuracy_that_cannot_be_met_is_refused(op, element, tolerances, allowed):
    text = elementwise(op, element, attributes=accuracy("TOLERANCE", **tolerances))
    done = subprocess.run(
        [FERRY, "inspect", "/dev/stdin", "--shape", "0=4"], input=text, text=True, capture_output=True
    )
    assert (done.returncode == 0, f":2:12: error: stablehlo.{op} of" in done.stderr) == (allowed, not allowed)


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_sines_of_one_angle_at_a_time_have_the_bits_of_a_vector(dtype):
    def both(x):
        return jnp.sin(x), jnp.cos(x)

    def one_at_a_time(angles):
        # Each trip depends on the one before, though its angle does not change by that.
        return lax.scan(lambda last, x: ((y := both(jnp.where(last > 2, last, x)))[0], y), angles[0], angles)[1]

    angles = random((2000,), dtype)
    angles[:8] = [0.0, -0.0, 0.785, -0.78499, np.pi / 4, 1e-42, np.inf, 1e20]
    assert_identical(run(one_at_a_time, angles), run(both, angles))
