"""Runs JAX functions and StableHLO text through `ferry run`, and compares the results with XLA:CPU's."""

import os
import subprocess
import tempfile
import zlib
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)

FERRY = Path(os.environ.get("FERRY", Path(__file__).parents[1] / "bazel-bin/tools/ferry"))

# With FERRY_DEVICE=cuda, programs run on the simulator behind the stand-in driver.
DEVICE = os.environ.get("FERRY_DEVICE", "cpu")
if DEVICE == "cuda":
    jax.config.update("jax_default_matmul_precision", "highest")  # the tolerances leave no room for TF32
STAND_INS = FERRY.parents[1] / "runtime/cuda/testing"
TOOLKIT = Path.home() / ".cache/ferry/cuda"
SIMULATOR_ENVIRONMENT = {**os.environ, "LD_LIBRARY_PATH": str(STAND_INS), "CUDA_HOME": str(TOOLKIT)}

DTYPES = {
    name: np.dtype(dtype)
    for name, dtype in dict(
        bool=bool,
        **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
        **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
        **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
        bf16=jnp.bfloat16,
        c64="complex64",
        c128="complex128",
    ).items()
}

# The error allowed in an element, relative to itself.
TOLERANCES = {
    "bfloat16": 2e-2,
    "float16": 3e-3,
    "float32": 2e-5,
    "complex64": 2e-5,
    "float64": 1e-12,
    "complex128": 1e-12,
}


def is_inexact(dtype):
    return jnp.issubdtype(dtype, jnp.inexact)


def random(shape, dtype="f32", seed=0):
    """Normal floats, or integers over the type's whole range. The same arguments give the same array."""
    dtype = DTYPES[dtype]
    rng = np.random.default_rng([seed, zlib.crc32(repr((shape, dtype.name)).encode())])
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))
    values = rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if dtype.kind == "c" else 0)
    return np.asarray(values).astype(dtype)


def integers(shape, low, high, dtype="i32", seed=0):
    """Whole numbers in [low, high), of any type."""
    return np.asarray(np.random.default_rng(seed).integers(low, high, shape)).astype(DTYPES[dtype])


def run_text(text, inputs, threads=None, cpu=None, device=DEVICE, flags=()):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "program.mlir").write_text(text)
        command = [FERRY, "run", folder / "program.mlir", "--output", folder / "out.npz", "--device", device, *flags]
        if inputs:
            np.savez(folder / "in.npz", *inputs)
            command += ["--input", folder / "in.npz"]
        if threads:
            command += ["--threads", str(threads)]
        if cpu:
            command += ["--cpu", cpu]
        environment = SIMULATOR_ENVIRONMENT if device == "cuda" else None
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment)
        assert done.returncode == 0, f"ferry exited with {done.returncode}: {done.stderr[:2000]}"
        with np.load(folder / "out.npz") as saved:
            return [saved[f"arr_{i}"] for i in range(len(saved.files))]


class Program:
    """A function of arrays, exported for Ferry. Its results are a flat list."""

    def __init__(self, function, *inputs, platform="ferry"):
        self.inputs = [np.asarray(x) for x in inputs]
        self._jitted = jax.jit(lambda *arrays: jax.tree.leaves(function(*arrays)), keep_unused=True)
        exported = jax.export.export(self._jitted, platforms=[platform])(*self.inputs)
        self.text = exported.mlir_module()
        self._dtypes = [aval.dtype for aval in exported.out_avals]

    def run(self, threads=None, inputs=None, device=DEVICE, flags=()):
        results = run_text(self.text, inputs or self.inputs, threads, device=device, flags=flags)
        # NumPy's files know bf16 only as two bytes.
        return [x.view(dtype) if x.dtype.kind == "V" else x for x, dtype in zip(results, self._dtypes, strict=True)]

    def run_on_xla(self, **options):
        return [np.asarray(x) for x in self._jitted.lower(*self.inputs).compile(options)(*self.inputs)]


def run(function, *inputs, threads=None):
    return Program(function, *inputs).run(threads)


def _pairs(got, want):
    want = [np.asarray(x) for x in want]
    got_types, want_types = ([(x.shape, x.dtype) for x in arrays] for arrays in (got, want))
    assert got_types == want_types, f"results are {got_types}, not {want_types}"
    return [(f"result {i}", g, w) for i, (g, w) in enumerate(zip(got, want, strict=True))]


def _widened(x):
    return x.astype(np.complex128 if x.dtype.kind == "c" else np.float64) if is_inexact(x.dtype) else x


def assert_equal(got, want):
    """Equal as numbers, where NaN equals NaN."""
    for name, g, w in _pairs(got, want):
        np.testing.assert_array_equal(_widened(g), _widened(w), err_msg=name)


def assert_identical(got, want):
    """Equal, and with the same signs on their zeros."""
    assert_equal(got, want)
    for name, g, w in _pairs(got, want):
        if is_inexact(w.dtype):
            for part in (np.real, np.imag):
                signs = [np.signbit(part(_widened(x))) & (part(_widened(x)) == 0) for x in (g, w)]
                np.testing.assert_array_equal(*signs, err_msg=f"{name}: signs of zeros")


def assert_close(got, want, cancels=True):
    """A sum that cancels keeps the rounding errors of its terms, which are taken to be like the median element."""
    for name, g, w in _pairs(got, want):
        if not is_inexact(w.dtype):
            np.testing.assert_array_equal(g, w, err_msg=name)
            continue
        tolerance, g, w = TOLERANCES[w.dtype.name], _widened(g), _widened(w)
        sizes = np.abs(w[np.isfinite(w) & (w != 0)])
        floor = tolerance * np.median(sizes) if cancels and sizes.size else 0
        np.testing.assert_allclose(g, w, rtol=tolerance, atol=floor, err_msg=name)


def assert_each_close(got, want):
    """For results that are no sums: each element is right in its own leading digits, however small it is."""
    assert_close(got, want, cancels=False)


def check(function, *inputs, compare=assert_close):
    """Ferry and XLA:CPU must agree on `function`."""
    program = Program(function, *inputs)
    compare(program.run(), program.run_on_xla())


def check_exact(function, *inputs):
    check(function, *inputs, compare=assert_equal)
