"""Work that a loop does for many trips at once gives what it would trip by trip."""

import re
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import FERRY, Program, assert_close, assert_equal, integers, random
from jax import lax


def steps_of(program, folder):
    (folder / "loop.mlir").write_text(program.text)
    return subprocess.check_output([FERRY, "inspect", folder / "loop.mlir"], text=True)


def in_batches(program, folder):
    """The steps that stand in a branch."""
    return "".join(steps for _, steps, _ in re.findall(r"(?m)^( +)case .*\n((\1  .*\n)*)", steps_of(program, folder)))


def has_loop(program, folder):
    return re.search(r"(?m)^ +(while|for_each)\b", steps_of(program, folder))


def mixed(x):
    for shift in range(1, 12):
        x = (x ^ (x >> shift)) * 7 + shift
    return x


TABLE = integers((50, 3), -99, 99)
AHEAD = {
    "the counter": lambda i: mixed(i) + jnp.zeros(3, i.dtype),
    "a row": lambda i: mixed(jnp.asarray(TABLE)[i % 50]),
    "a window that is clamped": lambda i: mixed(lax.dynamic_slice_in_dim(TABLE.ravel(), 4 * i, 3)),
    "rows by their numbers": lambda i: mixed(jnp.asarray(TABLE)[mixed(i + jnp.arange(3)) % 50, 1]),
    "a part of what varies": lambda i: mixed(mixed(i + jnp.arange(6))[mixed(i + jnp.arange(3)) % 6]),
    "views": lambda i: mixed(mixed(i + jnp.arange(12)).reshape(3, 4).T[1, ::-1]),
    "pieces": lambda i: mixed(
        jnp.concatenate([jnp.pad(mixed(i)[None], (1, 0), constant_values=5), jnp.ones(1, i.dtype)])
    ),
    "reductions": lambda i: mixed((m := mixed(i + jnp.arange(12)).reshape(3, 4)).max(1) + m.argmin(1)),
}


@pytest.mark.parametrize("name", AHEAD)
@pytest.mark.parametrize(("first", "end"), [(0, 16), (-7, 200), (3, 260)])
def test_what_needs_no_state_is_made_ahead(name, first, end, tmp_path):
    def step(i, state):
        return (state * 3 + AHEAD[name](i)).astype(state.dtype)

    def loop(state):
        return lax.while_loop(lambda s: s[0] < end, lambda s: (s[0] + 1, step(*s)), (np.int32(first), state))

    program = Program(loop, integers(3, 0, 9))
    assert_equal(program.run(), program.run_on_xla())
    assert "bit_xor" in in_batches(program, tmp_path)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("rows", [(), (3,)])
@pytest.mark.parametrize("trips", [16, 37, 300])
def test_a_recurrent_layer_and_its_gradient(reverse, rows, trips, tmp_path):
    def loss(weights, inputs):
        def step(state, x):
            state = jnp.tanh(x @ weights[0] + state @ weights[1])
            return state, state

        return jnp.sin(lax.scan(step, jnp.zeros((*rows, 112)), inputs, reverse=reverse)[1]).sum()

    def function(first, second, inputs):
        return jax.value_and_grad(loss)((first, second), inputs)

    weights = random((100, 112), "f64") / 20, random((112, 112), "f64") / 20
    program = Program(function, *weights, random((trips, *rows, 100), "f64"))
    assert_close(program.run(), program.run_on_xla())
    steps = in_batches(program, tmp_path)
    assert all(
        re.search(rf"dot.*f64\[{shape}\]", steps) for shape in ("(100,112|112,100)", "112,112", r"(16|32|64),(3,)?112")
    )


def test_a_sum_that_is_read_in_the_loop_stays_up_to_date():
    def step(total, x):
        return total + jnp.outer(x, x), total[0, 0]

    program = Program(lambda xs: lax.scan(step, jnp.zeros((40, 40), xs.dtype), xs), integers((50, 40), -3, 4, "f32"))
    assert_equal(program.run(), program.run_on_xla())


def test_an_inner_loop_starts_its_batches_anew():
    def inner(scale, xs):
        return lax.scan(lambda total, x: (total + jnp.outer(x * scale, x), None), jnp.zeros((40, 40), xs.dtype), xs)[0]

    xs = integers((21, 40), -3, 4, "f32")
    program = Program(lambda scales, xs: lax.map(lambda scale: inner(scale, xs), scales), xs[:, 0], xs)
    assert_equal(program.run(), program.run_on_xla())


def test_a_sum_of_negative_zeros_keeps_its_sign():
    def total(xs, start):
        return lax.scan(lambda total, x: (total + jnp.outer(x, -x), None), start, xs)[0]

    (result,) = Program(total, np.zeros((32, 40), np.float32), np.full((40, 40), -0.0, np.float32)).run()
    assert np.signbit(result).all()


@pytest.mark.parametrize("name", AHEAD)
@pytest.mark.parametrize("reverse", [False, True])
def test_a_small_map_is_no_loop(name, reverse, tmp_path):
    def row(_, rows):
        i, matrix = rows
        return None, (AHEAD[name](i), matrix.T * i, matrix[1, 2], matrix[:1])

    program = Program(
        lambda *arrays: lax.scan(row, None, arrays, reverse=reverse)[1], integers(37, 0, 99), integers((37, 2, 3), 0, 9)
    )
    assert_equal(program.run(), program.run_on_xla())
    assert not has_loop(program, tmp_path)


def test_rows_that_need_a_state_stay_in_the_loop():
    def rows(x):
        def step(i, state):
            total, own, running, seen = state
            own = own.at[i].set(x[i] * 2 + x[36 - i])
            return total + x[i], own, running.at[36 - i].set(total), seen.at[i].set(own[(i * 7) % 37])

        return lax.fori_loop(0, 37, step, (x[0], x, x, x)), lax.fori_loop(0, 36, lambda i, y: y.at[i].set(i), x)

    program = Program(rows, integers(37, 0, 99))
    assert_equal(program.run(), program.run_on_xla())


def test_a_map_that_saves_memory_stays_a_loop(tmp_path):
    program = Program(lambda x, w: lax.map(lambda v: jnp.tanh(v * w).sum(), x), random(10_000), random(100))
    assert has_loop(program, tmp_path)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_gradient_stacks_only_what_is_costly_to_make_again(reverse, tmp_path):
    def loss(rates, inputs):
        def step(state, x):
            state = jax.nn.sigmoid(rates) * jnp.tanh(state * x) + x * x
            return state, None

        return lax.scan(step, inputs[0], inputs, reverse=reverse)[0].sum()

    program = Program(jax.grad(loss, (0, 1)), random((3, 5), "f64"), random((50, 3, 5), "f64") / 3)
    assert_close(program.run(flags=["--dump-to", tmp_path]), program.run_on_xla())
    loops = re.findall(r"hlo\.while.* -> (.*)", next(tmp_path.glob("*optimize.mlir")).read_text())
    assert loops[0].count("50x3x5") == 2  # the state, and the tanh
