"""Work is cut in other ways for larger pools, and never gives other bits."""

import re
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import FERRY, Program, assert_identical, integers, random
from jax import lax


def scattered(mode, rows, width):
    x, updates = random((5000, width)), random((rows, width), seed=1)
    return lambda x, i, v: getattr(x.at[i], mode)(v, mode="drop"), x, integers(rows, -5100, 5100), updates


def filter_gradient(images, window):
    def convolve(x, w):
        return lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))

    x, w, seed = random(images), random(window), random((*images[:3], window[3]), seed=1)
    return lambda x, w, seed: jax.vjp(lambda w: convolve(x, w), w)[1](seed)[0], x, w, seed


def factored(size, dtype):
    a = random((size, size), dtype)
    return lambda a: jnp.linalg.cholesky(a).real, a + a.conj().T + 8 * size**0.5 * np.eye(size, dtype=a.dtype)


CASES = {
    "Cholesky": factored(701, "f32"),
    "complex Cholesky": factored(300, "c128"),
    "product": (lambda a, b: jnp.tanh(a @ b), random((300, 200)), random((200, 700))),
    "few rows": (jnp.matmul, random((20, 300)), random((300, 3000))),
    "deep product": (lambda a: a.T @ a, random((9001, 200))),
    "deep and tiny product": (lambda a, b: a.T @ b, random((150_001, 27)), random((150_001, 32))),
    "bytes": (lambda a: jnp.matmul(a, a, preferred_element_type=jnp.int32), random((320, 320), "i8")),
    "convolution": (lambda x, w: lax.conv(x, w, (1, 1), "SAME"), random((2, 32, 30, 30)), random((48, 32, 3, 3))),
    "sum": (lambda x: [x.sum(), x.argmax(), x.sum(0)], random((40_001, 100))),
    "scan": (jnp.cumsum, random(4_300_003)),
    "sort": (lambda x: [jnp.argsort(x), jnp.sort(jnp.round(x))], random(300_001)),
    "rows added": scattered("add", 6145, 48),
    "rows multiplied": scattered("multiply", 4096, 100),
    "wide rows": scattered("max", 700, 1000),
    "an index for each column": (
        lambda x, i, v: jax.vjp(lambda x: jnp.take_along_axis(x, i, 0), x)[1](v)[0],
        random((500, 127)),
        integers((5000, 127), 0, 500),
        random((5000, 127), seed=1),
    ),
    "a filter's gradient": filter_gradient((3, 13, 25, 1), (5, 5, 1, 32)),
}


@pytest.mark.parametrize("name", CASES)
def test_any_number_of_threads_gives_the_same_bits(name, tmp_path):
    program = Program(*CASES[name])
    alone = program.run(threads=1, device="cpu")
    for got, want in zip(alone, program.run_on_xla(), strict=True):
        assert np.abs(got - want).max() <= (1e-4 * np.abs(want).max() if want.dtype.kind == "f" else 0)

    (tmp_path / "p.mlir").write_text(program.text)
    np.savez(tmp_path / "in.npz", *program.inputs)
    subprocess.run([FERRY, "compile", "p.mlir", "-o", "p.ferry"], cwd=tmp_path, check=True)
    for threads in (2, 3, 16, 17, 256):
        for file in ("p.mlir", "p.ferry"):
            command = [FERRY, "run", file, "-i", "in.npz", "-o", "out.npz", "--threads", str(threads)]
            subprocess.run(command, cwd=tmp_path, check=True)
            with np.load(tmp_path / "out.npz") as saved:
                assert_identical(list(saved.values()), alone)


@pytest.mark.parametrize("name", ["product", "rows added"])
def test_only_a_stored_program_has_cuts_for_other_pools(name, tmp_path):
    program = Program(*CASES[name])
    (tmp_path / "p.mlir").write_text(program.text)
    subprocess.run([FERRY, "compile", "p.mlir", "-o", "p.ferry", "--dump-to", "stored"], cwd=tmp_path, check=True)
    program.run(threads=2, device="cpu", flags=["--dump-to", tmp_path / "jit"])
    stored, jit = (next((tmp_path / folder).glob("*kernels.txt")).read_text() for folder in ("stored", "jit"))
    assert "on at most 2 threads" in stored and "on at least " in stored
    assert "on at " not in jit


def test_a_running_sum_of_chunks_of_chunks_never_falls():
    x = np.abs(random(4_300_003))
    (sums,) = Program(jnp.cumsum, x).run(device="cpu")
    assert (np.diff(sums) >= 0).all()
    np.testing.assert_allclose(sums, np.cumsum(x, dtype=float), rtol=1e-6)


def test_with_sizes_at_run_time_a_larger_pool_gets_more_tasks(tmp_path):
    weights = random((1536, 384))
    like = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, n, 1536"), np.float32)
    layer = jax.jit(lambda x: (x.reshape(-1, 1536) @ weights).reshape(*x.shape[:2], 384))
    (tmp_path / "p.mlir").write_text(jax.export.export(layer)(like).mlir_module())
    sizes = "--dims", "0=b,n,1536", "--size", "b=1..16", "--size", "n=1..512"
    subprocess.run([FERRY, "compile", "p.mlir", "-o", "p.ferry", "--dump-to", "dump", *sizes], cwd=tmp_path, check=True)
    kernels = "".join(file.read_text() for file in (tmp_path / "dump").glob("*kernels.txt"))
    tasks = [int(count) for count in re.findall(r"parallel \w+ < (\d+), on at ", kernels)]
    assert len(tasks) > 1 and tasks == sorted(tasks)
