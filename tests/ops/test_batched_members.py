"""Loops over a batch of small arrays, which the CPU holds apart or with the batch last."""

import re
import subprocess
from random import Random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import FERRY, Program, assert_close, assert_equal, check, random
from jax import lax


def steps_of(program, folder):
    (folder / "program.mlir").write_text(program.text)
    return subprocess.check_output([FERRY, "inspect", folder / "program.mlir"], text=True).split("\nsteps\n")[1]


def fitted(x, shape):
    """Any member, cut or padded to this shape."""
    if x.shape == shape:
        return x
    size = int(np.prod(shape))
    return jnp.pad(x.ravel()[:size], (0, max(size - x.size, 0)), constant_values=1).reshape(shape)


def last(x):
    return x.shape[-1]


# Of two members and the trip's number. None gives a scalar.
PLAIN = [
    lambda x, y, i: x * 3 + fitted(y, x.shape),
    lambda x, y, i: jnp.where(x > y.ravel()[0], x, i),
    lambda x, y, i: x[::-1],
    lambda x, y, i: x[..., ::2] + jnp.arange((last(x) + 1) // 2),
    lambda x, y, i: x.T,
    lambda x, y, i: x.ravel(),
    lambda x, y, i: jnp.stack([x.ravel()[-1], y.ravel()[0] - 2, x.sum()]),
    lambda x, y, i: jnp.stack([x.ravel()[:2], fitted(y, (min(x.size, 2),))], -1),
    lambda x, y, i: jnp.roll(x, 1, -1) - x,
    lambda x, y, i: lax.pad(x.ravel()[:3], i, [(1, 0, 1)]),
    lambda x, y, i: x.max(0, keepdims=True),
    lambda x, y, i: x + x.argmin(-1, keepdims=True),
]
OTHER = [
    lambda x, y, i: jnp.cumsum(x, 0),
    lambda x, y, i: x @ fitted(y, (last(x), 3)),
    lambda x, y, i: x @ np.arange(2 * last(x), dtype=np.int32).reshape(-1, 2),
    lambda x, y, i: x.ravel()[:4, None] * y.ravel()[None, :3],
    lambda x, y, i: x + x[i % len(x)],
    lambda x, y, i: x - x[y.ravel()[0] % len(x)],
    lambda x, y, i: x.at[i % len(x)].set(y.ravel()[0]),
    lambda x, y, i: x.at[y.ravel()[:2] % len(x)].add(5),
    lambda x, y, i: jnp.sort(x, 0),
    lambda x, y, i: lax.optimization_barrier((x, y))[0],
    lambda x, y, i: lax.cond(i % 2 == 0, lambda: x[::-1] + 1, lambda: fitted(y, x.shape)),
    lambda x, y, i: lax.fori_loop(0, i % 3, lambda _, z: jnp.roll(z, 1, 0) + i, x),
    lambda x, y, i: lax.while_loop(lambda z: z.ravel()[0] % 4 > 0, lambda z: z + 1, x),
]
# Of a whole batch.
ACROSS = [
    lambda x: jnp.roll(x, 3, 0),
    lambda x: x - x.sum(0),
    lambda x: x + x.sum(),
    lambda x: x[np.arange(len(x)) * 7 % len(x)],
    lambda x: x.at[np.arange(5) % 3].add(x[:5]),
    lambda x: x + x[2],
    lambda x: jnp.cumsum(x, 0),
]


def random_loop(seed):
    choose = Random(seed)
    count = choose.choice([16, 27, 48, 100])
    shapes = [choose.choice([(2,), (3,), (5,), (2, 2), (3, 1), (2, 3), (4, 5), (2, 2, 3)]) for _ in range(3)]
    kinds = PLAIN + choose.choice([[], OTHER, OTHER + ACROSS])
    steps = [(choose.choice(kinds), choose.randrange(4 + n), choose.randrange(4 + n)) for n in range(8)]

    def run(a, b, fixed, inputs):
        def trip(state, numbered):
            i, given = numbered
            values = [*state, fixed, given]
            for kind, first, second in steps:
                x, y = values[-1 - first % 3], values[second]
                made = kind(x) if kind in ACROSS else jax.vmap(kind, (0, 0, None))(x, y, i)
                values.append(made.astype(np.int32) & 127)
            after = [
                jax.vmap(lambda x, old: fitted(x, old.shape))(*pair) for pair in zip(values[-2:], state, strict=True)
            ]
            return after, values[-3]

        state, outputs = lax.scan(trip, [a, b], (jnp.arange(len(inputs), dtype=np.int32), inputs))
        return state, outputs.swapaxes(0, 1) if seed % 2 else outputs

    numbers = np.random.default_rng(seed)
    arrays = [(count, *shape) for shape in shapes] + [(9, count, 3)]
    return Program(run, *(numbers.integers(0, 100, shape, np.int32) for shape in arrays))


@pytest.mark.parametrize("seed", range(40))
def test_random_loops(seed):
    program = random_loop(seed)
    assert_equal(program.run(), program.run_on_xla())


def trajectory(start):
    def slope(y):
        return jnp.stack([y[1], -jnp.sin(y[0]) - 0.1 * y[2], y[0] * y[1]])

    return lax.scan(lambda y, _: (y + 0.01 * slope(y + 0.005 * slope(y)), y), start, length=20)[1]


def test_the_stages_of_a_solver_are_one_kernel(tmp_path):
    program = Program(jax.vmap(trajectory), random((200, 3)))
    assert_close(program.run(), program.run_on_xla())
    assert re.search(r"sin.*-> f32\[200\], f32\[200\], f32\[200\] ", steps_of(program, tmp_path))


def test_the_gradient_of_a_solver():
    check(jax.grad(lambda y: (jax.vmap(trajectory)(y) ** 2).sum()), random((48, 3)))


def test_small_products_have_the_batch_last(tmp_path):
    program = Program(
        jax.vmap(lambda a, p: lax.fori_loop(0, 9, lambda _, p: a @ p @ a.T + 1, p)), *random((2, 64, 4, 4)) / 4
    )
    assert_close(program.run(), program.run_on_xla())
    assert set(re.findall(r"dot.*-> (f32\S+)", steps_of(program, tmp_path))) == {"f32[4,4,64]"}


def test_rows_that_are_picked_at_random_stay_whole(tmp_path):
    order = np.random.default_rng(0).permutation(500).astype(np.int32)
    program = Program(
        lambda x, at: lax.fori_loop(0, 9, lambda _, x: (x - x.mean(1, keepdims=True))[at], x), random((500, 6)), order
    )
    assert_close(program.run(), program.run_on_xla())
    assert "[6,500]" not in steps_of(program, tmp_path)


def test_the_rounds_of_random_numbers_in_an_export_for_the_cpu_are_unrolled(tmp_path):
    program = Program(lambda seed: jax.random.bits(jax.random.key(seed), (20000,)), np.uint32(5), platform="cpu")
    assert "stablehlo.while" in program.text
    assert_equal(program.run(), program.run_on_xla())
    assert "while" not in steps_of(program, tmp_path)
