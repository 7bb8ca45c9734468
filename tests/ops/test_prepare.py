"""Work on constants is done once, in bounded memory, and gives what it would in every run."""

import json
import re
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import FERRY, Program, assert_close, assert_identical, integers, random, run_text
from jax import lax

A, B, X = random((128, 128)) / 11, random((128, 128), seed=1) / 11, random((128,))
WIDE, ROWS = random((128, 256)), random((16, 128))
BYTES = integers((512, 512), -100, 100, "i8")


def inspect(program, folder):
    """The bytes that are prepared, and the steps of a run."""
    (folder / "program.mlir").write_text(program.text)
    head, steps = subprocess.check_output([FERRY, "inspect", folder / "program.mlir"], text=True).split("\nsteps\n")
    prepared = re.search(r"(\d+) bytes prepared", head)
    return int(prepared[1]) if prepared else 0, steps


def product():
    return jnp.tanh(jnp.dot(A, B))


# Each with the op that no run should do.
PREPARED = {
    "a product": (lambda x: product() @ x, "tanh"),
    "a factorization": (lambda x: jnp.linalg.inv(A + 3 * np.eye(128, dtype=A.dtype)) @ x, "lu"),
    "numbers from a fixed key": (lambda x: jax.random.uniform(jax.random.key(0), A.shape, A.dtype) * x, "xor"),
    "a loop": (lambda x: lax.fori_loop(0, 5, lambda _, a: jnp.sin(a), A) * x, "while"),
    "in a loop": (lambda x: lax.fori_loop(0, 5, lambda _, y: product() @ y, x), "tanh"),
    "in a branch": (lambda x: lax.cond(x[0] < 9, lambda: product() @ x, lambda: x), "tanh"),
    "a mask": (lambda x: jnp.where(jnp.sort(A) > 0, x, 0), "argsort"),
    "complex numbers": (lambda x: jnp.fft.fft(A) * x, "fft"),
    "one that is also a result": (lambda x: (product() * x, product(), A), "tanh"),
    "a loop with another result": (
        lambda x: (lambda a, b: (a * x, b))(*lax.fori_loop(0, 5, lambda _, s: (jnp.sin(s[1]), s[0]), (A, B))),
        "while",
    ),
    "one that is updated": (lambda x: product().at[jnp.argmax(x)].set(x), "tanh"),
}


@pytest.mark.parametrize("name", PREPARED)
def test_no_run_does_it(name, tmp_path):
    function, op = PREPARED[name]
    program = Program(function, X)
    assert_close(program.run(), program.run_on_xla())
    prepared, steps = inspect(program, tmp_path)
    assert prepared > 0 and not re.search(rf"\b(bit_)?{op}\b[^/]* -> ", steps), steps


@pytest.mark.parametrize("columns", [256, 250])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_constant_factor_is_packed_once_for_all_its_products(columns, is_transposed, tmp_path):
    weights = WIDE[:, :columns].T.copy() if is_transposed else WIDE[:, :columns]

    def layer(rows):
        return jnp.tanh(jnp.inner(rows, weights) if is_transposed else rows @ weights)[:, ::-1] @ WIDE.T[:columns] / 99

    program = Program(lambda rows: layer(layer(lax.fori_loop(0, 3, lambda _, rows: layer(rows), rows))), ROWS / 99)
    np.testing.assert_allclose(program.run(), program.run_on_xla(), atol=1e-4)
    prepared, steps = inspect(program, tmp_path)
    assert WIDE.nbytes <= prepared <= 2 * WIDE.nbytes and "pad" not in steps


LEFT_ALONE = {
    "quantized weights": lambda x: jnp.tile(x, 4) @ (jnp.asarray(BYTES).astype(x.dtype) * jnp.tile(X, 4)),
    "little work": lambda x: jnp.tanh(X) * x,
    "only a result": lambda x: (x, product()),
    "an endless loop": lambda x: lax.while_loop(lambda a: a[0, 0] < 9, jnp.sin, A) * x,
    "long work in a branch": lambda x: lax.cond(
        x[0] > 9, lambda: x * jnp.sin(jnp.outer(*[lax.iota(x.dtype, 300_000)] * 2)).sum(), lambda: x
    ),
    "too large": lambda x: (jnp.sin(jnp.arange(2**23, dtype=x.dtype)).reshape(-1, 128) * x).max(0),
}


@pytest.mark.parametrize("name", LEFT_ALONE)
def test_what_is_not_worth_keeping(name, tmp_path):
    assert inspect(Program(LEFT_ALONE[name], X), tmp_path)[0] == 0


def test_a_seed_comes_before_what_is_prepared():
    program = Program(lambda x: (product() @ x, lax.rng_uniform(x[0], x[0] + 1, (4,))), X)
    first, again, other = (program.run(flags=["--seed", seed]) for seed in "112")
    assert_close(first[:1], [np.tanh(A @ B) @ X])
    assert_identical(first, again)
    assert (first[1] != other[1]).all()


@pytest.mark.parametrize("target", [[], ["--target", "aarch64-linux-gnu"]])
def test_a_file_can_carry_the_results(target, tmp_path):
    program = Program(lambda x: product()[:64] @ x, X)
    (tmp_path / "program.mlir").write_text(program.text)
    np.save(tmp_path / "x.npy", X)
    for flags in [], ["--carry-prepared"]:
        subprocess.check_call([FERRY, "compile", "program.mlir", "-o", "p.ferry", *flags, *target], cwd=tmp_path)
        subprocess.check_call([FERRY, "run", "p.ferry", "-i", "x.npy", "-o", "y.npy"], cwd=tmp_path)
        assert_identical([np.load(tmp_path / "y.npy")], run_text(program.text, [X], device="cpu"))
        assert (b"main.prepare" in (tmp_path / "p.ferry").read_bytes()) == (not flags)


@pytest.mark.parametrize("rows", [2, 5, 8, 70])
@pytest.mark.parametrize("options", [["int8"], ["int4"], ["int4", "--quantize-activations"]])
def test_a_batch_unpacks_quantized_weights_as_it_goes(rows, options, tmp_path):
    weights, x = random((1024, 1024), seed=1), random((rows, 1024))
    (tmp_path / "program.mlir").write_text(Program(lambda x: x @ weights, x).text)
    np.save(tmp_path / "x.npy", x)
    compiled = tmp_path / "program.ferry"
    subprocess.run([FERRY, "compile", tmp_path / "program.mlir", "-o", compiled, "--quantize", *options], check=True)
    command = [FERRY, "bench", compiled, "--input", tmp_path / "x.npy", "--output", tmp_path / "y.npy", "--json"]
    assert json.loads(subprocess.check_output(command))["temporary_bytes"] < weights.nbytes / 2
    error = np.linalg.norm(np.load(tmp_path / "y.npy") - x @ weights) / np.linalg.norm(x @ weights)
    assert 1e-4 < error < (0.01 if "int8" in options else 0.12)
