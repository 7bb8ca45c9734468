"""Independent loops of short steps run at the same time."""

import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import FERRY, Program, assert_close, assert_identical, random
from jax import lax

from benchmarks.c_caller import Caller

WIDTH = 48
STEPS = random((2000, WIDTH))
WEIGHTS = random((3, WIDTH, WIDTH)) / WIDTH


def recur(steps, weights, start, reverse=False):
    return lax.scan(lambda h, x: (jnp.tanh(h @ weights + x),) * 2, start, steps, reverse=reverse)


def both_ways(steps, weights):
    start = jnp.sin(steps[0])
    return recur(steps, weights[0], start)[1] * recur(steps, weights[1], start, reverse=True)[1]


def stacked(steps, weights):
    return lax.fori_loop(0, 3, lambda _, x: both_ways(x, weights) + steps, steps)


def one_reads_the_start_of_another(steps, weights):
    start = jnp.sin(steps[0])
    reader = lax.scan(lambda h, x: (jnp.tanh(h @ weights[0] + x * start), None), steps[1], steps)[0]
    return reader, recur(steps, weights[1], start)[0]


def used_in_between(steps, weights):
    last, every = recur(steps, weights[0], steps[0])
    summary = jnp.sort(every.sum(0)) + last
    return summary, recur(jnp.cos(steps), weights[1], steps[1]), recur(steps, weights[2], steps[2])[0]


def with_routines(steps, weights):
    def factor(x, trips):
        def step(_, a):
            lower = jnp.linalg.cholesky(a @ a.T + jnp.eye(20, dtype=a.dtype))
            return jnp.tanh((lower + jnp.fft.fft(a).real / 20) / 8 + x)

        return lax.fori_loop(0, trips, step, x)

    return factor(weights[0, :20, :20], 300), factor(steps[:20, :20] / 4, 400)


def of_unknown_length(steps, weights):
    def iterate(x, limit):
        return lax.while_loop(lambda s: s[0] < limit, lambda s: (s[0] + 1, jnp.tanh(s[1] @ weights[0] + x)), (0.0, x))

    return [iterate(steps[i], 500 * abs(steps[i, 0])) for i in range(3)]


def with_kernels_that_could_fork(steps, weights):
    wide = jnp.tile(weights[:2], (1, 8, 8)) / 8
    return both_ways(jnp.tile(steps[:50], 8), wide)


def one_after_another(steps, weights):
    return recur(steps, weights[1], recur(steps, weights[0], steps[0])[0])


def short(steps, weights):
    return both_ways(steps[:20], weights)


def gradient(steps, weights):
    return jax.grad(lambda w: both_ways(steps, w).mean())(weights)


OVERLAPPED = [
    both_ways,
    stacked,
    one_reads_the_start_of_another,
    used_in_between,
    with_routines,
    of_unknown_length,
    with_kernels_that_could_fork,
    gradient,
]


@pytest.mark.parametrize("function", [*OVERLAPPED, one_after_another, short])
def test_only_long_independent_loops_overlap_and_no_bit_changes(function, tmp_path):
    program = Program(function, STEPS, WEIGHTS, platform="cpu")
    alone = program.run(threads=1, device="cpu")
    assert_close(alone, program.run_on_xla())
    for threads in (2, 3, 16):
        assert_identical(program.run(threads=threads, device="cpu"), alone)

    (tmp_path / "p.mlir").write_text(program.text)
    report = subprocess.check_output([FERRY, "inspect", tmp_path / "p.mlir", "--why"], text=True)
    assert ("at the same time as other loops" in report) == (function in OVERLAPPED)


def test_loops_overlap_in_a_library(tmp_path):
    program = Program(with_routines, STEPS, WEIGHTS, platform="cpu")
    (tmp_path / "p.mlir").write_text(program.text)
    want = program.run(threads=1, device="cpu")
    assert_identical(Caller(tmp_path / "p.mlir").results(program.inputs, want), [np.asarray(x) for x in want])


def test_functions_of_the_driver_share_the_tables_of_a_routine(tmp_path):
    def twice(x):
        def repeat(y, step):
            return lax.fori_loop(0, 5, lambda _, z: step(jnp.fft.rfft(z).real[:-1].repeat(2)), y)

        return repeat(repeat(x, jnp.tanh), jnp.sin)

    program = Program(twice, random((512,)) / 100, platform="cpu")
    want = program.run(device="cpu", flags=["--dump-to", tmp_path / "dump"])
    texts = [path.read_text() for path in tmp_path.glob("dump/*.ll")]
    assert sum("@ferry_parameters_0 = hidden constant" in text for text in texts) == 1
    assert sum("@ferry_parameters_0 = external" in text for text in texts) == 1
    (tmp_path / "p.mlir").write_text(program.text)
    assert_identical(Caller(tmp_path / "p.mlir").results(program.inputs, want), [np.asarray(x) for x in want])
