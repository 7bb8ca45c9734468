"""Matrix products and convolutions, in shapes and layouts that no tile size divides."""

import re
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import DTYPES, FERRY, Program, assert_close, assert_equal, check, check_exact, integers, random, run_text
from jax import lax


@pytest.mark.parametrize(
    "m, k, n",
    [(1, 1, 1), (1, 37, 1), (5, 1, 7), (1, 300, 129), (131, 67, 1), (2, 2, 2), (3, 5, 7), (7, 16, 17), (33, 65, 31)]
    + [(0, 4, 3), (3, 0, 4), (257, 523, 130), (6, 1500, 1030), (1030, 9, 515), (4, 20000, 4)],
)
def test_matmul_with_each_operand_transposed(m, k, n):
    a, b = random((m, k)), random((k, n), seed=1)
    check(lambda a, b, at, bt: (a @ b, at.T @ b, a @ bt.T, (at.T @ bt.T).T), a, b, a.T.copy(), b.T.copy())


@pytest.mark.parametrize("dtype", ["bool", "i8", "u16", "i32", "i64", "f16", "bf16", "f64", "c64", "c128"])
def test_matmul_types(dtype):
    check(lambda a, b: (a @ b, a[:3, :5] @ b[:5, :2], a @ b[:, 0]), random((37, 70), dtype), random((70, 45), dtype))


@pytest.mark.parametrize("cpu", ["znver3", "znver4", "icelake-server", "neoverse-n1"])
@pytest.mark.parametrize("dtype", ["f32", "i32"])
def test_a_large_matmul_keeps_its_sums_in_registers(cpu, dtype, tmp_path):
    matrix = jax.ShapeDtypeStruct((1024, 1024), DTYPES[dtype])
    program = tmp_path / "matmul.mlir"
    program.write_text(jax.jit(jnp.matmul).lower(matrix, matrix).as_text())
    target = "aarch64-linux-gnu" if cpu == "neoverse-n1" else "x86_64-linux-gnu"
    flags = ["--target", target, "--cpu", cpu, "-o", tmp_path / "matmul.ferry", "--dump-to", tmp_path]
    subprocess.run([FERRY, "compile", program, *flags], check=True)
    assembly = "".join(path.read_text() for path in tmp_path.glob("*.s"))
    loops = re.findall(r"^(\.LBB\w+):\n((?:\t.*\n)*?)\t(?:jne|b\.ne)\t\1$", assembly, re.MULTILINE)
    products = [body for _, body in loops if re.search(r"vfmadd|vpmull|mla\t", body)]
    assert products
    assert not re.findall(r".*(?:%rsp|\[sp).*", "".join(products))


@pytest.mark.parametrize("operands, result", [("i8", "i32"), ("u8", "i32"), ("bf16", "f32"), ("f32", "f64")])
def test_matmul_into_a_wider_type(operands, result):
    a, b = random((19, 130), operands), random((130, 21), operands)
    check(lambda a, b: jnp.matmul(a, b, preferred_element_type=DTYPES[result]), a, b)


@pytest.mark.parametrize("left, right", [("i8", "i8"), ("u8", "u8"), ("u8", "i8")])
def test_long_sums_of_the_largest_bytes_are_exact(left, right):
    def extremes(shape, name):
        ends = [-128, -127] if name == "i8" else [254, 255]
        return np.random.default_rng(0).choice(ends, shape).astype(DTYPES[name])

    def products(a, b, image, kernel):
        a, b, image, kernel = (x.astype(np.int32) for x in (a, b, image, kernel))
        return a @ b, lax.conv(image, kernel, (1, 1), "SAME")

    a, b = extremes((37, 5001), left), extremes((5001, 45), right)
    check(products, a, b, extremes((1, 300, 9, 20), left), extremes((24, 300, 3, 3), right))


@pytest.mark.parametrize(
    "spec",
    ["bik,bkj->bij", "ibk,jkb->bji", "bik,bkj->ijb", "abik,abjk->aibj", "ikl,lkj->ij", "aik,kjb->jaib", "bk,bk->b"]
    + ["bik,bk->bi", "kib,kb->ib", "bi,bj->bij", "kl,lk->", "i,j->ji"],
)
@pytest.mark.parametrize("sizes", [(2, 3, 4, 1, 5, 2), (3, 11, 29, 35, 41, 7)], ids=["tiny", "odd"])
def test_einsum(spec, sizes):
    size_of = dict(zip("abijkl", sizes, strict=True))
    shapes = [tuple(size_of[label] for label in labels) for labels in spec.split("->")[0].split(",")]
    check(lambda a, b: jnp.einsum(spec, a, b), random(shapes[0]), random(shapes[1], seed=1))


@pytest.mark.parametrize("rows", [1, 5, 203])
def test_dense_layers_and_their_gradient(rows):
    def loss(x, w, bias, v):
        hidden = jax.nn.gelu(x[:, ::-1] @ w + bias)
        return jnp.sum((hidden @ v + x) ** 2)

    inputs = random((rows, 45)), random((45, 77)) / 7, random((77,)), random((77, 45)) / 9
    check(jax.value_and_grad(loss, (0, 1, 2, 3)), *inputs)


def test_causal_attention_and_its_gradient():
    def loss(q, k, v):
        return jnp.sum(jax.nn.dot_product_attention(q, k, v, is_causal=True) ** 2)

    check(jax.value_and_grad(loss, (0, 1, 2)), *(random((2, 37, 3, 12), seed=i) for i in range(3)))


def test_attention_in_generated_code_does_not_store_its_scores(tmp_path):
    inputs = [random((8, 400, 4, 16), seed=i) for i in range(3)]
    check(jax.nn.dot_product_attention, *inputs)
    (tmp_path / "attention.mlir").write_text(Program(jax.nn.dot_product_attention, *inputs).text)
    shown = subprocess.check_output([FERRY, "inspect", tmp_path / "attention.mlir"], text=True)
    assert "by rows" in shown and int(re.search(r"(\d+) bytes of temporaries", shown)[1]) < 8 * 400 * 400 * 4


NHWC, NCHW = ("NHWC", "HWIO", "NHWC"), ("NCHW", "OIHW", "NCHW")
CONVOLUTIONS = {
    "same": ((2, 13, 11, 5), (3, 3, 5, 7), NHWC, {}),
    "large": ((3, 33, 31, 24), (3, 3, 24, 40), NHWC, {}),
    "channels_first": ((2, 5, 13, 19), (7, 5, 3, 2), NCHW, {}),
    "mixed_layout": ((9, 3, 8, 2), (4, 2, 3, 3), ("HCWN", "OWIH", "WNCH"), {}),
    "pointwise": ((2, 7, 9, 17), (1, 1, 17, 33), NHWC, {}),
    "strided": ((1, 23, 20, 3), (7, 5, 3, 18), NHWC, dict(window_strides=(2, 3))),
    "dilated": ((2, 15, 14, 4), (3, 2, 4, 6), NHWC, dict(rhs_dilation=(2, 3), padding="VALID")),
    "transposed": ((2, 5, 6, 4), (3, 4, 4, 5), NHWC, dict(lhs_dilation=(2, 3), padding=((2, 1), (0, 3)))),
    "cropped": ((1, 10, 10, 2), (3, 3, 2, 3), NHWC, dict(padding=((-1, 2), (1, -2)))),
    "grouped": ((2, 9, 8, 6), (3, 3, 2, 12), NHWC, dict(feature_group_count=3)),
    "depthwise": ((2, 14, 15, 19), (3, 3, 1, 19), NHWC, dict(feature_group_count=19, window_strides=(2, 1))),
    "depthwise_multiplied": ((2, 5, 9, 21), (10, 1, 5, 3), NCHW, dict(feature_group_count=5)),
    "batch_groups": ((4, 7, 6, 3), (2, 2, 3, 6), NHWC, dict(batch_group_count=2)),
    "whole_image": ((3, 4, 5, 2), (4, 5, 2, 3), NHWC, dict(padding="VALID")),
    "signal": ((1, 1, 1001), (1, 1, 31), ("NCW", "OIW", "NCW"), {}),
    "sequence": ((3, 50, 9), (4, 9, 10), ("NWC", "WIO", "NWC"), dict(padding=((3, 0),))),
    "volume": ((2, 5, 6, 7, 3), (2, 3, 3, 3, 4), ("NDHWC", "DHWIO", "NDHWC"), dict(window_strides=(1, 2, 1))),
    "no_batch": ((0, 5, 5, 2), (3, 3, 2, 4), NHWC, {}),
}


def convolution(name, dtype):
    image, kernel, layout, options = CONVOLUTIONS[name]
    options = dict(window_strides=(1,) * (len(image) - 2), padding="SAME", dimension_numbers=layout) | options
    return lambda x, w: lax.conv_general_dilated(x, w, **options), random(image, dtype), random(kernel, dtype, 1)


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolution_and_its_gradients(name):
    convolve, x, w = convolution(name, "f32")

    def both_ways(x, w):
        y, pull_back = jax.vjp(convolve, x, w)
        return y, pull_back(y)

    check(both_ways, x, w)


def test_convolution_in_the_text_of_lower():
    # Unlike an export, this text spells out the attributes that have their default values.
    convolve, x, w = convolution("same", "f32")
    assert_close(run_text(jax.jit(convolve).lower(x, w).as_text(), [x, w]), [convolve(x, w)])


@pytest.mark.parametrize("dtype", ["i32", "f16", "bf16", "f64", "c64"])
@pytest.mark.parametrize("name", ["strided", "depthwise"])
def test_convolution_types(name, dtype):
    check(*convolution(name, dtype))


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("layout", [("NHWC", "HWIO", "NHWC"), ("NCHW", "OIHW", "NCHW")])
@pytest.mark.parametrize(
    ("dilation", "taps", "padding"),
    [((8, 8), (8, 8), (7, 7)), ((5, 7), (12, 3), (2, 9)), ((17, 2), (1, 5), (-3, 4)), ((3, 1), (7, 2), (20, -1))],
)
def test_a_transposed_convolution_skips_its_zeros(dilation, taps, padding, layout, groups):
    def convolve(x, w):
        return lax.conv_general_dilated(x, w, (1, 1), [padding] * 2, dilation, None, layout, groups)

    sizes = dict(N=2, C=4, I=4 // groups, O=6)
    x = integers([dict(sizes, H=5, W=6)[dim] for dim in layout[0]], -3, 4, "f32")
    w = integers([dict(sizes, H=taps[0], W=taps[1])[dim] for dim in layout[1]], -3, 4, "f32")
    check_exact(convolve, x, w)
    # An infinity reaches only the outputs that have a tap on it.
    x.flat[0], w = np.inf, np.abs(w) + 1
    check_exact(convolve, x, w)


def test_complex_dots_that_reuse_nothing():
    check(
        lambda a, b: (jnp.einsum("ck,ck->c", a.conj(), b), jnp.vdot(a, b)),
        random((999, 4), "c64"),
        random((999, 4), "c64", 1),
    )


def widened_bytes(w, scales):
    return w.astype(np.float32) * scales


def widened_nibbles(w, scales):
    return (jnp.stack([w & 15, w >> 4], -1).reshape(len(w), -1)[:, : w.shape[1]].astype(np.float32) - 8) * scales


@pytest.mark.parametrize("rows", [1, 3, 8, 200])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("unpack", [widened_bytes, widened_nibbles])
def test_quantized_weights_are_never_stored_wide(unpack, transposed, rows, tmp_path):
    def layer(x, w, scales):
        return x @ (unpack(w, scales).T if transposed else unpack(w, scales))

    program = Program(layer, integers((rows, 384), -3, 4, "f32"), random((384, 384), "u8"), integers(384, 1, 3, "f32"))
    assert_equal(program.run(), program.run_on_xla())
    (tmp_path / "layer.mlir").write_text(program.text)
    shown = subprocess.check_output([FERRY, "inspect", tmp_path / "layer.mlir"], text=True)
    assert int(re.search(r"(\d+) bytes of temporaries", shown)[1]) < program.inputs[1].nbytes


@pytest.mark.parametrize("size, stride, dilation, spread", [(1, 1, 1, 1), (2, 2, 1, 1), (5, 1, 6, 1), (3, 2, 2, 2)])
@pytest.mark.parametrize("padding", [(12, 12), (20, 9), (-1, 30), (40, -3)])
def test_taps_that_meet_only_padding(size, stride, dilation, spread, padding):
    def convolve(x, kernel):
        return lax.conv_general_dilated(x, kernel, [stride], [padding], [spread], [dilation])

    check_exact(convolve, integers((2, 3, size), -5, 5, "f32"), integers((4, 3, 5), -5, 5, "f32"))


@pytest.mark.parametrize("dtype", ["f32", "i32"])
@pytest.mark.parametrize(("strides", "dilation", "groups"), [((1, 1), (1, 1), 1), ((2, 1), (1, 2), 2)])
def test_a_kernel_that_is_far_longer_than_its_input(dtype, strides, dilation, groups):
    def convolve(x, w):
        return lax.conv_general_dilated(x, w, strides, [(17, 18), (20, 19)], None, dilation, feature_group_count=groups)

    x, w = integers((2, 4, 3, 2), -3, 4, dtype), integers((6, 4 // groups, 18, 11), 1, 4, dtype)
    check_exact(convolve, x, w)
    if dtype == "f32":
        x[0, 0, 0, 0] = np.inf
        check_exact(convolve, x, w)


# The first are paired, on a CPU that can. Past them, a product or a sum could be subnormal.
@pytest.mark.parametrize("scales", [(0, 0), (60, 60), (-56, -56), (-57, -56), (-64, -64), (-130, 100), (100, -130)])
@pytest.mark.parametrize("transposed", [False, True])
def test_large_products_of_bf16_add_each_step_in_turn(scales, transposed):
    def factor(shape, scale, seed):
        magnitudes = 1 + integers(shape, 1, 128, "f32", seed) / 128
        return np.ldexp(magnitudes * integers(shape, -1, 2, "f32", seed + 1), scale).astype(jnp.bfloat16)

    a, b = factor((100, 130), scales[0], 0), factor((130, 150), scales[1], 2)
    want = np.zeros((100, 150), np.float32)
    for step in range(130):
        want = (want + np.outer(a[:, step].astype(float), b[step].astype(float))).astype(np.float32)
    inputs = [x.T.copy() if transposed else x for x in (a, b)]
    program = Program(
        lambda a, b: jnp.einsum("ki,jk" if transposed else "ik,kj", a, b, preferred_element_type="f4"), *inputs
    )
    assert_equal(program.run(device="cpu"), [want])


@pytest.mark.parametrize("shape", [(128, 256), (203, 301), (3, 131, 270), (150, 9001), (520, 600)])
@pytest.mark.parametrize("dtype", ["f32", "f64", "i8", "bf16"])
def test_a_matrix_times_its_transpose_is_made_of_one_triangle(shape, dtype, tmp_path):
    def products(x, y):
        wide = {"i8": jnp.int32, "bf16": jnp.float32}.get(dtype)
        first, second = (jnp.matmul(z, z.mT, preferred_element_type=wide) for z in (x, y.mT))
        return first, 2 * second + jnp.arange(shape[-2], dtype=second.dtype)

    x = integers(shape, -3, 4, dtype)
    program = Program(products, x, x.mT.copy())
    want = x.astype(float) @ x.astype(float).mT
    for threads in (1, 2, 40):
        first, second = program.run(threads, device="cpu", flags=["--dump-to", tmp_path / str(threads)])
        assert np.array_equal(first, want) and np.array_equal(second, 2 * want + np.arange(shape[-2]))
    assert next(tmp_path.glob("1/*ferry-fuse.mlir")).read_text().count("upper_triangle") == 2


def test_products_of_one_array_that_are_not_symmetric():
    x = integers((256, 256), -3, 4, "f32")
    check_exact(lambda x: (x @ x, x.T @ x.T, x[:128] @ x[128:].T, jnp.einsum("ij,ij->ij", x, x)), x)
    check_exact(lambda x: jnp.einsum("iab,jba->ij", x, x), integers((128, 16, 16), -3, 4, "f32"))


@pytest.mark.parametrize("cpu", ["znver3", None])
@pytest.mark.parametrize("dtype", ["f32", "bf16", "i8"])
@pytest.mark.parametrize("rows", [2, 3, 4, 9, 13, 32, 41, 70])
def test_a_few_rows_times_large_weights(rows, dtype, cpu):
    x, weights = integers((rows, 1100), -3, 4, "f32"), integers((1100, 1000), -3, 4, dtype, seed=1)
    program = Program(lambda x, w: x @ w.astype(x.dtype) + 1, x, weights)
    assert_equal(run_text(program.text, program.inputs, cpu=cpu, device="cpu"), [x @ weights.astype(x.dtype) + 1])


@pytest.mark.parametrize("cpu", ["znver3", None])
@pytest.mark.parametrize("dtype", ["f32", "bf16", "i8"])
@pytest.mark.parametrize("rows", [(2,), (3,), (5,), (8,), (2, 3), (9,)])
def test_a_few_rows_times_transposed_weights(rows, dtype, cpu):
    x, weights = integers((*rows, 1100), -3, 4, "f32"), integers((203, 1100), -3, 4, dtype, seed=1)
    program = Program(lambda x, w: (x @ w.astype(x.dtype).T + 1, jnp.inner(w[:, :130], x[..., :130])), x, weights)
    wide = weights.astype(x.dtype)
    want = [x @ wide.T + 1, np.inner(wide[:, :130], x[..., :130])]
    assert_equal(run_text(program.text, program.inputs, cpu=cpu, device="cpu"), want)


@pytest.mark.parametrize("channels", [16, 64])
def test_a_wide_convolution_of_bf16_pads_its_input_as_bf16(channels, tmp_path):
    def convolve(x, w):
        numbers = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=numbers, preferred_element_type="f4")

    program = Program(convolve, integers((2, 14, 14, 64), -3, 4, "bf16"), integers((3, 3, 64, channels), -3, 4, "bf16"))
    assert_equal(program.run(device="cpu", flags=["--dump-to", tmp_path]), program.run_on_xla())
    assert ("2x16x16x64xbf16" in next(tmp_path.glob("*ferry-fuse.mlir")).read_text()) == (channels == 64)


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@pytest.mark.parametrize("columns", [4, 5, 7, 8])
def test_blocks_that_overlap_store_a_narrow_result_across_its_rows(columns, dtype):
    a, b = integers((1031, 333), -3, 4, dtype), integers((columns, 1031), -3, 4, dtype, seed=1)
    program = Program(lambda a, b: a.T @ b.T, a, b)
    for threads in (2, 5):
        assert_equal(program.run(threads), [a.T @ b.T])
