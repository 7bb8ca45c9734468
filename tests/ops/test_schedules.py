"""Programs that reach each schedule of the CPU back end, on every x86 vector width up to the host's."""

import platform
import re
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import FERRY, Program, assert_close, assert_equal, check_exact, integers, random, run_text
from jax import lax

FLAGS = Path("/proc/cpuinfo").read_text().split() if platform.machine() == "x86_64" else []
CPUS = [None] + [cpu for cpu, flag in [("x86-64-v2", "sse4_2"), ("x86-64-v3", "avx2")] if flag in FLAGS]


def accumulate_products(a, b):
    return lax.fori_loop(0, 3, lambda i, total: total + (a + i) @ b, jnp.zeros((len(a), b.shape[1]), a.dtype))


def recur(h, w):
    return lax.fori_loop(0, 3, lambda _, h: ((h @ w) % 3 @ w.T) % 3, h)


def update_on_odd_steps(x):
    def step(i, x):
        return lax.cond(i % 2 == 1, lambda x: x.at[i].set(x[i - 1] + 1), lambda x: x, x)

    return lax.fori_loop(0, 9, step, x)


def relax_interior(x):
    def step(_, x):
        return x.at[1:-1, 2:].add(x[2:, 1:-1] - x[:-2, :-2]) % 5

    return lax.fori_loop(0, 7, step, x), x.at[:, :-1].set(x[:, 1:])


def leapfrog(x):
    def step(_, state):
        now, before = state
        return (jnp.roll(now, (1, -2, 3), (0, 1, 2)) - before) % 5, now

    return lax.fori_loop(0, 6, step, (x, -x))


def add_rows(rows, at):
    at = at.astype(int) + 3
    overlapping = lax.ScatterDimensionNumbers((1,), (), (0,))
    return (
        jnp.zeros((7, rows.shape[1]), rows.dtype).at[at].add(rows),
        jax.vmap(lambda row: jnp.zeros(70, row.dtype).at[row.astype(int)].add(row))(rows),
        lax.scatter_add(jnp.zeros(140, rows.dtype), at[:, None], rows, overlapping),
    )


def long_scans(x):
    return x.cumsum(1), lax.cumsum(x[0], reverse=True), lax.cummin(x.T + jnp.arange(x.shape[1])[::-1, None] // 99)


def convolve(x, w):
    return lax.conv_general_dilated(x, w, (2, 1), "SAME")


def convolve_with_gradients(layout):
    def both(x, w):
        y, pull_back = jax.vjp(lambda x, w: lax.conv_general_dilated(x, w, (1, 1), "SAME", None, None, layout), x, w)
        return y, *pull_back(y % 3)

    return both


def attend(q, k):
    scores = jnp.einsum("thd,shd->hts", q, k)
    return jnp.einsum("hts,shd->thd", (scores - scores.max(-1, keepdims=True)) % 5, k)


def centred_rows(x):
    return x - x.max(-1, keepdims=True) + x.sum(-1, keepdims=True)


def accumulate_by_rows(total, x):
    def step(i, total):
        row = centred_rows(x + i)
        return total + row[:, :, None] * (row % 3)[:, None, :]

    def mix(_, total):
        return centred_rows(total) % 5 + total[..., ::-1]

    return lax.fori_loop(0, 3, step, total), lax.fori_loop(0, 3, mix, total), centred_rows(2 * total) + total


def look_up_twice(table, x):
    at = (3 * x.astype(int) - x[::-1].astype(int)) % len(table)
    return table[at] + at, table[table[at].astype(int) + 3]


def few_chains(x, weights):
    def total(w):
        logits = x @ w
        return (jnp.maximum(logits, 0) * (logits % 3)) @ x

    return jax.vmap(total)(weights)


def set_fields(records, x):
    return [records.at[:, k].set(x) for k in (0, -1)], records.astype(jnp.int8).at[5:, 1].add(x[5:].astype(jnp.int8))


def count_with_misses(at, x):
    places = (at * 13 + x).astype(int)
    return jnp.zeros(32).at[places].add(x, mode="drop"), jnp.zeros(100).at[places[:40]].add(x[:40] % 3 * x[-40:] % 2)


def compact(x):
    def step(i, state):
        kept, count = state
        return jnp.where(x[i] > 0, kept.at[count].set(x[i]), kept), count + (x[i] > 0)

    return lax.fori_loop(0, len(x), step, (jnp.zeros_like(x), 0))


PROGRAMS = {
    "a few chains on one matrix": (few_chains, (2003, 25), (4, 25)),
    "a few rows with a narrow matrix": (lambda a, b: (a @ b, a @ b[:, :11]), (5, 1999), (1999, 39)),
    "many rows with a small transposed matrix": (lambda a, b: centred_rows(a @ b.T), (1031, 64), (256, 64)),
    **{f"one field of {n}": (set_fields, (1003, n), (1003,)) for n in (2, 3, 8, 9)},
    "a histogram that drops some updates": (count_with_misses, (70_001,), (70_001,)),
    **{f"flipped records of {n}": (lambda x: (x[:, ::-1], x[:, ::-1, 1]), (3, 203, n)) for n in (2, 3, 8, 16)},
    "a shallow product with a transposed matrix": (lambda a, b: a @ b.T, (1031, 10), (37, 10)),
    "columns that are scattered": (lambda x, at: x.at[:, at.astype(int)].add(x[:, ::-1]), (1003, 28), (28,)),
    "stores that the data drop": (compact, (1001,)),
    "narrow product with two results": (lambda a, b: (a @ b, (a @ b) % 7), (2003, 25), (25, 4)),
    "rows that are updated in place": (accumulate_by_rows, (40, 48, 48), (40, 48)),
    "indices that are also results": (look_up_twice, (101,), (5003,)),
    "fields of records": (lambda x, y: ((x % 3).T * 2, (y * y).T + 1), (4099, 3), (2048, 4)),
    "a batch that comes last": (lambda x: (y := x.transpose(2, 0, 1)) @ y.mT, (16, 8, 301)),
    "a long chain of arithmetic": (lambda x: ((x * x + x) % 7 * x + 3) % 5 * (x + 1) - x % 2, (50_021,)),
    "product with ragged blocks": (jnp.matmul, (203, 1543), (1543, 277)),
    "product of transposes": (lambda a, b: a.T @ b.T, (131, 99), (307, 131)),
    "product added in place": (accumulate_products, (101, 70), (70, 333)),
    "product split along its depth": (jnp.matmul, (27, 9001), (9001, 33)),
    "products with one matrix in a loop": (recur, (9, 192), (192, 192)),
    "products with a ragged matrix in a loop": (recur, (9, 181), (181, 181)),
    "products of tiny matrices": (lambda a, b: a @ b @ a.mT, (4099, 3, 3), (4099, 3, 3)),
    "products fused by rows": (lambda q, k: centred_rows(q @ k.mT), (12, 72, 16), (12, 130, 16)),
    "attention on long rows": (attend, (1040, 2, 40), (1100, 2, 40)),
    "channels-first convolution": (convolve, (3, 13, 19, 17), (21, 13, 3, 3)),
    "channels-first gradients": (convolve_with_gradients(None), (6, 40, 14, 14), (48, 40, 3, 3)),
    "channels-first gradients of few images": (convolve_with_gradients(None), (1, 9, 37, 22), (32, 9, 7, 7)),
    "channels-last gradients": (convolve_with_gradients(("NHWC", "HWIO", "NHWC")), (7, 9, 12, 64), (3, 3, 64, 35)),
    "small products": (lambda a, b: (a @ b + a, b[:9, :13].T @ a[:9]), (16, 16), (16, 16)),
    "small products added to a transpose": (lambda a, c: (a.mT @ a).T + c, (32, 40, 14), (14, 14, 32)),
    "rows of a prime count": (centred_rows, (1009, 67)),
    "columns split into chunks": (lambda x: (x.sum(0), x.argmax(0)), (4099, 37)),
    "transposition": (lambda x: x.transpose(2, 0, 1), (33, 67, 45)),
    "transposition of short rows": (lambda x, y: (x.T, y.T * 2), (1031, 16), (517, 9)),
    "interleaving": (lambda x: jnp.stack([x[1::3], x[::3], x[:1:-3]], -1), (3003,)),
    "rolls and pads": (lambda x: jnp.pad(jnp.roll(x, (3, -5), (0, 1)), 2) * 2, (41, 53)),
    "roll by a variable": (lambda x, by: [jnp.roll(x, 37 * k.astype(int)) for k in by], (203,), (6,)),
    "update in a branch": (update_on_odd_steps, (10, 100)),
    "stencil on an interior": (relax_interior, (131, 77)),
    "state that swaps places": (leapfrog, (17, 19, 53)),
    "scatters shared among threads": (add_rows, (2001, 128), (2001,)),
    "a few long scans": (long_scans, (3, 5003)),
}


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_whole_numbers_come_out_exactly(name, dtype):
    function, *shapes = PROGRAMS[name]
    program = Program(function, *(integers(shape, -3, 4, dtype, seed) for seed, shape in enumerate(shapes)))
    expected = program.run_on_xla()
    for cpu in CPUS:
        jax.tree.map(np.testing.assert_array_equal, run_text(program.text, program.inputs, cpu=cpu), expected)


@pytest.mark.parametrize("left, right", [("i8", "i8"), ("u8", "u8"), ("u8", "i8"), ("i8", "u8")])
@pytest.mark.parametrize("depth", [200, 202, 8192])
def test_products_of_bytes_come_out_exactly(left, right, depth):
    def products(*operands):
        a, b, image, kernel = (x.astype(np.int32) for x in operands)
        convolved = lax.conv_general_dilated(image, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        batched = jnp.einsum("bik,bjk->bji", a.reshape(2, -1, depth), b.T.reshape(2, -1, depth))
        return a @ b + 1, (a[:, 1:-3] @ b[4:, :17]).T, a[:9] @ b, convolved, batched

    a, b = random((74, depth), left), random((depth, 90), right, seed=1)
    program = Program(products, a, b, random((2, 9, 11, 28), left), random((3, 3, 28, 21), right))
    expected = program.run_on_xla()
    for cpu in CPUS + ["alderlake"] * ("avx_vnni" in FLAGS):
        jax.tree.map(np.testing.assert_array_equal, run_text(program.text, program.inputs, cpu=cpu), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scalar_extrema_order_zeros_and_keep_nans(dtype):
    def extrema(a, b):
        return lax.scan(lambda _, x: (None, (lax.min(*x), lax.max(*x))), None, (a, b))[1]

    ordered = np.array([-np.inf, -1.5, -0.0, 0.0, 2.5, np.inf, np.nan], dtype)
    i, j = np.indices((7, 7)).reshape(2, -1)
    program = Program(extrema, ordered[i], ordered[j])
    greater = np.maximum(i, j)
    for cpu in CPUS:
        results = run_text(program.text, program.inputs, cpu=cpu)
        for got, want in zip(results, (np.where(greater == 6, 6, np.minimum(i, j)), greater), strict=True):
            assert list(map(str, got)) == list(map(str, ordered[want]))


def count_forks(folder):
    code = "".join(path.read_text() for path in folder.glob("*.ll"))
    return len(re.findall(r"call void %\w+\(ptr %\w+, ptr @ferry_kernel", code))


@pytest.mark.parametrize("is_serial", [True, False])
def test_a_fill_is_shared_among_threads_unless_a_serial_kernel_takes_it_over(is_serial, tmp_path):
    def deposit(at):
        cells = jnp.ones(500_000, jnp.float32)
        return cells.at[at].add(2.0) if is_serial else cells

    program = Program(deposit, integers(400_000, 0, 500_000))
    np.testing.assert_array_equal(program.run(flags=["--dump-to", tmp_path]), program.run_on_xla())
    assert count_forks(tmp_path) == (0 if is_serial else 1)


def compile_for_zen3(function, *inputs, folder):
    (folder / "program.mlir").write_text(jax.jit(function).lower(*inputs).as_text())
    flags = "-o program.ferry --target x86_64-linux-gnu --cpu znver3 --dump-to .".split()
    subprocess.run([FERRY, "compile", "program.mlir", *flags], cwd=folder, check=True)


@pytest.mark.parametrize("is_factored", [True, False])
def test_a_small_factorization_gets_its_matrix_from_its_own_thread(is_factored, tmp_path):
    def function(x):
        return lax.linalg.lu(jnp.exp(x))[0] if is_factored else jnp.exp(x)

    compile_for_zen3(function, random((128, 128)), folder=tmp_path)
    assert count_forks(tmp_path) == (0 if is_factored else 1)


def test_a_long_epilogue_makes_a_small_product_worth_threads(tmp_path):
    compile_for_zen3(lambda w, x: jax.nn.softplus(w @ x), random((4, 16)), random((16, 2000)), folder=tmp_path)
    assert count_forks(tmp_path) > 0


def test_a_choice_in_place_is_no_masked_store_of_avx2(tmp_path):
    def keep_larger(best, rows):
        return lax.scan(lambda best, row: (jnp.where(row > 2 * best, row, best), None), best, rows)[0]

    compile_for_zen3(keep_larger, random((256,)), random((9, 256)), folder=tmp_path)
    code = "".join(path.read_text() for path in tmp_path.glob("*.s"))
    assert "vblendv" in code and "maskmov" not in code


def test_unique_updates_that_mostly_miss_a_single_element():
    def update(x, at, values):
        return x.at[at].set(values, mode="drop", unique_indices=True)

    program = Program(
        update, np.zeros(1, np.float32), np.arange(40, dtype=np.int32)[::-1], np.arange(40, dtype=np.float32)
    )
    np.testing.assert_array_equal(program.run()[0], [39])


def test_a_long_running_sum_does_not_drift():
    (sums,) = Program(jnp.cumsum, np.full(2_000_000, 5e-7, np.float32)).run()
    np.testing.assert_allclose(sums[[999_999, -1]], [0.5, 1], rtol=1e-6)


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("dtype", ["i8", "u16", "i32", "u64", "f32", "f64"])
def test_scans_along_the_lanes_of_vectors(dtype, cpu):
    def scans(*arrays):
        def of(x):
            signs = jnp.where(x > 4, 1, -1).astype(x.dtype)
            cases = [(lax.cumsum, x), (lax.cummax, x), (lax.cummin, x), (lax.cumprod, signs)]
            return [scan(y, 1, reverse=reverse) for scan, y in cases for reverse in (False, True)]

        return [of(x) for x in arrays], jnp.broadcast_to(arrays[0][:, :1], (3, 21)).cumsum(1, arrays[0].dtype)

    shapes = [(3, 7), (1, 16), (2, 45), (5, 33, 3), (2, 301)]
    program = Program(scans, *(integers(shape, 0, 100, dtype) for shape in shapes))
    assert_equal(run_text(program.text, program.inputs, cpu=cpu), program.run_on_xla())


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("dtype", ["f32", "f64"])
@pytest.mark.parametrize("shape", [(200, 61), (20, 999), (1, 20_001), (2, 9000)])
@pytest.mark.parametrize("spread", [1, 9])
def test_a_running_sum_of_weights_never_falls_and_stands_still_at_zeros(spread, shape, dtype, cpu):
    weights = np.exp(spread * random(shape, dtype)) * random(shape, "bool")
    program = Program(lambda x: x.cumsum(1), weights)
    (sums,) = run_text(program.text, program.inputs, cpu=cpu)
    assert_close([sums], [weights.cumsum(1, np.float64).astype(weights.dtype)])
    assert (np.diff(sums) >= 0).all()
    assert (np.diff(sums)[weights[:, 1:] == 0] == 0).all()


def test_a_scan_meets_a_nan_or_an_infinity_only_at_its_place():
    x = integers((37, 37), 1, 9, "f32")
    arrays = [np.where(np.eye(37, dtype=bool), np.float32(special), x) for special in (np.nan, np.inf)]
    check_exact(lambda *arrays: [(x.cumsum(1), lax.cummax(x, 1, reverse=True)) for x in arrays], *arrays)


@pytest.mark.parametrize("dtype", ["bool", "u8", "i16"])
@pytest.mark.parametrize("size", [31, 64, 1003])
def test_narrow_elements_fill_whole_registers(dtype, size):
    check_exact(lambda a, b: jnp.where(a > b, a, a ^ b) * b[0], random((5, size), dtype), random((5, size), dtype, 1))


@pytest.mark.parametrize("shift", [0, 3, -40])
def test_a_strided_read_under_a_choice_of_rows(shift):
    check_exact(lambda x, by: jnp.roll(x, by, 0).transpose(0, 2, 1), random((9, 40, 3), "c64"), shift)
    check_exact(lambda x: jnp.pad(x, ((2, 1), (0, 0), (0, 0))).transpose(0, 2, 1), random((9, 40, 5)))


@pytest.mark.parametrize("dtype", ["u8", "i16"])
def test_narrow_elements_are_gathered_under_a_mask(dtype):
    check_exact(lambda x, by: jnp.roll(x, by, 0)[:, :3].max(1), random((203, 28), dtype), 77)


def test_an_elementwise_step_writes_over_what_it_reads_last(tmp_path):
    x = random((300, 512))
    program = Program(lambda x, gain: jnp.fft.irfft(jnp.fft.rfft(x) * gain), x, random((257,)))
    assert_close(program.run(), program.run_on_xla())
    (tmp_path / "steps.mlir").write_text(program.text)
    shown = subprocess.check_output([FERRY, "inspect", tmp_path / "steps.mlir"], text=True)
    assert int(re.search(r"(\d+) bytes of temporaries", shown)[1]) < 1.1 * x.nbytes


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize(
    "shape",
    [
        (5120,),
        (9001,),
        (37, 200),
        (3, 5, 640),
        (600_000,),
        (997, 16),
        (997, 127),
        (997, 3),
        (4099, 7),
        (7, 64, 40),
        (20_000, 96),
    ],
)
def test_a_long_chain_runs_in_stages(shape, cpu, tmp_path):
    def mix(x, row):
        early, value = x * 3 + row, x
        for turn in range(25):
            value = jnp.where(value % 4 == 1, value ^ row, value * 5 + turn) ^ (value >> 3)
            if turn == 9:
                narrow = value.astype(np.int8)
        return value + early, narrow, value.astype(np.float32)

    program = Program(mix, integers(shape, -999, 999), integers(shape[-1:], -999, 999))
    assert_equal(run_text(program.text, program.inputs, cpu=cpu, flags=["--dump-to", tmp_path]), program.run_on_xla())
    private = re.findall(r"private, (\d+) bytes", next(tmp_path.glob("*kernels.txt")).read_text())
    assert max(map(int, private), default=0) <= 16 << 10


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("shape", [(997, 127), (997, 60), (997, 31)])
def test_a_stage_never_takes_the_whole_array(shape, cpu, tmp_path):
    def mix(x, row):
        for turn in range(20):
            x = (x ^ row) * 5 + (x >> 3) + turn
        return x

    program = Program(mix, integers(shape, -999, 999), integers(shape[-1:], -999, 999))
    assert_equal(run_text(program.text, program.inputs, cpu=cpu, flags=["--dump-to", tmp_path]), program.run_on_xla())
    private = re.findall(r"private, (\d+) bytes", next(tmp_path.glob("*kernels.txt")).read_text())
    assert 0 < max(map(int, private)) <= 16 << 10


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
@pytest.mark.parametrize("shape", [(1003, 2), (1600, 5), (997, 7), (3, 330, 8), (409, 17), (200, 47), (500, 2, 3)])
def test_short_rows_with_broadcasts(shape, dtype, cpu):
    def mix(x, row, column):
        x = jnp.roll(x, 1, -1) + x[..., ::-1] + lax.broadcasted_iota(dtype, shape, x.ndim - 1)
        for turn in range(20):
            x = (x ^ row) * 5 + (x >> 3) + column * turn
        return x

    inputs = [integers(each, -99, 99).astype(dtype) for each in (shape, shape[-1:], (*shape[:-1], 1))]
    program = Program(mix, *inputs)
    assert_equal(run_text(program.text, program.inputs, cpu=cpu), program.run_on_xla())


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("dtype", ["i8", "f16", "f32", "f64"])
@pytest.mark.parametrize("size", [300, 2001])
def test_indices_that_lie_close_together(size, dtype, cpu):
    rising = np.arange(-40, size + 40)
    near_the_reach = [np.where(rising % 8 == 7, rising // 8 * 8 + gap, rising) for gap in (-1, 15, 16, 23, 24, 31, 32)]
    patterns = [rising, rising[::-1], rising // 3, rising * 2, rising ^ 5, np.sort(integers(900, 0, size))]
    places = np.concatenate([*patterns, *near_the_reach, integers(100, 0, size)]).astype(np.int32)

    def read(x, i):
        return x.at[i].get(mode="clip"), x.at[i].get(mode="fill", fill_value=3), jnp.pad(x, (5, 9))[i]

    program = Program(read, random(size, dtype), places)
    assert_equal(run_text(program.text, program.inputs, cpu=cpu), program.run_on_xla())


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("count", [32768, 32769])
def test_positions_are_divided_exactly(count, cpu):
    def spread(x):
        return [jnp.repeat(x, n)[:count] + jnp.tile(x[:n], count // n + 1)[:count] for n in (3, 7, 129, 641, 10923)]

    program = Program(spread, integers((11000,), -999, 999))
    assert_equal(run_text(program.text, program.inputs, cpu=cpu), program.run_on_xla())


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("dtype", ["bool", "u8", "f16", "f32", "i64"])
def test_lookups_in_small_tables(dtype, cpu):
    sizes = [2, 5, 16, 17, 4, 8, 9, 33, 64, 65, 100, 256, 257]

    def look_up(places, *tables):
        by_rows = [jnp.take_along_axis(table, places[:3, :19], 1, mode="clip") for table in tables[:4]]
        filled = tables[2][1].at[places].get(mode="fill", fill_value=1)
        return [table[2, places % table.shape[1]] for table in tables], by_rows, filled, tables[1].T[places]

    tables = [integers((3, size), 0, 2 if dtype == "bool" else 250, dtype, size) for size in sizes]
    program = Program(look_up, integers((7, 43), -300, 300), *tables)
    assert_equal(run_text(program.text, program.inputs, cpu=cpu), program.run_on_xla())


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("fields", [4, 6, 9, 12, 15, 16])
def test_records_are_taken_apart_and_put_together(fields, cpu):
    program = Program(
        lambda x: jnp.stack([x[:, -1 - i] ^ x[:, i // 2] for i in range(fields)], 1), random((203, fields), "i32")
    )
    assert_equal(run_text(program.text, program.inputs, cpu=cpu), program.run_on_xla())


@pytest.mark.parametrize("count", [4000, 4099])
@pytest.mark.parametrize("side", [2, 3, 4])
def test_small_matrices_pass_between_stages_field_by_field(side, count, tmp_path):
    def chain(a, b):
        product = a @ b
        return jnp.einsum("nij,nj->ni", product @ a.mT / (1 + abs(product).sum((1, 2), keepdims=True)), b[:, 0])

    program = Program(chain, *(random((4 * count, side, side), seed=seed) for seed in range(2)))
    assert_close(program.run(device="cpu", flags=["--dump-to", tmp_path]), program.run_on_xla())
    kernels = next(tmp_path.glob("*kernels.txt")).read_text()
    private = re.findall(r"(b\d+): private", kernels)
    assert private and not any(re.search(rf"{name}\[\d+\*lane", kernels) for name in private)
