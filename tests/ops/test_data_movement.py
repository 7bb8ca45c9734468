"""Views, gathers, scatters and sorts, which move values without changing them."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import DTYPES, Program, assert_equal, assert_identical, check_exact, integers, random
from jax import lax


def rearrangements(x):
    padded = lax.pad(x, x.ravel()[0], ((1, 2, 0), (0, 0, 1), (-1, 3, 2)))
    joined = jnp.concatenate([x, x[:, ::-1], x[..., :1]], 2)
    return (
        [x.transpose(order) for order in ((0, 2, 1), (2, 1, 0), (1, 2, 0))],
        x.transpose(1, 0, 2).reshape(-1, x.shape[1]).T,
        x[::2, 1:, ::-3],
        padded,
        joined.reshape(x.shape[1], -1)[:, 1::2],
        jnp.roll(x, (1, -2), (0, 2)),
        jnp.tile(x[0], (2, 3)),
        jnp.stack([x, x[::-1]], -1),
    )


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, 5), (7, 1, 33), (3, 130, 2), (11, 67, 129)], ids=str)
def test_rearranged_shapes(shape):
    check_exact(rearrangements, random(shape))


@pytest.mark.parametrize("dtype", ["bool", "i8", "bf16", "u64", "c64"])
def test_rearranged_types(dtype):
    check_exact(rearrangements, random((3, 18, 37), dtype))


COLUMN, ROW = np.arange(20)[:, None], np.arange(9)
EVEN_STEPS = {
    "frames": lambda x, xp: x[xp.arange(20)[:, None] * 4 + xp.arange(9)],
    "distances": lambda x, xp: x[xp.arange(20)[:, None] - xp.arange(9) + 8, 3],
    "backwards": lambda x, xp: x[xp.arange(-1, -90, -3)],
    "reshaped": lambda x, xp: x[xp.arange(60).reshape(4, 5, 3) + 7],
    "both dimensions": lambda x, xp: x[xp.arange(20)[:, None, None] + xp.arange(3), xp.arange(9)[:, None]],
    "grid": lambda x, xp: x[tuple(xp.meshgrid(xp.arange(5, 95), xp.arange(10, 1, -1), indexing="ij"))],
    "slices": lambda x, xp: jax.vmap(lambda i: lax.dynamic_slice(x[:, 2], (i,), (8,)))(xp.arange(0, 93, 4)),
    "clipped in vain": lambda x, xp: x[xp.clip(xp.arange(100), 0, 99)],
}
UNEVEN_STEPS = {
    "clamped": lambda x, xp: x[xp.arange(20)[:, None] * 5 + xp.arange(9)],
    "clamped slices": lambda x, xp: jax.vmap(lambda i: lax.dynamic_slice(x[:, 2], (i,), (8,)))(xp.arange(0, 97, 4)),
    "around zero": lambda x, xp: x[xp.arange(20)[:, None] - xp.arange(9)],
    "wrapping": lambda x, xp: x[xp.arange(40, dtype=np.uint8) * np.uint8(129) // np.uint8(3)],
    "narrowed": lambda x, xp: x[(xp.arange(3) * 257).astype(np.int8) ** 2],
    "wrapping on the way": lambda x, xp: x[(xp.arange(2000) - 1000).astype(np.int8).astype(np.int32)[1120:1140] - 120],
    "diagonal": lambda x, xp: x[xp.arange(9), xp.arange(9)],
    "clipped": lambda x, xp: x[xp.clip(xp.arange(100), 1, 99)],
    "last one off": lambda x, xp: x[(COLUMN + ROW + (COLUMN * ROW == 152))],
    "rows reshaped": lambda x, xp: x[(xp.arange(4)[:, None] * 7 + xp.arange(6)).reshape(3, 8)],
}


@pytest.mark.parametrize("xp", [np, jnp])
@pytest.mark.parametrize("name", EVEN_STEPS | UNEVEN_STEPS)
def test_indices_in_even_steps_need_no_gather(name, xp, tmp_path):
    program = Program(lambda x: (EVEN_STEPS | UNEVEN_STEPS)[name](x, xp), random((100, 11)))
    assert_equal(program.run(flags=["--dump-to", tmp_path]), program.run_on_xla())
    assert ("hlo.gather" in next(tmp_path.glob("*ferry-optimize.mlir")).read_text()) == (name in UNEVEN_STEPS)


@pytest.mark.parametrize("name", EVEN_STEPS | UNEVEN_STEPS)
def test_gradients_of_indices_in_even_steps(name):
    def read(x):
        return (EVEN_STEPS | UNEVEN_STEPS)[name](x, jnp)

    x = random((100, 11))
    seed = integers(jax.eval_shape(read, x).shape, -99, 99).astype(np.float32)
    check_exact(lambda x, seed: jax.vjp(read, x)[1](seed), x, seed)


@pytest.mark.parametrize("step", [1, -1])
def test_the_last_of_overlapping_rows_of_updates_stays(step):
    x, updates = random(100), random((20, 9), seed=1)
    want = x.copy()
    want[COLUMN * 4 + step * ROW + 8] = updates
    program = Program(lambda x, u: x.at[jnp.arange(20)[:, None] * 4 + step * jnp.arange(9) + 8].set(u), x, updates)
    assert_equal(program.run(device="cpu"), [want])


def test_results_that_are_inputs_constants_or_empty():
    def results(x, empty):
        return x, x, jnp.ones((3, 2)), np.arange(5), empty.T, jnp.pad(empty, 1), jnp.concatenate([empty, x])

    check_exact(results, random((2, 3)), random((0, 3)))


def test_bitcasts_between_widths():
    def casts(x):
        return [lax.bitcast_convert_type(x, DTYPES[dtype]) for dtype in ("u8", "i16", "i32", "u64")]

    check_exact(casts, random((35, 2), "u32"))


@pytest.mark.parametrize("dtype", ["bool", "i8", "f16", "f32", "c128"])
@pytest.mark.parametrize("count", [0, 1, 1003])
def test_gather(count, dtype):
    def gathers(x, i, j):
        windows = jax.vmap(lambda a, b: lax.dynamic_slice(x, (a, b), (2, 3)))(i, j)
        return x[i], x[:, j], x[i, j], windows, jnp.take_along_axis(x[i], j[:, None], 1)

    check_exact(gathers, random((29, 43), dtype), integers(count, -29, 29), integers(count, 0, 43, seed=1))


@pytest.mark.parametrize("dtype", ["i8", "i64", "bf16", "f32"])
@pytest.mark.parametrize("count", [0, 1, 200])
def test_scatter_with_repeated_indices(count, dtype):
    def scatters(x, i, j, rows):
        return x.at[i].add(rows), x.at[i, j].max(rows[:, 0]), x.T.at[:, i].min(rows.T), x.at[i, 1:4].add(1)

    x, rows = integers((29, 43), -3, 4, dtype), integers((count, 43), -3, 4, dtype, seed=1)
    check_exact(scatters, x, integers(count, -29, 29), integers(count, 0, 43, seed=1), rows)


def test_large_and_batched_scatters():
    def scatters(rows, i, order):
        histograms = jax.vmap(lambda row: jnp.zeros(7).at[row.astype(int) + 3].add(1))(rows)
        return jax.ops.segment_sum(rows, i, 301), rows.at[order].set(-rows, unique_indices=True), histograms

    order = np.random.default_rng(0).permutation(9001)
    check_exact(scatters, integers((9001, 35), -3, 4, "f32"), integers(9001, 0, 301), order)


@pytest.mark.parametrize("dtype", ["i8", "bf16", "f32", "c64"])
@pytest.mark.parametrize("count", [256, 257, 1000])
def test_scatter_of_elements_at_computed_places(count, dtype):
    def scatters(x, position, values):
        i, j = jnp.floor(position * 0.75).astype(np.int32)
        costly = functools.reduce(lambda v, k: (v * k + i) % 3, range(2, 9), j).astype(x.dtype)
        looped = lax.fori_loop(0, 3, lambda k, y: y.at[i + k, j].add(values), x)
        clipped = x.at[i, j].add(costly, mode="clip")
        return x.at[i, j].add(values), x.at[i, j].set(costly), x[0].at[j].add(x[0, i] * 0 + costly), clipped, looped

    x, values = integers((29, 43), -3, 4, dtype), integers(count, -1, 2, dtype, seed=1)
    check_exact(scatters, x, integers((2, count), -70, 70, "f32"), values)


@pytest.mark.parametrize("shape", [(700, 3), (300, 2, 7), (5, 300), (3, 40, 9), (2, 17)])
def test_a_scatter_of_elements_along_several_dimensions_keeps_their_order(shape):
    def scatters(x, i, rows, columns):
        values = functools.reduce(lambda v, k: (v * k + 1) % 7, range(2, 9), rows[..., None] + columns)
        return x.at[i].add(values), x.at[i].set(values), x.at[i].max(rows[..., None])

    check_exact(
        scatters, integers(50, 0, 3), integers(shape, -50, 52), integers(shape[:-1], 0, 9), integers(shape[-1], 0, 9)
    )


@pytest.mark.parametrize("size", [7, 5000])
@pytest.mark.parametrize("stray", [0, 255, 256, 3000, 19_999])
def test_one_update_among_many_is_dropped(size, stray):
    i = integers(20_000, -size, size)
    i[stray] = size
    check_exact(lambda x, i, u: (x.at[i].add(u), x.at[i].max(u)), integers(size, 0, 3), i, integers(20_000, 1, 99))


@pytest.mark.parametrize("start", [(0, 0), (3, 17), (-2, 99)])
def test_dynamic_slice_and_update(start):
    def moves(x, i, j):
        window = lax.dynamic_slice(x, (i, j), (4, 19))
        return window, lax.dynamic_update_slice(x, window[::-1] * 2, (j, i)), x

    check_exact(moves, random((9, 45)), *np.int32(start))


@pytest.mark.parametrize(
    "shape, axis", [((1,), 0), ((4, 0), 1), ((13,), 0), ((50_001,), 0), ((67, 301), 1), ((9, 33, 2), 1)]
)
def test_sort_is_stable(shape, axis):
    def sorts(x):
        return jnp.sort(x, axis), jnp.argsort(x, axis), jnp.argsort(x, axis, descending=True)

    check_exact(sorts, integers(shape, -40, 40, "f32"))


@pytest.mark.parametrize("dtype", [name for name in DTYPES if name != "c128"])
def test_sort_types(dtype):
    check_exact(lambda x: (jnp.sort(x), jnp.argsort(x, 0)), random((6, 77), dtype))


def test_sort_by_several_keys():
    inputs = integers((3, 200), 0, 3, "u8"), integers((3, 200), -5, 5, "f64", seed=1), random((3, 200))
    check_exact(lambda *xs: lax.sort(xs, num_keys=2), *inputs)


@pytest.mark.parametrize(
    "shape, k, dtype",
    [((1,), 1, "f32"), ((5, 9), 9, "f32"), ((7, 5003), 17, "f32"), ((2, 3, 300), 100, "i32"), ((4, 99), 3, "bf16")],
)
def test_top_k(shape, k, dtype):
    check_exact(lambda x: lax.top_k(x, k), integers(shape, -100, 100, dtype))


def test_searchsorted_and_nonzero():
    check_exact(lambda x, y: (jnp.searchsorted(jnp.sort(x), y), jnp.nonzero(y > 0, size=20)), random(101), random(33))


@pytest.mark.parametrize(("dtype", "row"), [("f32", ()), ("f64", (3,)), ("i8", ()), ("i32", (2, 2))])
@pytest.mark.parametrize("count", [32_767, 32_768, 100_003])
def test_many_updates_of_a_small_array(count, dtype, row):
    def scatters(x, i, a, b):
        sums = x.at[i].add(a), x.at[i].add(a * b, mode="clip"), x.at[i].add(x[i]), x.at[i].subtract(a)
        extremes = x.at[i].max(a), (x - 9).at[i // 2].max(a - 5), (x + 9).at[i // 2].min(a + 5)
        return sums, extremes, x.T.at[..., i].add(a.T)

    x, a, b = (integers((size, *row), -3, 4, dtype, seed) for seed, size in enumerate([301, count, count]))
    check_exact(scatters, x, integers(count, -310, 310), a, b)


def test_a_split_scatter_keeps_signs_of_zeros_and_its_bits():
    program = Program(lambda x, i, u: x.at[i].add(u), np.full(9, -0.0, "f4"), integers(99_999, 0, 8), random(99_999))
    (alone,) = program.run(threads=1)
    assert np.signbit(alone[8]) and alone[8] == 0
    assert_identical(program.run(threads=5), [alone])
