"""Ops that lowering expands into others, and that everyday programs seldom hold."""

import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import (
    DTYPES,
    FERRY,
    Program,
    assert_close,
    assert_equal,
    check,
    check_exact,
    integers,
    random,
    run,
    run_text,
)
from jax import lax


def tensor(array):
    name = next(name for name, dtype in DTYPES.items() if dtype == array.dtype)
    element = {"bool": "i1", "c64": "complex<f32>", "c128": "complex<f64>"}.get(name, name.replace("u", "ui"))
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{element}>"


def check_op(op, inputs, want, attributes="", region=""):
    """Runs one op in its generic syntax."""
    name, want = op if "." in op else f"stablehlo.{op}", [np.asarray(x) for x in want]
    types, results = ", ".join(map(tensor, inputs)), ", ".join(map(tensor, want))
    text = f"""func.func @main({", ".join(f"%x{i}: {tensor(x)}" for i, x in enumerate(inputs))}) -> ({results}) {{
      %r:{len(want)} = "{name}"({", ".join(f"%x{i}" for i in range(len(inputs)))}) {region} {{{attributes}}}
          : ({types}) -> ({results})
      return {", ".join(f"%r#{i}" for i in range(len(want)))} : {results}
    }}"""
    assert_close(run_text(text, inputs), want)


@pytest.mark.parametrize("size", [1, 2, 7, 16, 100])
def test_sort_by_any_comparator_is_stable(size):
    keys, values = integers((size, 3), 0, 5), random((size, 3))
    order = np.argsort(keys, axis=0, kind="stable")
    region = """({ ^bb0(%a: tensor<i32>, %b: tensor<i32>, %c: tensor<f32>, %d: tensor<f32>):
      %zero = stablehlo.constant dense<0> : tensor<i32>
      %difference = stablehlo.subtract %a, %b : tensor<i32>
      %less = stablehlo.compare LT, %difference, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %less : tensor<i1> })"""
    want = [np.take_along_axis(x, order, 0) for x in (keys, values)]
    check_op("sort", [keys, values], want, "dimension = 0, is_stable = true", region)


def test_a_branch_in_a_combiner():
    def larger_size(a, b):
        return lax.cond(jnp.abs(a) > jnp.abs(b), lambda: a, lambda: b)

    check_exact(lambda x: lax.reduce(x, np.float32(0), larger_size, [1]), random((3, 20)))


@pytest.mark.parametrize("equation", ["ab,bc->ca", "aab,cb->c", "ab,c->cb", "bij,bjk->bik"])
def test_einsum(equation):
    x, y = (random((3,) * len(letters), seed=i) for i, letters in enumerate(equation.split("->")[0].split(",")))
    check_op("einsum", [x, y], [np.einsum(equation, x, y)], f'einsum_config = "{equation}"')


def test_deprecated_ops():
    x, y, indices = random((2, 3, 4)), random((3, 4)), integers((2, 5), 0, 4)
    check_op("unary_einsum", [x], [x.sum(1).T], 'einsum_config = "abc->ca"')
    check_op("broadcast", [y], [np.broadcast_to(y, (2, 3, 4))], "broadcast_sizes = array<i64: 2>")
    check_op("dot", [y, x[0, 0]], [y @ x[0, 0]])
    check_op("torch_index_select", [x, indices], [[x[i][:, indices[i]] for i in range(2)]], "dim = 2, batch_dims = 1")


def test_batch_normalization():
    x, gradient, scale, offset = random((4, 3, 5)), random((4, 3, 5), seed=1), random((3,)), random((3,), seed=1)
    mean, variance = x.mean((0, 2)), x.var((0, 2))

    def normalize(x, scale, offset):
        centered = x - x.mean((0, 2), keepdims=True)
        return centered / jnp.sqrt(x.var((0, 2), keepdims=True) + 0.25) * scale[:, None] + offset[:, None]

    y, pull_back = jax.vjp(normalize, x, scale, offset)
    attributes = "epsilon = 0.25 : f32, feature_index = 1"
    check_op("batch_norm_training", [x, scale, offset], [y, mean, variance], attributes)
    check_op("batch_norm_inference", [x, scale, offset, mean, variance], [y], attributes)
    check_op("batch_norm_grad", [x, scale, mean, variance, gradient], pull_back(gradient), attributes)


def test_collectives_on_one_device():
    x = random((4,))
    check_op("all_gather", [x], [x], "all_gather_dim = 0, replica_groups = dense<0> : tensor<1x1xi64>")
    check_op("collective_permute", [x], [x], "source_target_pairs = dense<0> : tensor<1x2xi64>")
    check_op("collective_permute", [x], [0 * x], "source_target_pairs = dense<> : tensor<0x2xi64>")


@pytest.mark.parametrize("algorithm", list(lax.RandomAlgorithm))
def test_random_bits_are_xlas(algorithm):
    def generate(state):
        cases = [((), np.uint32), ((3, 5), np.uint32), ((3, 4, 2), np.uint32), ((7,), np.uint64)]
        return [lax.rng_bit_generator(state, shape, dtype, algorithm) for shape, dtype in cases]

    check_exact(generate, np.array([0x123456789ABCDEF, 2**64 - 2], np.uint64))


def test_stateless_uniform_numbers_fill_their_range():
    floats, whole = run(lambda: (lax.rng_uniform(2.0, 3.0, (4000,)), lax.rng_uniform(-2, 3, (4000,))))
    assert 2 <= floats.min() and floats.max() < 3 and abs(floats.mean() - 2.5) < 0.03
    assert set(whole) == {-2, -1, 0, 1, 2}


def test_stateless_numbers_differ_in_every_iteration():
    def repeated(count, function):
        return lambda: lax.scan(lambda *_: (None, function()), None, length=count)[1]

    numbers = run(
        repeated(3, repeated(4, lambda: lax.rng_uniform(0.0, 1.0, (5,)))),
    )
    assert np.unique(numbers).size == 60


def euclid(a, b):
    return lax.while_loop(lambda pair: pair[1] != 0, lambda pair: (pair[1], lax.rem(*pair)), (a, b))[0]


@pytest.mark.parametrize("shape, dims", [((3, 4, 5), (0, 2)), ((6,), (0,)), ((2, 3), ()), ((0, 3), (0,))])
def test_a_loop_in_a_reducer(shape, dims):
    x = integers(shape, 1, 4) * 12
    assert_equal(run(lambda x: lax.reduce(x, np.int32(0), euclid, dims), x), [np.gcd.reduce(x, dims, np.int32)])


def test_a_loop_in_a_padded_window():
    x = integers((9,), 1, 9) * 6
    padded = np.pad(x, 1)
    got = run(lambda x: lax.reduce_window(x, np.int32(0), euclid, (2,), (1,), [(1, 1)]), x)
    assert_equal(got, [np.gcd(padded[1:], padded[:-1])])


def test_array_ops_in_a_scatter():
    def update(x, starts):
        numbers = lax.ScatterDimensionNumbers((1,), (), (0,))
        return lax.scatter_apply(
            x, starts, lambda v: jnp.stack([v, v + 1]).prod(dtype=v.dtype), numbers, update_shape=(5, 2)
        )

    check_exact(update, integers((6,), 1, 4), np.array([[0], [1], [5], [-1], [4]], np.int32))


TABLE_LOOKUP = """
  %table = stablehlo.constant dense<[2, 0, 3, 1]> : tensor<4xi32>
  %{0}1 = stablehlo.dynamic_slice %table, %{0}, sizes = [1] : (tensor<4xi32>, tensor<i32>) -> tensor<1xi32>
  %{0}2 = stablehlo.reshape %{0}1 : (tensor<1xi32>) -> tensor<i32>"""


def test_a_table_in_a_comparator_and_a_map():
    x, table = integers((3, 7), 0, 4), np.array([2, 0, 3, 1], np.int32)
    of_a, of_b = TABLE_LOOKUP.format("a"), TABLE_LOOKUP.format("b").split("\n", 2)[2]
    less = f"""({{ ^bb0(%a: tensor<i32>, %b: tensor<i32>): {of_a} {of_b}
      %less = stablehlo.compare LT, %a2, %b2 : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %less : tensor<i1> }})"""
    check_op("sort", [x], [np.take_along_axis(x, table[x].argsort(1), 1)], "dimension = 1", less)
    lookup = f"({{ ^bb0(%a: tensor<i32>): {of_a} stablehlo.return %a2 : tensor<i32> }})"
    check_op("map", [x], [table[x]], "dimensions = array<i64: 0, 1>", lookup)


@pytest.mark.parametrize(
    "op, function, dtype",
    [
        ("subtract", np.subtract, "c64"),
        ("maximum", np.maximum, "f32"),
        ("xor", np.bitwise_xor, "u8"),
        ("next_after", np.nextafter, "f64"),
        ("complex", lambda a, b: a + 1j * b, "f64"),
    ],
)
def test_broadcasting_ops(op, function, dtype):
    x, y = random((2, 1, 4), dtype), random((3, 1), dtype)
    check_op(f"chlo.broadcast_{op}", [x, y], [function(x, y)])


def test_the_other_chlo_ops_of_tensorflow():
    x, y = np.array([[1, np.inf, -np.inf], [np.nan, 5, 0]], np.float32), np.array([2, 3], np.float32)
    attributes = "broadcast_dimensions = array<i64: 0>, comparison_direction = #chlo<comparison_direction GT>"
    check_op("chlo.broadcast_compare", [x, y], [x > y[:, None]], attributes)
    check_op("chlo.broadcast_select", [np.array([[True], [False]]), x, y[0]], [np.where([[True], [False]], x, y[0])])
    for op, function in [("is_inf", np.isinf), ("is_pos_inf", np.isposinf), ("is_neg_inf", np.isneginf)]:
        check_op(f"chlo.{op}", [x], [function(x)])
    check_op("chlo.constant_like", [x], [np.full(x.shape, 7, np.int8)], "value = 7 : i8")
    check_op("chlo.constant", [], [y], "value = dense<[2.0, 3.0]> : tensor<2xf32>")


def test_scan():
    text = """!t = tensor<3xf32>
      func.func @main(%x: tensor<3x5xf32>, %init: !t) -> (tensor<3x5xf32>, !t) {
        %0:2 = chlo.scan(%x) inits (%init) dimension=1 attributes {is_reverse = true} {
        ^bb0(%input: !t, %carry: !t):
          %sum = stablehlo.add %input, %carry : !t
          stablehlo.return %carry, %sum : !t, !t
        } : (tensor<3x5xf32>, !t) -> (tensor<3x5xf32>, !t)
        return %0#0, %0#1 : tensor<3x5xf32>, !t
      }"""
    x, init = random((3, 5)), random((3,))
    assert_close(run_text(text, [x, init]), [x[:, ::-1].cumsum(1)[:, ::-1] - x + init[:, None], x.sum(1) + init])


@pytest.mark.parametrize(
    "rhs, sizes, contracting, ragged, groups",
    [
        ((3, 2, 6, 4), [[2, 0, 2], [1, 3, 1]], 2, 1, [0]),
        ((2, 6, 4), [[2, 0, 3], [1, 4, 1]], 1, 2, []),
        ((2, 6, 4), [1, 1], 1, 0, []),
    ],
)
def test_ragged_dot(rhs, sizes, contracting, ragged, groups):
    numbers = lax.RaggedDotDimensionNumbers((([2], [contracting]), ([0], [contracting - 1])), [ragged], groups)
    function = jax.jit(lambda *operands: lax.ragged_dot_general(*operands, numbers, precision="highest"))
    inputs = [random((2, 5, 6)), random(rhs), np.array(sizes, np.int32)]
    text = function.trace(*inputs).lower(lowering_platforms=("tpu",)).as_text()
    assert "chlo.ragged_dot" in text
    assert_close(run_text(text, inputs), [function(*inputs)])


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize("sizes", [[0, 700, 1, 0, 299], [0, 0, 0], [3, 40, 900, 500, 7], [9, 17, 0, 16, 33] * 12])
def test_ragged_dot_and_its_gradients_go_group_by_group(sizes, dtype, tmp_path):
    def both(x, w, sizes, seed):
        y, pull_back = jax.vjp(lambda x, w: lax.ragged_dot(x, w, sizes), x, w)
        return y, *pull_back(seed)

    x, w, seed = (integers(shape, -2, 3, dtype) for shape in [(1000, 20), (len(sizes), 20, 50), (1000, 50)])
    program = Program(both, x, w, np.int32(sizes), seed, platform="tpu")
    assert_equal(program.run(flags=["--dump-to", tmp_path]), program.run_on_xla())
    assert next(tmp_path.glob("*ferry-lower.mlir")).read_text().count("hlo.while") == 3


def test_ragged_dot_with_more_dimensions_is_differentiated():
    numbers = lax.RaggedDotDimensionNumbers((([0, 2], [3, 0]), ([], [])), [1], [1])

    def loss(x, w, sizes):
        return jnp.tanh(lax.ragged_dot_general(x, w, sizes, numbers) / 9).sum()

    inputs = random((5, 200, 6), "f64"), random((6, 4, 30, 5), "f64"), np.int32([50, 0, 120, 20])
    got = run_text(Program(loss, *inputs, platform="tpu").text, inputs, flags=["--gradient", "0,1"])
    assert_close(got, jax.tree.leaves(jax.value_and_grad(loss, (0, 1))(*inputs)))


@pytest.mark.parametrize("dtype", ["i8", "u16", "i32", "u32", "i64", "u64"])
def test_high_half_of_a_product(dtype):
    x, y = random((50,), dtype), random((50,), dtype, seed=1)
    want = np.array([int(a) * int(b) >> 8 * x.itemsize for a, b in zip(x, y, strict=True)], x.dtype)
    text = f"""!t = {tensor(x)}
      func.func @main(%x: !t, %y: !t) -> !t {{ %0 = "chlo.mulhi"(%x, %y) : (!t, !t) -> !t  return %0 : !t }}"""
    assert_equal(run_text(text, [x, y]), [want])


@pytest.mark.parametrize("dtype", ["f32", "c128"])
@pytest.mark.parametrize("shape", [(5, 5), (2, 7, 3), (3, 6)])
def test_qr(shape, dtype):
    check(jnp.linalg.qr, random(shape, dtype))


def test_approximate_top_k_is_exact():
    x = random((300, 4))
    order = np.argsort(-x, axis=0)[:5]
    got = run(lambda x: lax.approx_max_k(x, 5, reduction_dimension=0), x)
    assert_equal(got, [np.take_along_axis(x, order, 0), order.astype(np.int32)])


def test_per_axis_quantized_convolution():
    x, kernel = integers((1, 6, 2), 0, 256, "u8"), integers((3, 2, 2), -127, 128, "i8")
    text = """!x = tensor<1x6x2x!quant.uniform<u8:f32, 0.5:100>>
      !k = tensor<3x2x2x!quant.uniform<i8:f32:2, {0.25, 2.0}>>
      !y = tensor<1x6x2x!quant.uniform<i32:f32:2, {0.125, 1.0}>>
      func.func @main(%x: !x, %k: !k) -> !y {
        %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {pad = [[1, 1]]}
            {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (!x, !k) -> !y
        return %0 : !y
      }"""
    layout = ("NWC", "WIO", "NWC")
    want = lax.conv_general_dilated(x.astype(np.int32) - 100, kernel.astype(np.int32), [1], "SAME", None, None, layout)
    assert_equal(run_text(text, [x, kernel]), [want])


@pytest.mark.parametrize(
    "kernel, dilation, padding",
    [((3, 4), (2, 2), [(2, 1), (3, 0)]), ((1, 5), (3, 2), [(-1, 4), (0, -2)]), ((2, 2), (4, 5), [(7, 0), (1, 1)])],
)
def test_transposed_convolution(kernel, dilation, padding):
    def convolve(x, weights):
        return lax.conv_general_dilated(x, weights, (1, 1), padding, dilation, feature_group_count=2)

    check(convolve, random((2, 4, 5, 6)), random((6, 2, *kernel)))


POLYMORPHIC = {
    "reshape": lambda x: jnp.concatenate([x, x[1:] * x.shape[0]]).reshape(-1, 2).mean(0),
    "indexing": lambda x: (x[::2, ::-1], x[jnp.argmax(x, 0)], x.at[1:].add(1), jnp.pad(x, x.shape[0]), jnp.tril(x)),
    "windows": lambda x: (
        jnp.cumsum(x, 0),
        lax.conv(x[None, None], x[None, None, :3, :2], (2, 1), "SAME"),
        jax.nn.softmax(x @ x.T),
    ),
    "sorting": lambda x: (jnp.sort(x, 0), lax.top_k(x.T, x.shape[0] - 1), lax.top_k(x, 2)),
    "loop": lambda x: lax.scan(lambda total, row: (total + row, total * row), x[0], x),
    "slice": lambda x: lax.dynamic_slice(x, (jnp.argmax(x[0]), 0), (x.shape[0] - 3, 4)),
    "random": lambda x: jax.random.normal(jax.random.key(1), x.shape, x.dtype),
}


@pytest.mark.parametrize("name", POLYMORPHIC)
def test_polymorphic_export(name):
    x = random((7, 4))
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 4", constraints=["n >= 4"]), x.dtype)
    text = jax.export.export(jax.jit(POLYMORPHIC[name]), platforms=["ferry"])(shape).mlir_module()
    assert_close(run_text(text, [x]), Program(POLYMORPHIC[name], x).run_on_xla())


def test_shapes_come_from_named_inputs_and_are_checked(tmp_path):
    def scale(x, weights):
        return lax.platform_dependent(x, cpu=lambda x: x * weights, default=lambda x: -x)

    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("2 * n"), np.float32)
    exported = jax.export.export(jax.jit(scale), platforms=["cpu", "tpu"])(shape, shape)
    # JAX leaves the parameters of a polymorphic export without names.
    text = exported.mlir_module()
    for name in ("x", "weights"):
        text = text.replace("xf32> loc(unknown)", f'xf32> loc("{name}")', 1)
    (tmp_path / "scale.mlir").write_text(text)

    def ferry(**arrays):
        np.savez(tmp_path / "in.npz", **arrays)
        command = [FERRY, "run", "scale.mlir", "--input", "in.npz", "--output", "out.npy"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    x, weights = random((6,)), random((6,), seed=1)
    assert ferry(weights=weights, x=x).returncode == 0
    assert_equal([np.load(tmp_path / "out.npy")], [x * weights])
    assert "Division had remainder 1 when computing the value of 'n'" in ferry(weights=weights[1:], x=x[1:]).stderr
    assert "needs its 2 inputs" in ferry(x=x).stderr
