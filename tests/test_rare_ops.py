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
    want = [np.asarray(x) for x in want]
    types, results = ", ".join(map(tensor, inputs)), ", ".join(map(tensor, want))
    text = f"""func.func @main({", ".join(f"%x{i}: {tensor(x)}" for i, x in enumerate(inputs))}) -> ({results}) {{
      %r:{len(want)} = "stablehlo.{op}"({", ".join(f"%x{i}" for i in range(len(inputs)))}) {region} {{{attributes}}}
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
