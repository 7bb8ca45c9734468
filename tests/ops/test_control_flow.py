"""Loops and branches, above all those whose state could be overwritten too early."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import assert_equal, check, check_exact, integers, random, run
from jax import lax

# Kept in registers, kept in memory, and split among threads.
SIZES = [3, 67, 100_003]


@pytest.mark.parametrize("trips", [0, 1, 5])
@pytest.mark.parametrize("size", SIZES)
def test_state_that_swaps_rotates_and_repeats(size, trips):
    def loops(n, a, b, c):
        swapped = lax.fori_loop(0, n, lambda i, s: (s[1], s[0]), (a, b))
        rotated = lax.fori_loop(0, n, lambda i, s: (s[1], s[2] + s[0], s[0]), (a, b, c))
        repeated = lax.fori_loop(0, n, lambda i, s: (s[0] + s[1],) * 2 + (c,), (a, a, b))
        return swapped, rotated, repeated, a

    check_exact(loops, np.int32(trips), *(random(size, "i32", seed) for seed in range(3)))


@pytest.mark.parametrize("size", SIZES)
def test_state_that_is_read_at_other_places(size):
    def step(i, x):
        return x[::-1] + jnp.roll(x, 1) * 3 + x[0] + x.sum(dtype=x.dtype)

    check_exact(lambda x: lax.fori_loop(0, 4, step, x), random(size, "i32"))


@pytest.mark.parametrize("size", [2, 19, 301])
def test_square_state_that_is_transposed_or_multiplied(size):
    def loop(x, w):
        return lax.fori_loop(0, 3, lambda i, s: (s[0].T + s[0] * 2, jnp.tanh(s[1] @ w + s[1])), (x, x))

    check(loop, random((size, size)), random((size, size), seed=1) / size)


@pytest.mark.parametrize("width", SIZES)
def test_updates_in_place(width):
    def step(i, state):
        table, total = state
        updated = table.at[i].set(table[i - 1, ::-1] + table[i])
        # The old table is still needed after the update.
        return updated.at[0, i % width].add(i), total + table[i] - updated[i] * 2

    check_exact(lambda x: (lax.fori_loop(np.int32(1), np.int32(5), step, (x, x[0])), x), random((5, width), "i32"))


@pytest.mark.parametrize("size", [4, 37, 400])
def test_stencil_on_the_interior(size):
    def step(i, u):
        return u.at[1:-1, 1:-1].set((u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4)

    check(lambda u: lax.fori_loop(0, 5, step, u), random((size, size + 1)))


@pytest.mark.parametrize("border", [1, 3, 16, 17])
@pytest.mark.parametrize("shape", [(65536,), (96, 128), (2, 8192), (12, 16, 128)])
def test_an_interior_that_starts_inside_a_vector(shape, border):
    def smooth(u):
        inside = u[..., : -2 * border] + u[..., 2 * border :]
        return u.at[..., border:-border].add(jnp.tanh(inside)), jnp.roll(u, border, -1) - u

    check(smooth, random(shape))


@pytest.mark.parametrize("length", [0, 1, 23])
@pytest.mark.parametrize("reverse", [False, True])
def test_scan_and_its_gradient(length, reverse):
    def loss(w, h, xs):
        h, ys = lax.scan(lambda h, x: (jnp.tanh(w @ h + x), h.sum() * x), h, xs, reverse=reverse)
        return (h**2).sum() + (ys**2).sum()

    check(jax.value_and_grad(loss, (0, 1, 2)), random((9, 9)) / 4, random(9), random((length, 9)))


def test_nested_loops_with_computed_bounds():
    def collatz_steps(n):
        def step(state):
            return lax.cond(state[0] % 2 == 0, lambda n: n // 2, lambda n: 3 * n + 1, state[0]), state[1] + 1

        return lax.while_loop(lambda state: state[0] != 1, step, (n, 0))[1]

    check_exact(lambda starts: (lax.map(collatz_steps, starts), jax.vmap(collatz_steps)(starts)), np.arange(1, 40))


def test_loop_until_a_reduction_converges():
    def newton(x):
        return lax.while_loop(lambda y: jnp.abs(y * y - x).max() > 1e-9, lambda y: (y + x / y) / 2, x)

    check(newton, integers((5, 33), 1, 100, "f64"))


@pytest.mark.parametrize("size", SIZES)
def test_branches_in_a_loop(size):
    def loop(choices, a, b):
        branches = [
            lambda x, y: (x, y),
            lambda x, y: (y, x),
            lambda x, y: (x.at[1].add(y[0]), x),
            lambda x, y: (jnp.ones_like(x), x[::-1] * y + a),
        ]
        return lax.scan(lambda s, choice: (lax.switch(choice, branches, *s), s[0][1]), (a, b), choices)

    check_exact(loop, np.int32([2, 0, 1, 3, 2, -1, 9, 1, 2]), random(size, "i32"), random(size, "i32", 1))


def test_state_of_every_width():
    def step(i, state):
        return [~x if x.dtype == bool else x[::-1] + x for x in state]

    inputs = [integers(5, 0, 3, dtype) for dtype in ("bool", "u8", "i16", "bf16", "f16", "f64", "c64")]
    check_exact(lambda *xs: lax.fori_loop(0, 3, step, list(xs)), *inputs, random(0))


def test_random_numbers_in_a_loop():
    def walk(seed):
        def step(key, _):
            key, subkey = jax.random.split(key)
            return key, (jax.random.bits(subkey, (5,), "uint32"), jax.random.normal(subkey, (7,), "float32"))

        return lax.scan(step, jax.random.key(seed), length=11)[1]

    check(walk, np.uint32(7))


def test_a_program_that_is_cut_into_several_functions():
    table = integers((100,), 0, 100)

    def steps(state):
        for i in range(250):
            x, position = state
            position = jnp.asarray(table)[(x[position] + i) % 100]
            state = lax.dynamic_update_slice(x, position[None], [(position + i) % 100]), position
        return state

    def program(x, position):
        return lax.fori_loop(0, 3, lambda _, state: steps(state), (x, position + 1)), position * 2

    x, position = integers((100,), 0, 100, seed=1), np.int32(5)
    got = run(program, x, position)
    position += 1
    for i in 3 * list(range(250)):
        position = table[(x[position] + i) % 100]
        x[(position + i) % 100] = position
    assert_equal(got, [x, position, np.int32(10)])


def test_loops_that_hand_scalars_from_one_function_to_the_next():
    def program(x, stride):
        for trips in 60 * [2, 3]:
            x = lax.fori_loop(0, trips, lambda i, x: (3 * x + i * stride) % 1009, x)
        return x

    expected = 5
    for i in 60 * [0, 1, 0, 1, 2]:
        expected = (3 * expected + i * 7) % 1009
    assert_equal(run(program, np.int32(5), np.int32(7)), [np.int32(expected)])
