"""What StableHLO has gained since 1.20, in text and in VHLO, against jaxlib's reader and writer."""

import subprocess

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from harness import FERRY, assert_close, assert_equal, integers, random, run_text
from jax import lax
from jaxlib.mlir.dialects import stablehlo

MATMUL = (((1,), (0,)), ((), ()))


def text_of(function, *inputs):
    """Unlike an export, it holds ops that older readers lack."""
    return jax.jit(function).trace(*inputs).lower(lowering_platforms=("cpu",)).as_text()


def ferry(*arguments, program):
    data = program.encode() if isinstance(program, str) else program
    return subprocess.run([FERRY, *arguments], input=data, capture_output=True)


def convert(program, *flags):
    done = ferry("convert", "/dev/stdin", "-o", "/dev/stdout", "--strip-debuginfo", *flags, program=program)
    assert done.returncode == 0, done.stderr
    return done.stdout


def compressed(**options):
    return lambda a, b: lax.dot_general_ext(a, b, MATMUL, preferred_element_type=jnp.float32, **options)


WEAK_ORDER = """func.func @main(%x: tensor<7xf32>) -> (tensor<7xi32>, tensor<7xi1>) {
  %i = stablehlo.iota dim = 0 : tensor<7xi32>
  %sorted:2 = "stablehlo.sort"(%x, %i) <{dimension = 0 : i64, is_stable = true}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>, %c: tensor<i32>, %d: tensor<i32>):
    %less = stablehlo.compare LT, %a, %b, WEAKORDER : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) : (tensor<7xf32>, tensor<7xi32>) -> (tensor<7xf32>, tensor<7xi32>)
  %negated = stablehlo.negate %x : tensor<7xf32>
  %same = stablehlo.compare EQ, %x, %negated, WEAKORDER : (tensor<7xf32>, tensor<7xf32>) -> tensor<7xi1>
  return %sorted#1, %same : tensor<7xi32>, tensor<7xi1>
}"""
X, A, B = random(4), random((3, 16)), random((16, 5))
SCALES, ZEROS, SLOTS = random((3, 4), seed=1), random((3, 4), seed=2), integers((3, 4), 0, 4)
SINCE = {
    "1.22.0": lambda: WEAK_ORDER,
    "1.23.0": lambda: text_of(lambda x: jnp.log2(jnp.exp2(x)), X),
    "1.24.0": lambda: text_of(lambda x: lax.fma(x, x, x), X),
    "1.26.0": lambda: text_of(
        compressed(
            lhs_block_scaling=lax.BlockScaling(SCALES, ZEROS, (1,), (1,), (1,)),
            lhs_sparsity=lax.StructuredSparsity(SLOTS, 1, 4, 2, 1),
            rhs_block_scaling=lax.BlockScaling(B[:2]),
        ),
        A[:, :4],
        B,
    ),
    "1.27.0": lambda: text_of(lambda x: lax.complex(x, x), X.astype(np.float16)),
}


@pytest.mark.parametrize("version", SINCE)
def test_each_version_agrees_with_jaxlib(version, tmp_path):
    text = SINCE[version]()
    expected = convert(text)
    assert ferry("convert", "/dev/stdin", "-o", tmp_path / "p.vhlo", program=text).returncode == 0
    ours = (tmp_path / "p.vhlo").read_bytes()
    assert f"StableHLO_v{version}".encode() in ours
    for source in text, expected.decode(), stablehlo.deserialize_portable_artifact_str(ours):
        for target in version, stablehlo.get_current_version():
            assert convert(stablehlo.serialize_portable_artifact_str(source, target)) == expected

    before = f"1.{int(version.split('.')[1]) - 1}.0"
    refused = ferry("convert", "/dev/stdin", "-o", "/dev/stdout", "--target-version", before, program=text)
    assert f"needs version {version} or later".encode() in refused.stderr


def test_weak_order_has_one_zero_and_one_nan_at_the_end():
    x = np.array([-np.nan, 0.0, np.inf, -0.0, np.nan, -1, 0.0], np.float32)
    order, same = run_text(WEAK_ORDER, [x])
    assert order.tolist() == [5, 1, 3, 6, 2, 0, 4] and same.tolist() == [1, 1, 0, 1, 1, 0, 1]


@pytest.mark.parametrize(
    ("options", "block_of"),
    [
        ({}, np.arange(16) // 4),
        (dict(block_stride=(4,), block_steps=(2,)), [0, 0, 1, 1, 0, 0, 1, 1, 2, 2, 3, 3, 2, 2, 3, 3]),
        (dict(block_sizes=(8,)), np.arange(16) // 8),
        (dict(block_sizes=(5,)), np.arange(16) // 5),
    ],
)
@pytest.mark.parametrize("dtype", ["f32", "i8"])
def test_block_scaling(options, block_of, dtype):
    a, b = integers((3, 16), -9, 9, dtype), integers((16, 5), -9, 9, dtype)
    function = compressed(lhs_block_scaling=lax.BlockScaling(SCALES, ZEROS, **options))
    want = ((a - ZEROS[:, block_of]) * SCALES[:, block_of]) @ b
    assert_close(run_text(text_of(function, a, b), [a, b]), [want])


@pytest.mark.parametrize("stride", [1, 2])
def test_structured_sparsity(stride):
    stored, dense = A[:, :4], np.zeros_like(A)
    for (row, k), slot in np.ndenumerate(SLOTS):
        dense[row, k // stride * 4 * stride + slot * stride + k % stride] = stored[row, k]
    function = compressed(rhs_sparsity=lax.StructuredSparsity(SLOTS.T, 1, 4, stride, 0))
    assert_close(run_text(text_of(function, B.T, stored.T), [B.T, stored.T]), [B.T @ dense.T])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("scale_idx = 2", "scale_idx = 9", "has no extra operand 9"),
        ("block_sizes = [1, 1]", "block_sizes = [1, -1]", "cannot share 4 scales"),
        ("block_sizes = [1, 1]", "block_sizes = [1]", "the lists of its block scaling"),
        ("stride = 2", "stride = 0", "a stride above 0"),
        ("dimension = 1", "dimension = 0", "must contract its sparse dimension"),
    ],
)
def test_a_compressed_factor_that_does_not_fit_is_refused(old, new, message):
    done = ferry("inspect", "/dev/stdin", program=SINCE["1.26.0"]().replace(old, new))
    assert done.returncode == 1 and message in done.stderr.decode()


@pytest.mark.parametrize("part", [np.float16, ml_dtypes.bfloat16])
def test_complex_numbers_of_narrow_floats_compute_in_f32(part):
    def function(re, im):
        z = lax.complex(re, im)
        return [half for y in (z * z, lax.exp(z), lax.reduce_sum(z, [0])) for half in (lax.real(y), lax.imag(y))]

    re, im = (integers(600, -20, 20, "f32", seed) / 8 for seed in range(2))
    got = run_text(text_of(function, re.astype(part), im.astype(part)), [re.astype(part), im.astype(part)])
    assert_equal([x.view(part) for x in got], [np.asarray(x).astype(part) for x in function(re, im)])


def test_jaxlibs_kernels_for_the_gamma_functions():
    def function(x):
        return lax.lgamma(x), lax.digamma(x)

    text = text_of(function, abs(A))
    assert "@cpu_lgamma_ffi" in text and "@cpu_digamma_ffi" in text
    assert_close(run_text(text, [abs(A)]), function(abs(A)))
    zeros = np.float32([0.0, -0.0])
    assert run_text(text_of(lax.digamma, zeros), [zeros])[0].tolist() == [-np.inf, np.inf]


def test_the_one_type_that_is_missing_is_named():
    text = text_of(lambda x: x.astype(jnp.float8_e5m3fnu), X)
    for program in text, stablehlo.serialize_portable_artifact_str(text, "1.25.0"):
        assert b"the type f8E5M3FNU is not supported" in ferry("inspect", "/dev/stdin", program=program).stderr
