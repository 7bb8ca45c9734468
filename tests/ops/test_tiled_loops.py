"""Loops over independent members run tile by tile, and independent trips run on threads."""

import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import FERRY, Program, assert_close, assert_identical, random
from jax import lax

from benchmarks.c_caller import Caller

MEMBERS = 3000  # which no tile divides
POINTS = random((MEMBERS, 3))
SERIES = random((100, MEMBERS))
MATRIX = random((24, 24)) / 24


def halve(x):
    return lax.while_loop(lambda s: s[0] @ s[0] > 1e-6, lambda s: (jnp.sin(s[0]) / 2, s[1] + 1), (x, 0))


def until_each_stops(points, series, matrix):
    return jax.vmap(halve)(points)


def nested(points, series, matrix):
    return jax.vmap(lambda x: lax.scan(lambda y, _: (halve(y)[0] + x, halve(y)[1]), x, length=8))(points)


def two_batches(points, series, matrix):
    return jax.vmap(jax.vmap(halve))(points.reshape(4, -1, 3))


def scanned_columns(points, series, matrix):
    return lax.scan(
        lambda h, x: (jnp.tanh(jnp.sin(h) * jnp.cos(h * points[:, 0]) / 4 + x),) * 2, points[:, 1], series, reverse=True
    )


def with_shared_state(points, series, matrix):
    def step(state, x):
        return (state[0] * 0.9, jnp.cos(state[1] * state[0] + x)), state[0]

    return lax.scan(step, (matrix[0, 0], points[:, 0]), series)


def with_a_matrix(points, series, matrix):
    return lax.fori_loop(0, 30, lambda _, h: jnp.tanh(h @ matrix + series[:24].T), jnp.tile(points, 8))


def with_positions(points, series, matrix):
    table = np.linspace(0, 1, MEMBERS, dtype=np.float32)

    def step(x, key):
        return jnp.tanh(x * table + jax.random.uniform(key, x.shape, x.dtype)), None

    return lax.scan(step, points[:, 0], jax.random.split(jax.random.key(0), 50))[0]


def with_own_places(points, series, matrix):
    def walk(cells, at):
        def step(state, _):
            cells, at = state
            return (cells.at[(at + 1) % 8].add(jnp.tanh(cells[at])), (3 * at + 1) % 8), cells[at]

        return lax.scan(step, (cells, at), length=20)

    return jax.vmap(walk)(series[:8].T, jnp.arange(MEMBERS) % 8)


def with_routines(points, series, matrix):
    def step(_, a):
        return jnp.tanh(jnp.linalg.cholesky(a @ a.mT + jnp.eye(10, dtype=a.dtype)) / 4 + jnp.sort(a) / 4)

    return lax.fori_loop(0, 10, step, series.T.reshape(-1, 10, 10)[:100])


def with_a_branch(points, series, matrix):
    return lax.fori_loop(0, 100, lambda i, x: lax.cond(i % 3 == 0, jnp.cos, jnp.tanh, x + series[i]), points[:, 0])


def of_constants(points, series, matrix):
    return points[:, 0] * lax.fori_loop(0, 100, lambda _, x: jnp.cos(x), jnp.linspace(0, 1, MEMBERS, dtype="float32"))


def mapped(points, series, matrix):
    return lax.map(lambda x: (halve(x)[1], jnp.sort(x), jnp.outer(x[:3], x[:5]).T), series)


def in_a_serial_loop(points, series, matrix):
    return lax.fori_loop(0, 5, lambda _, x: jnp.roll(jax.vmap(halve)(x)[0], 1, 0) + points, points)


def called_twice(points, series, matrix):
    """The outer loop does two steps at a time, to go between two buffers."""

    def step(_, x):
        return lax.map(lambda row: jnp.sort(jnp.tanh(row) + x[0]), x)

    return lax.fori_loop(0, 5, step, series)


def recurrent_gradient(points, series, matrix):
    def loss(weights, bias):
        steps = series[:96, :2560].reshape(80, 128, 24)
        return (lax.scan(lambda h, x: (jnp.tanh(h @ weights + bias + x),) * 2, steps[0], steps)[1] ** 2).mean()

    return jax.grad(loss, (0, 1))(matrix, matrix[0])


def summing(points, series, use):
    def step(state, x):
        y = jnp.tanh(state[0] + x)
        return (y, use(state[1], (y * y).sum())), None

    return lax.scan(step, (points[:2048, 0], points[0, 1]), series[:, :2048])[0]


def with_a_sum(points, series, matrix):
    return summing(points, series, jnp.add)


def with_a_sum_that_is_not_linear(points, series, matrix):
    return summing(points, series, lambda total, term: total + jnp.sqrt(term))


def with_a_sum_that_decays(points, series, matrix):
    return summing(points, series, lambda total, term: total / 2 + term)


def with_a_sum_of_more(points, series, matrix):
    return summing(points, series, lambda total, term: total + term + 1000)


def with_a_sum_of_members_that_no_tile_divides(points, series, matrix):
    return lax.scan(
        lambda s, x: ((y := jnp.tanh(s[0] + x), s[1] + (y * y).sum()), None), (series[0], points[0, 0]), series
    )


def members_meet(points, series, matrix):
    return lax.fori_loop(0, 100, lambda _, x: jnp.tanh(x - x.mean()) + series[0], points[:, 0])


def members_wake_each_other(points, series, matrix):
    def is_large(x):
        return x > jnp.maximum(x.max() / 2, 1e-3)

    return lax.while_loop(
        lambda x: is_large(x).any(), lambda x: jnp.where(is_large(x), jnp.tanh(x) / 2, x), abs(series)
    )


def trips_are_counted_for_all(points, series, matrix):
    def step(state):
        return jnp.where(state[0] > 1e-3, jnp.tanh(state[0]) / 2, state[0]), state[1] + 1

    return lax.while_loop(lambda state: (state[0] > 1e-3).any(), step, (abs(series), 0))


def stopped_members_change(points, series, matrix):
    return lax.while_loop(lambda x: (x > 1e-3).any(), lambda x: jnp.tanh(x) / 2, abs(series))


def along_both_sides(points, series, matrix):
    return lax.fori_loop(0, 100, lambda _, x: jnp.tanh(x + x.T) / 4, series[:, :100])


def short(points, series, matrix):
    return lax.fori_loop(0, 5, lambda _, x: jnp.cos(x), points[:64, 0])


SHARED = [
    until_each_stops,
    nested,
    two_batches,
    scanned_columns,
    with_shared_state,
    with_a_matrix,
    with_positions,
    with_own_places,
    with_routines,
    with_a_branch,
    of_constants,
    mapped,
    called_twice,
    recurrent_gradient,
    with_a_sum,
    in_a_serial_loop,
]
WHOLE = [
    with_a_sum_that_is_not_linear,
    with_a_sum_that_decays,
    with_a_sum_of_more,
    with_a_sum_of_members_that_no_tile_divides,
    members_meet,
    members_wake_each_other,
    trips_are_counted_for_all,
    stopped_members_change,
    along_both_sides,
    short,
]


@pytest.mark.parametrize("function", SHARED + WHOLE)
def test_only_independent_work_becomes_tasks_and_no_bit_changes(function, tmp_path):
    program = Program(function, POINTS, SERIES, MATRIX, platform="cpu")
    alone = program.run(threads=1, device="cpu", flags=["--dump-to", tmp_path])
    assert ("hlo.for_each" in next(tmp_path.glob("*fuse.mlir")).read_text()) == (function in SHARED)
    assert_close(alone, program.run_on_xla())
    for threads in (2, 3, 256):
        assert_identical(program.run(threads=threads, device="cpu"), alone)


def wavy(x):
    return jnp.tanh(jnp.sin(x) + jnp.cos(x))


def stacked_by_time(n):
    return lambda h, xs: lax.scan(lambda h, x: (wavy(h + x),) * 2, h, xs), [(65536,), (n, 65536)]


def of_odd_size(n):
    return lambda x: lax.fori_loop(0, 100, lambda _, h: wavy(h), x), [(n * 16384 + 1,)]


def with_a_scaled_matrix(n):
    return lambda h, w, xs: lax.scan(lambda h, x: (jnp.tanh(h @ (w * x)), None), h, xs), [(65536, n), (n, n), (10,)]


def with_a_chosen_matrix(n):
    def pick(a, b, v):
        return jnp.sort(lax.cond(v[0] > 0, lambda: a, lambda: b)[v[1].astype(int)] + v)

    return lambda a, b, x: lax.map(lambda v: pick(a, b, v), x), [(n, n), (n, n), (16384, n)]


@pytest.mark.parametrize("make", [stacked_by_time, of_odd_size, with_a_scaled_matrix, with_a_chosen_matrix])
@pytest.mark.parametrize("size, has_tasks", [(128, True), (4096, False)])
def test_tasks_hold_no_copies_of_large_arrays(make, size, has_tasks, tmp_path):
    function, shapes = make(size)
    arguments = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
    (tmp_path / "p.mlir").write_text(jax.jit(function).lower(*arguments).as_text())
    assert ("for_each" in subprocess.check_output([FERRY, "inspect", tmp_path / "p.mlir"], text=True)) == has_tasks


@pytest.mark.parametrize("function", [with_routines, of_constants])
def test_tiles_run_in_a_library(function, tmp_path):
    program = Program(function, POINTS, SERIES, MATRIX, platform="cpu")
    (tmp_path / "p.mlir").write_text(program.text)
    want = program.run(threads=1, device="cpu")
    assert_identical(Caller(tmp_path / "p.mlir").results(program.inputs, want), [np.asarray(x) for x in want])


def test_tiles_do_not_fill_the_stacks_of_a_gradient(tmp_path):
    def loss(points):
        return jax.vmap(lambda x: lax.fori_loop(0, 8, lambda _, y: halve(y)[0] + x, x))(points).sum()

    (tmp_path / "p.mlir").write_text(Program(loss, POINTS[:256]).text)
    flags = ["--gradient", "0", "--max-trips", "37", "--dump-to", tmp_path, "-o", tmp_path / "p.ferry"]
    subprocess.check_call([FERRY, "compile", tmp_path / "p.mlir", *flags])
    trips = next(tmp_path.glob("*fuse.mlir")).read_text().partition("func.func private @main.trip")[2]
    stacks = [line for line in trips.splitlines() if "hlo.constant" in line and "tensor<37x" in line]
    assert stacks and all("unread" in line for line in stacks)


def test_a_timeout_stops_tiles(tmp_path):
    forever = jax.vmap(lambda x: lax.while_loop(lambda y: y < 2, jnp.cos, x))
    (tmp_path / "p.mlir").write_text(Program(forever, SERIES.ravel() / 8).text)
    np.save(tmp_path / "x.npy", SERIES.ravel() / 8)
    command = [FERRY, "run", tmp_path / "p.mlir", "--input", tmp_path / "x.npy", "--timeout", "0.2"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and "deadline" in done.stderr


def test_a_vmapped_loop_ends_however_its_condition_rounds():
    """The body's squares have other readers, so only those of the condition would become a multiply-add."""

    def step(state):
        x, y, trips = state
        return x * x - y * y + 3, x * y, trips + 1

    def count(x, y):
        return lax.while_loop(lambda s: s[0] * s[0] + s[1] * s[1] < 1, step, (x, y, 0))[2]

    angles = np.linspace(0, 1.5, 5000)
    x, y = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
    (trips,) = Program(jax.vmap(count), x, y).run()
    assert set(trips) == {0, 1}
