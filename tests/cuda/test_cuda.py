"""Programs that reach each schedule of the CUDA back end. On the simulator they must give what the CPU gives.

check_cuda.py has the long runs.
"""

import re
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import (
    FERRY,
    SIMULATOR_ENVIRONMENT,
    Program,
    assert_close,
    assert_equal,
    assert_identical,
    integers,
    random,
    run_text,
)
from jax import lax
from test_lapack import UNSTABLE
from test_random_programs import Case, Module

FILE_CHECK = "/usr/lib/llvm-22/bin/FileCheck"


def whole(*shape, dtype="f32"):
    """Sums of these are exact in any order, and so are products in TF32."""
    return integers(shape, -3, 4, dtype, seed=sum(shape))


def centred_rows(x):
    weights = jnp.round(9 * jnp.exp(x - x.max(-1, keepdims=True)))
    return weights - weights.sum(-1, keepdims=True)


def last_nonzero(a, b):
    return jnp.where(b != 0, b, a)


def running(x, init, combine):
    return lax.reduce_window(x, init, combine, [len(x)], [1], [(len(x) - 1, 0)])


def filter_steps(matrix, inputs):
    def step(state, x):
        state = jnp.clip(matrix @ state + x, -5, 5)
        return lax.cond(state.sum() > 0, lambda: state, lambda: jnp.roll(state, 1)), (state.argmax(), state.cumsum())

    return lax.scan(step, jnp.zeros(len(matrix), matrix.dtype), inputs)


def collatz_steps(start):
    def count(i, total):
        step = lambda s: (jnp.where(s[0] % 2 == 0, s[0] // 2, 3 * s[0] + 1), s[1] + 1)  # noqa: E731
        return lax.while_loop(lambda s: s[0] > 1, step, (start + i, total))[1]

    return lax.fori_loop(0, 40, count, 0)


def smooth(x, steps):
    return lax.fori_loop(0, steps, lambda _, x: x.at[1:-1].set(jnp.minimum(x[2:], x[:-2]) + 1), x)


def relax(x):
    def step(state):
        x, sweeps = state
        x = lax.cond(x.sum() % 2 == 0, lambda: jnp.maximum(x, jnp.roll(x, 1, 0)), lambda: jnp.maximum(x, x.T))
        return x + (x < 0), sweeps + 1

    return lax.while_loop(lambda state: state[0].min() < 0, step, (x, 0))


def powers(a, count):
    return lax.fori_loop(0, count, lambda _, x: (x @ a) % 3, a)


def wide_product(a, b, dtype=np.int32):
    return lax.dot_general(a, b, (([a.ndim - 1], [b.ndim - 2]), (range(a.ndim - 2),) * 2), preferred_element_type=dtype)


def orbits(points, pull):
    def step(i, x):
        return jnp.clip(jnp.roll(x, 1, 1) * x.sum(1, keepdims=True) + pull[i % 3], -9, 9)

    return lax.fori_loop(0, 5, step, points)


def dense_layer(x, w, bias, residual):
    return x @ w + bias + residual


def convolve(x, w, strides=(1, 1), padding="SAME", layout=("NHWC", "HWIO", "NHWC"), **options):
    return lax.conv_general_dilated(x, w, strides, padding, dimension_numbers=layout, **options)


PLACES = integers(3000, -5, 105)

# A function and its inputs. schedules.check says what each must become.
PROGRAMS = {
    "vectors and a tail": (lambda x: x * 2 + 1, whole(70_001)),
    "vectors of bytes": (lambda x: x + x[::-1], whole(140_000, dtype="i8")),
    "slices off the alignment": (lambda x: x[:, 1:-3] + x[:, 4:], whole(130, 516)),
    "rolls and pads": (lambda x: jnp.pad(jnp.roll(x, (3, -5), (0, 1)), 2) * 2, whole(141, 53)),
    "gathered rows": (lambda x, i: x.at[i].get(mode="clip"), whole(100, 32), PLACES),
    "ragged transposition": (lambda x, y: x.transpose(0, 2, 1) + y, whole(3, 67, 45), whole(3, 45, 67)),
    "rows by warps": (lambda x: (x.sum(1), x.argmin(1)), whole(301, 100)),
    "one long sum": (lambda x: x.sum(), whole(100_003, dtype="f64")),
    "columns in chunks": (lambda x: (x.sum(0), x.argmax(0), (x > 2).any(0)), whole(2099, 36)),
    "a fold in order": (lambda x: lax.reduce(x, np.float32(0), last_nonzero, [1]), whole(9, 700)),
    "windows": (lambda x: lax.reduce_window(x, -jnp.inf, lax.max, (3, 3), (2, 2), "SAME"), whole(99, 131)),
    "rows of a prime count": (centred_rows, whole(257, 67)),
    "rows too long for a block": (centred_rows, whole(8, 23_000)),
    "rows past 48 kilobytes": (centred_rows, whole(8, 16_000)),
    "scans by warps": (lambda x: (x.cumsum(1), lax.cummax(x, 1, reverse=True)), whole(11, 500)),
    "scans in chunks": (lambda x: x.cumsum(0), whole(300, 40, dtype="i16")),
    "a long scan in order": (lambda x: running(x, np.float32(7), last_nonzero), whole(9001)),
    "atomic sums": (lambda x, i, u: x.at[i].add(u), whole(100, 3), PLACES, whole(3000, 3)),
    "subnormal sums": (lambda i, u: jnp.zeros(100, u.dtype).at[i].add(u), PLACES, whole(3000) * 2.0**-140),
    "products of bytes": (lambda x, i, u: x.at[i].mul(u | 1), whole(101, dtype="i8"), PLACES, whole(3000, dtype="i8")),
    "the last update wins": (lambda x, i, u: x.at[i].set(u), whole(100, dtype="c64"), PLACES, whole(3000, dtype="c64")),
    "a few updates": (lambda x, i, u: x.at[i].set(u), whole(4, 999), integers(9, 0, 4), whole(9, 999)),
    "short sorts": (lambda x: (jnp.argsort(x), jnp.argsort(x[:, :3], descending=True)), whole(45, 100)),
    "sorts that differ only in their keys": (
        lambda x, i: (lax.top_k(x, 5), lax.top_k(x[:40], 5), jnp.argsort(x), jnp.argsort(i)),
        random(100),
        whole(100, dtype="i32"),
    ),
    "merged sorts": (jnp.argsort, whole(2, 4200, dtype="f64")),
    "top-k of long rows": (lambda x: lax.top_k(x, 50), random((2, 9001))),
    "top-k by merging": (lambda x: lax.top_k(x, 1500), random(9001, "u32")),
    "a loop of small ops": (filter_steps, whole(40, 40), whole(30, 40)),
    "loops of scalars": (collatz_steps, np.int64(20)),
    "a loop over rows": (orbits, whole(6000, 3), whole(3)),
    "a loop of large ops": (smooth, whole(60_000), np.int32(3)),
    "a solver with branches": (relax, whole(250, 250)),
    "nested loops of large ops": (lambda x: lax.fori_loop(0, 3, lambda i, x: smooth(x, i)[::-1], x), whole(60_000)),
    "a loop around a product": (powers, whole(70, 70), np.int32(3)),
    "a counted loop around a product": (lambda a: powers(a, 5), whole(70, 70)),
    "a tree of arrays": (
        lambda *tree: [x * (sum((y * y).sum() for y in tree) % 7) for x in tree],
        *(integers(size, -3, 4, "f32", seed) for seed, size in enumerate([70_000, 5000] * 5)),
    ),
    "bytes in place": (lambda a, b: wide_product(a, b.T), random((70, 96), "i8"), random((48, 96), "i8")),
    "bytes of odd sizes": (wide_product, random((2, 70, 91), "i8"), random((2, 91, 45), "i8")),
    "a convolution of bytes": (
        lambda x, w: convolve(x, w, preferred_element_type=np.int32),
        random((2, 20, 23, 8), "i8"),
        random((3, 3, 8, 12), "i8"),
    ),
    "products in f8": (
        lambda a, b: wide_product(a.astype(jnp.float8_e4m3fn), b.astype(jnp.float8_e5m2), np.float32),
        whole(70, 91),
        whole(91, 45),
    ),
    "bytes beside halves": (
        lambda a, b: a @ b.astype(a.dtype),
        whole(70, 16, dtype="bf16"),
        whole(16, 300, dtype="i8"),
    ),
    "a vector and quantized weights": (
        lambda x, w, scales: x @ (w.astype(x.dtype).reshape(8, 64, -1) * scales[:, None]).reshape(w.shape),
        whole(1, 512),
        whole(512, 600, dtype="i8"),
        whole(8, 600),
    ),
    "integer products": (jnp.matmul, whole(36, 50, dtype="i8"), whole(50, 44, dtype="i8")),
    "tiny matrices": (lambda a: a @ a.mT, whole(999, 3, 3)),
    "matrices and vectors": (lambda a, x: (a @ x, x[:200] @ a), whole(200, 300), whole(300)),
    "an epilogue": (dense_layer, whole(70, 80), whole(80, 90), whole(90), whole(70, 90)),
    "narrow products": (lambda a, b: a.T @ b.T, whole(16, 130, dtype="bf16"), whole(140, 16, dtype="bf16")),
    "heads in place": (lambda q, k: jnp.einsum("qhd,khd->hqk", q, k), whole(50, 4, 32), whole(60, 4, 32)),
    "heads that must move": (
        lambda q, k: jnp.einsum("bqhd,bkhd->bqhk", q, k),
        whole(2, 40, 3, 32),
        whole(2, 50, 3, 32),
    ),
    "a strided convolution": (lambda x, w: convolve(x, w, (2, 2)), whole(2, 20, 23, 8), whole(3, 3, 8, 16)),
    "channels first": (
        lambda x, w: convolve(x, w, (1, 2), [(-1, 2), (0, -3)], ("NCHW", "OIHW", "NCHW"), rhs_dilation=(2, 1)),
        whole(2, 8, 24, 40, dtype="f16"),
        whole(12, 8, 3, 2, dtype="f16"),
    ),
    "gradients of a convolution": (
        jax.grad(lambda w, x: (convolve(x, w) * x).sum()),
        whole(3, 3, 8, 8),
        whole(2, 16, 16, 8),
    ),
    "a depthwise convolution": (
        lambda x, w: convolve(x, w, feature_group_count=32),
        whole(1, 30, 31, 32),
        whole(3, 3, 1, 32),
    ),
}


def compile_for_gpu(text, folder, *flags, environment=SIMULATOR_ENVIRONMENT):
    (folder / "program.mlir").write_text(text)
    command = [FERRY, "compile", folder / "program.mlir", "--device", "cuda", "-o", folder / "program.ferry", *flags]
    return subprocess.run(command, capture_output=True, text=True, env=environment)


def code_in(dump):
    """The kernels' statements, then the commands, and then the PTX."""
    return "".join(
        path.read_text() for pattern in ("*kernels.txt", "*commands.txt", "*.ptx") for path in dump.glob(pattern)
    )


@pytest.mark.parametrize("name", PROGRAMS)
def test_schedule(name, tmp_path):
    program = Program(*PROGRAMS[name])
    assert_identical(program.run(device="cuda", flags=["--dump-to", tmp_path]), program.run(device="cpu"))
    command = [FILE_CHECK, Path(__file__).with_name("schedules.check"), "--check-prefix", name.replace(" ", "_")]
    checked = subprocess.run([*command, "--dump-input=never"], input=code_in(tmp_path), text=True, capture_output=True)
    assert checked.returncode == 0, checked.stderr


def test_kernels_and_commands_name_their_line_in_any_format(tmp_path):
    def model(x):
        return jnp.cumsum(jnp.tanh(x @ x), 0)

    (tmp_path / "model.jax").write_bytes(
        jax.export.export(jax.jit(model), platforms=["ferry"])(whole(90, 90)).serialize()
    )
    command = [FERRY, "compile", "model.jax", "--device", "cuda", "-o", "model.ferry", "--dump-to", "."]
    subprocess.run(command, cwd=tmp_path, env=SIMULATOR_ENVIRONMENT, check=True)
    places = re.findall(r'(?:^ferry_kernel\w+|label: ".*) at ([^"\n]*)', code_in(tmp_path), re.MULTILINE)
    assert len(places) == 3 and set(places) == {f"{__file__}:{model.__code__.co_firstlineno + 1}"}


def test_random_programs():
    module = Module([Case(seed) for seed in range(20)])
    assert_equal(module.run(module.inputs, device="cuda"), module.run(module.inputs, device="cpu"))


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_math_has_the_bits_of_the_cpu(dtype):
    functions = [jnp.exp, jnp.log1p, jnp.tanh, jnp.sin, jnp.cbrt, lax.erf, lax.rsqrt, lambda x: x**x, lambda x: 7 % x]
    x = np.concatenate([random(500, dtype) * 9, np.array([0, -0.0, np.inf, np.nan, 1e-40], random(1, dtype).dtype)])
    program = Program(lambda x: [function(x) for function in functions], x)
    assert_identical(program.run(device="cuda"), program.run(device="cpu"))


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_huge_angles_go_to_libdevice(dtype):
    program = Program(lambda x: (jnp.sin(x), jnp.cos(x)), random(64, dtype) * 2.0**50)
    assert_close(program.run(device="cuda"), program.run(device="cpu"))


@pytest.mark.parametrize("order", [1, 5, 20])
def test_factorizations_and_transforms(order):
    def solve(a, b):
        factor = jnp.linalg.cholesky(a @ a.mT + jnp.array([1, 1, -99])[:, None, None] * jnp.eye(order))
        return factor, jax.scipy.linalg.cho_solve((factor[:2], True), b), jnp.fft.irfft(jnp.fft.rfft(b))

    program = Program(solve, random((3, order, order), "f64"), random((2, order, 6), "f64"))
    assert_close(program.run(device="cuda"), program.run(device="cpu"))


@pytest.mark.parametrize("dtype", ["f32", "c128"])
def test_factorizations_that_the_host_does(dtype):
    def factor(a):
        bands = [jnp.diagonal(a, 0, 1, 2)] * 3
        solved = lax.linalg.tridiagonal_solve(*bands, a, perturb_singular=True)
        return lax.linalg.qr(a[..., :4], pivoting=True), lax.linalg.hessenberg(a), lax.linalg.schur(a), solved

    a = random((2, 6, 6), dtype)
    text = jax.export.export(jax.jit(factor), platforms=["cpu"], disabled_checks=UNSTABLE)(a).mlir_module()
    assert_close(run_text(text, [a], device="cuda"), run_text(text, [a], device="cpu"))


@pytest.mark.parametrize(("precision", "allowed"), [("default", True), ("highest", False), ("F32_F32_F32", False)])
def test_tf32_follows_the_precision(precision, allowed, tmp_path):
    program = Program(lambda a: jnp.matmul(a.T, a, precision=precision).T, whole(80, 80))
    program.run(device="cuda", flags=["--dump-to", tmp_path])
    assert ("TF32" in code_in(tmp_path)) == allowed


@pytest.mark.parametrize(("arch", "factors"), [("sm_80", "bf16"), ("sm_89", "f8E4M3FN")])
def test_f8_is_widened_for_a_gpu_that_lacks_it(arch, factors, tmp_path):
    function, *inputs = PROGRAMS["products in f8"]
    assert (
        compile_for_gpu(Program(function, *inputs).text, tmp_path, "--arch", arch, "--dump-to", tmp_path).returncode
        == 0
    )
    assert re.search(r'lhs {.*?element_type: "(\w+)"', code_in(tmp_path), re.DOTALL)[1] == factors


def test_the_arrays_of_libraries_are_aligned_to_256_bytes(tmp_path):
    weights = whole(71, 71)
    program = Program(lambda x: jnp.tanh(jnp.tanh(x @ weights) @ (weights + 1)) @ x, whole(71, 71))
    assert compile_for_gpu(program.text, tmp_path, "--dump-to", tmp_path).returncode == 0
    offsets = [int(offset) for offset in re.findall(r"slice {[^}]*offset: (\d+)", code_in(tmp_path))]
    assert len(offsets) >= 3 and all(offset % 256 == 0 for offset in offsets)


@pytest.mark.parametrize("dtype", ["f32", "c128"])
def test_batches_of_small_factorizations(dtype):
    def factor(a):
        (q, r), (u, s, vh), (w, v) = jnp.linalg.qr(a), jnp.linalg.svd(a, False), jnp.linalg.eigh(a @ a.mT.conj())
        return q, r, s, w, (u * s[:, None]) @ vh, (v * w[:, None]) @ v.mT.conj()

    a = random((9, 6, 4), dtype)
    text = jax.export.export(jax.jit(factor), platforms=["cpu"], disabled_checks=UNSTABLE)(a).mlir_module()
    assert_close(run_text(text, [a], device="cuda"), run_text(text, [a], device="cpu"))


def test_a_ptxas_that_is_too_old_leaves_the_work_to_the_driver(tmp_path):
    ptxas = tmp_path / "bin/ptxas"
    ptxas.parent.mkdir()
    environment, text = {"CUDA_HOME": str(tmp_path)}, Program(jnp.exp, whole(4)).text
    ptxas.write_text("#!/bin/sh\necho Unsupported .version; exit 1")
    ptxas.chmod(0o755)
    assert compile_for_gpu(text, tmp_path, environment=environment).returncode == 0
    # One that refuses only the kernels has found a fault.
    ptxas.write_text('#!/bin/sh\n! /bin/grep entry "$3"')
    assert "ptxas failed" in compile_for_gpu(text, tmp_path, environment=environment).stderr


def test_inspect_lists_the_launches(tmp_path):
    function, *inputs = PROGRAMS["a tree of arrays"]
    (tmp_path / "tree.mlir").write_text(Program(function, *inputs).text)
    text = subprocess.check_output([FERRY, "inspect", tmp_path / "tree.mlir", "--device=cuda"], text=True)
    moved = re.search(r"launches\n  4 of kernels, 0 of library calls.*\n  (\d+) bytes read and written", text)
    assert int(moved[1]) == pytest.approx(3 * sum(x.nbytes for x in inputs), rel=1e-3)


def test_indices_past_32_bits(tmp_path):
    huge = jax.ShapeDtypeStruct((3, 1 << 31), np.int8)
    text = jax.export.export(jax.jit(lambda x: x[::-1] + 1), platforms=["ferry"])(huge).mlir_module()
    assert compile_for_gpu(text, tmp_path, "--dump-to", tmp_path).returncode == 0
    assert re.search(r"grid: 3145728\n.*\b4294967296\b", code_in(tmp_path), re.DOTALL)


@pytest.mark.parametrize(("arch", "cause"), [("sm_75", "too old"), ("hopper", "not a GPU architecture")])
def test_a_wrong_architecture_is_refused(arch, cause, tmp_path):
    done = compile_for_gpu(Program(jnp.exp, whole(4)).text, tmp_path, "--arch", arch)
    assert done.returncode == 1 and cause in done.stderr


def test_only_libdevice_is_missed_without_a_toolkit(tmp_path):
    environment = {"CUDA_HOME": str(tmp_path)}
    assert compile_for_gpu(Program(jnp.exp, whole(4)).text, tmp_path, environment=environment).returncode == 0
    done = compile_for_gpu(Program(jnp.sin, whole(4)).text, tmp_path, environment=environment)
    assert done.returncode == 1 and "sinf from CUDA's libdevice" in done.stderr


@pytest.mark.parametrize("branch", [0, 1, 2])
def test_a_persistent_kernel_may_end_with_any_branch(branch, tmp_path):
    def run(x, index):
        x = lax.fori_loop(0, 3 + index, lambda _, x: jnp.roll(x, 1) + 1, x)
        return lax.switch(index, [jnp.negative, jnp.flip, jnp.square], x)

    program = Program(run, whole(70_000), np.int32(branch))
    assert_identical(program.run(device="cuda", flags=["--dump-to", tmp_path]), program.run(device="cpu"))
    assert code_in(tmp_path).count("launch {") == 1
