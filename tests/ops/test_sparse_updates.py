"""Sums, choices and transposes that the optimizer moves into a scatter keep their results, and cost no pass."""

import re
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import DTYPES, FERRY, Program, assert_close, assert_identical, check_exact, integers, random
from jax import lax

X = integers(4096, -3, 4, "f32") * np.float32(-1)  # with negative zeros
M = X.reshape(256, 16)


def loop(step, init):
    return lax.fori_loop(0, 20, step, init)


def kept_positives(x):
    def step(i, state):
        return jnp.where(x[i] > 0, state[0].at[state[1]].set(x[i]), state[0]), state[1] + (x[i] > 0)

    return loop(step, (jnp.zeros_like(x), 0))


def fill_while(row, count):
    return lax.while_loop(lambda s: s[0] < count, lambda s: (s[0] + 1, s[1].at[s[0]].add(s[0])), (0, row))


def column_step(i, m):
    return jax.vmap(lambda column, k: column.at[k].add(column[k + 1]), (1, 0), 1)(m, i + jnp.arange(16))


def clamped(start):
    return lambda x: loop(lambda i, y: jnp.where(x[i] > 0, y, lax.dynamic_update_slice(y, x[:7], [start(i)])), x)


def gradient_of(step):
    """Of a loop whose state starts as its input, for a cotangent that has negative zeros."""
    return lambda x: jax.vjp(lambda x: loop(lambda i, y: step(i, y, x), x), x)[1](x)[0]


LOOPS = {
    "gradient of a recurrence": (gradient_of(lambda i, y, x: y.at[i + 2].set(y[i] * y[i + 1])), X),
    "gradient of a conditional update": (gradient_of(lambda i, y, x: jnp.where(i % 3 > 0, y.at[i].set(x[i]), y)), M),
    "gradient of a conditional sum": (gradient_of(lambda i, y, x: jnp.where(i % 3 > 0, y, y.at[i].add(x[i]))), M),
    "second gradient of a conditional update": (
        lambda m: jax.vjp(gradient_of(lambda i, y, x: jnp.where(i % 3 > 0, y.at[i].set(x[i]), y)), m)[1](m)[0],
        M,
    ),
    "gradient of a fixed slice": (gradient_of(lambda i, y, x: y.at[i].add(x[3:5].sum(0) * x[i])), M),
    "gradient of a joined array": (gradient_of(lambda i, y, x: y.at[i].set(jnp.concatenate([x[:1], x])[i])), M),
    "gradient of elements": (jax.grad(lambda x: loop(lambda i, t: t + x[i] * x[2 * i], np.float32(0))), X),
    "gradient of rows": (
        jax.grad(lambda m: loop(lambda i, t: t + (m[jnp.array([i, 3, i])] ** 2).sum(), np.float32(0))),
        M,
    ),
    "gradient in nested loops": (
        jax.grad(lambda m: loop(lambda i, s: loop(lambda j, t: t + m[i, j] ** 2, s), np.float32(0))),
        M,
    ),
    "one-hot sums that are padded": (
        lambda x: loop(lambda i, y: y + jnp.pad(jnp.zeros_like(x[9:]).at[700 * i - 6000].add(x[i]), (5, 4)), x),
        X,
    ),
    "one-hot sums of a slice": (
        lambda x: loop(lambda i, y: y + jnp.zeros(4110, x.dtype).at[i + 4096 * (i % 2)].add(x[i])[6:-8], x),
        X,
    ),
    "one-hot sums that are joined": (
        lambda m: loop(
            lambda i, y: y + jnp.concatenate([jnp.zeros_like(m[:128]).at[9 * i * k].add(m[i]) for k in (1, 2)]), m
        ),
        M,
    ),
    "a padded update that is clamped": (
        lambda m: loop(
            lambda i, y: (
                y
                + jnp.pad(lax.dynamic_update_slice(jnp.zeros_like(m[3:, 2:]), m[:2, :3], (20 * i, i)), ((1, 2), (2, 0)))
            ),
            m + 0,
        ),
        M,
    ),
    "one-hot sums in a branch": (
        lambda x: loop(
            lambda i, y: y + lax.cond(x[i] > 0, lambda: jnp.zeros_like(x).at[i].add(x[i]), lambda: jnp.zeros_like(x)), x
        ),
        X,
    ),
    "complex one-hot sums": (
        lambda x: loop(lambda i, y: y + jnp.zeros_like(y).at[i].add(x[i] * 1j + 2), lax.complex(x, -x)),
        X,
    ),
    "one-hot sums into an input": (lambda x: loop(lambda i, y: y + jnp.zeros_like(x).at[i].add(x[i]), x), X),
    "one-hot sums of integers": (lambda x: loop(lambda i, y: y + jnp.zeros_like(x).at[i].set(i), x), X.astype(int)),
    "a conditional update": (kept_positives, X),
    "a conditional update that is dropped": (
        lambda x: loop(lambda i, y: jnp.where(x[i] > 0, y.at[400 * i].mul(2), y), x),
        X,
    ),
    "starts that are clamped": (clamped(lambda i: 700 * i - 6000), X),
    "unsigned starts that are clamped": (clamped(lambda i: (700 * i - 3000).astype(np.uint64)), X),
    "a vmapped while": (jax.vmap(fill_while), M.T.copy(), np.arange(16)),
    "a vmapped cond": (
        lambda m: loop(
            lambda i, y: jax.vmap(lambda r: lax.cond(r[i] > 0, lambda: r.at[i + 1].set(9), lambda: r))(y), m
        ),
        M.T.copy(),
    ),
    "rows that are read through a transpose": (
        lambda c: (lambda t: loop(lambda i, y: y.at[:, i].set(t[:, i] + t[:, 2 * i]), jnp.zeros_like(c)))(
            c.reshape(40, 24, 20).transpose(2, 0, 1)
        ),
        np.resize(X, (20, 40, 24)),
    ),
    "the gradient of vmapped rows, with a dimension of size 1": (
        jax.grad(lambda c: jax.vmap(lambda m: loop(lambda i, s: s + (m[i] ** 2).sum(), 0.0), 2)(c).sum()),
        X.reshape(32, 1, 2, 64),
    ),
    "vmapped columns": (lambda m: loop(column_step, m), M),
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_trip_costs_only_its_updates(name, tmp_path):
    program = Program(*LOOPS[name])
    assert_identical(program.run(), program.run_on_xla(xla_disable_hlo_passes="algsimp"))
    (tmp_path / "loop.mlir").write_text(program.text)
    steps = subprocess.check_output([FERRY, "inspect", tmp_path / "loop.mlir"], text=True).split("\nsteps\n")[1]

    def makes_whole(step):
        shapes = re.findall(r"\[([\d,]+)\]", step)
        return any(np.prod([int(size) for size in shape.split(",")]) == program.inputs[0].size for shape in shapes)

    # Zeros are added in a branch, while the state may have a -0.
    steps = re.sub(r"(?m)^( +)(case .*\n)\1  add ->.*\n", r"\1\2", steps)
    in_loops = [step for step in steps.splitlines() if step.startswith("    ") and makes_whole(step)]
    assert in_loops and all(step.split()[0] in ("while", "case") or "scatter" in step for step in in_loops), steps


@pytest.mark.parametrize("mode", ["drop", "clip"])
def test_a_loop_fills_the_gradient_of_an_embedding_once(mode, tmp_path):
    def step(table, rows):
        return 2 * table + jnp.full_like(table, -0.0).at[rows].add(table[:5], mode=mode), None

    table, rows = integers((600, 32), -2, 3, "f32") * np.float32(-1), integers((9, 5), -700, 700)
    program = Program(lambda table, rows: lax.scan(step, table, rows)[0], table, rows)
    assert_identical(program.run(), program.run_on_xla())
    (tmp_path / "loop.mlir").write_text(program.text)
    assert not re.search(
        r"(?m)^    +fill", subprocess.check_output([FERRY, "inspect", tmp_path / "loop.mlir"], text=True)
    )


@pytest.mark.parametrize("dtype", ["f32", "c64"])
@pytest.mark.parametrize("mode", ["drop", "clip"])
@pytest.mark.parametrize("batched_starts", [None, 0])
def test_an_update_that_is_only_read_makes_no_array(dtype, mode, batched_starts, tmp_path):
    def read_back(row, written, read):
        return row.at[written].mul(row[0], mode=mode).at[read].get(mode="clip")

    def function(m, written, read):
        if batched_starts is None:
            return [jax.vmap(read_back, (0, None, None))(m, written[i], read[i]) for i in range(8)]
        return jax.vmap(read_back)(m, written, read)

    written, read = np.resize([3, 3, 40, 40, 15, -40, -1, 0], 256), np.resize([3, 4, 40, 15, 40, 0, 15, -40], 256)
    program = Program(function, integers((256, 16), 1, 9, dtype), written, read)
    assert_identical(program.run(), program.run_on_xla(xla_disable_hlo_passes="algsimp"))
    (tmp_path / "read.mlir").write_text(program.text)
    assert (
        "scatter"
        not in subprocess.check_output([FERRY, "inspect", tmp_path / "read.mlir"], text=True).split("\nsteps\n")[1]
    )


@pytest.mark.parametrize("trips", [0, 1, 3])
@pytest.mark.parametrize("kind", ["set", "add"])
def test_negative_zeros_last_as_long_as_they_would(kind, trips):
    def run(x, count):
        return lax.fori_loop(0, count, lambda _, y: y + getattr(jnp.zeros_like(x).at[count], kind)(x[0]), x)

    x = np.full(512, -0.0, np.float32)
    want = x if trips == 0 else np.where((np.arange(512) == trips) & (kind == "set"), x, np.float32(0))
    assert_identical(Program(run, x, np.int32(trips)).run(), [want])


@pytest.mark.parametrize("seed", range(4))
def test_negative_zeros_that_updates_bring_last_as_long_as_they_would(seed):
    def step(y, inputs):
        (a, b, c, d), values = inputs
        y = y.at[a].set(values[0]) + jnp.zeros_like(y).at[b].set(values[1])
        y = (y + jnp.zeros_like(y).at[c].set(values[2]) + jnp.pad(values[3:], (1, 510))).at[d].set(values[0])
        return y, y[:3]

    rng = np.random.default_rng(seed)
    values = rng.choice(np.float32([-0.0, -0.0, -0.0, -0.0, 0.0]), (200, 4))
    program = Program(
        lambda y, at, values: lax.scan(step, y, (at, values)),
        np.full(512, -0.0, np.float32),
        rng.choice([1, 1, 1, 0, 2], (200, 4)),
        values,
    )
    assert_identical(program.run(), program.run_on_xla(xla_disable_hlo_passes="algsimp"))


def test_a_choice_for_each_element():
    def update(x, at):
        return jnp.where(x > 0, x.at[at].add(x[: len(at)]).at[5:9].set(7), x)

    program = Program(update, X, integers(99, -9, 30))
    assert_identical(program.run(), program.run_on_xla())


def test_counts_are_summed_before_they_meet_a_large_total():
    def count(total, at, hold=lambda x: x):
        return total + hold(jnp.zeros_like(total).at[at].add(1))

    def in_a_loop(total, at):
        return lax.fori_loop(0, 2, lambda i, total: count(total, at * i, lax.optimization_barrier), total)

    total, at = np.full(4096, 2**24, np.float32), np.zeros(64, np.int32)
    assert Program(count, total, at).run()[0][0] == 2**24 + 64
    assert Program(in_a_loop, total, at).run()[0][0] == 2**24 + 128


@pytest.mark.parametrize("mode", ["drop", "clip"])
@pytest.mark.parametrize("index_type", ["i8", "u8", "i32", "u32", "i64"])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_one_update_in_each_row_of_a_fill(mode, index_type, axis):
    shape = (5, 6, 7)
    others = tuple(dim for dim in range(3) if dim != axis)
    numbers = lax.ScatterDimensionNumbers((), (axis,), (axis,), others, (0, 1))

    def updated(x, places, updates):
        fill = jnp.full(shape, 3, x.dtype)
        each = [f(fill, places[..., None], updates, numbers, mode=mode) for f in (lax.scatter_mul, lax.scatter)]
        return x * each[0], each[1].sum(axis), x + fill.at[places[0, 0]].set(x[0], mode=mode)

    rows = tuple(shape[dim] for dim in others)
    places = integers(rows, -2, 9).astype(DTYPES[index_type])
    check_exact(updated, integers(shape, -9, 9, "f32"), places, integers(rows, -9, 9, "f32", seed=1))


def test_the_gradient_of_a_cross_entropy_stores_no_labels(tmp_path):
    def loss(logits, labels):
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], -1).mean()

    program = Program(jax.grad(loss), random((64, 500)), integers((64,), -500, 500))
    assert_close(program.run(flags=["--dump-to", tmp_path]), program.run_on_xla())
    assert "hlo.scatter" not in next(tmp_path.glob("*ferry-fuse.mlir")).read_text()
