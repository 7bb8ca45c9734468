"""Attention and its gradients run in the CPU's routine, which stores no scores, and give what their ops would."""

import re
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import DEVICE, FERRY, Program, assert_close, assert_identical, random, run_text

pytestmark = pytest.mark.skipif(DEVICE != "cpu", reason="tests/cuda has the attention of GPUs")

LENGTH = 530
LOWEST = float(np.finfo(np.float32).min)


def steps_of(program, folder):
    (folder / "attention.mlir").write_text(program.text)
    return subprocess.check_output([FERRY, "inspect", folder / "attention.mlir"], text=True)


def calls_in(program, folder):
    return len(re.findall(r"(?m)^ +attention ->", steps_of(program, folder)))


def by_hand(adjust, precision=None):
    def attend(q, k, v, *more):
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k, precision=precision) / 4
        return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(adjust(scores, *more)), v, precision=precision)

    return attend


def with_gradients(attend):
    def both(q, k, v, cotangent, *more):
        result, pull_back = jax.vjp(lambda *qkv: attend(*qkv, *more), q, k, v)
        return result, pull_back(cotangent)

    return both


def operands(batch=2, queries=LENGTH, keys=LENGTH, heads=2, group=1, depth=16, width=None, dtype="f32"):
    width = width or depth
    shapes = [
        (queries, heads * group, depth),
        (keys, heads, depth),
        (keys, heads, width),
        (queries, heads * group, width),
    ]
    return [random((batch, *shape), dtype, seed) for seed, shape in enumerate(shapes)]


def in_f64(function, inputs):
    wide = [x.astype(np.float64) if x.dtype == np.float32 else x for x in inputs]
    return [x.astype(np.float32) for x in Program(function, *wide).run_on_xla()]


def past(scores):
    return jnp.tri(*scores.shape[-2:], dtype=bool)


def from_jax(**options):
    return lambda q, k, v, *more: jax.nn.dot_product_attention(
        q, k, v, **{name: more[0] if value is ... else value for name, value in options.items()}
    )


LENGTHS = np.array([LENGTH, 77], np.int32)
PADDING = np.arange(LENGTH) < LENGTHS[:, None, None, None]
DOCUMENTS = np.arange(LENGTH)[:, None] // 150 == np.arange(LENGTH) // 150
SOME_SEE_NOTHING = DOCUMENTS & (np.arange(LENGTH)[:, None] % 200 != 3)

FORMS = {
    "no mask": (from_jax(), operands()),
    "causal": (from_jax(is_causal=True), operands(queries=130, keys=130)),
    "shared keys": (from_jax(is_causal=True), operands(batch=1, group=3)),
    "one head of keys": (from_jax(), operands(batch=1, heads=1, group=4)),
    "many heads": (from_jax(is_causal=True), operands(batch=13, heads=11, queries=129, keys=129, depth=3)),
    "lengths": (from_jax(query_seq_lengths=..., key_value_seq_lengths=...), [*operands(), LENGTHS]),
    "a window": (from_jax(local_window_size=(70, 5)), operands()),
    "a mask for each head": (from_jax(mask=...), [*operands(group=2), random((2, 4, LENGTH, LENGTH), "bool")]),
    "a bias": (from_jax(bias=..., is_causal=True), [*operands(), random((1, 2, LENGTH, LENGTH))]),
    "a bias that hides": (from_jax(bias=...), [*operands(), np.where(DOCUMENTS, 0, LOWEST).astype(np.float32)]),
    "more keys than queries": (by_hand(lambda s: jnp.where(past(s), s, -np.inf)), operands(queries=140, depth=21)),
    "more queries than keys": (by_hand(lambda s: jnp.where(past(s), s, -1e9)), operands(keys=140, depth=70, width=5)),
    "a fill that weighs": (by_hand(lambda s: jnp.where(past(s), s, -2.0)), operands()),
    "an added causal mask": (by_hand(lambda s: s + jnp.where(past(s), 0, -1e4).astype(s.dtype)), operands()),
    "an added mask": (by_hand(lambda s, m: s + jnp.where(m, 0, -1e9).astype(s.dtype)), [*operands(), DOCUMENTS]),
    "padding": (by_hand(lambda s, m: jnp.where(m, s, LOWEST)), [*operands(), PADDING]),
    "padding as numbers": (by_hand(lambda s, m: s + (1 - m) * -1e4), [*operands(), PADDING.astype(np.float32)]),
    "a mask of what is hidden": (by_hand(lambda s, m: jnp.where(m, -1e9, s)), [*operands(), ~DOCUMENTS]),
    "queries that see nothing": (by_hand(lambda s, m: jnp.where(m, s, -1e9)), [*operands(), SOME_SEE_NOTHING]),
    "and then get NaN": (by_hand(lambda s, m: jnp.where(m, s, -np.inf)), [*operands(), SOME_SEE_NOTHING]),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_is_one_call_each_way(name, tmp_path):
    attend, inputs = FORMS[name]
    program = Program(with_gradients(attend), *inputs)
    assert calls_in(program, tmp_path) == 2
    results = program.run(threads=1)
    assert_close(results, in_f64(with_gradients(attend), inputs))
    for threads in (2, 7):
        assert_identical(program.run(threads), results)
    forward = Program(attend, *inputs[:3], *inputs[4:])
    assert calls_in(forward, tmp_path) == 1
    assert_identical(forward.run(), results[:1])


def test_a_bias_may_be_a_product_of_arrays(tmp_path):
    def lower_far_keys(scores, slopes):
        places = jnp.arange(LENGTH, dtype=scores.dtype)
        return jnp.where(past(scores), scores - slopes[:, None, None] * (places[:, None] - places), -np.inf)

    attend, inputs = with_gradients(by_hand(lower_far_keys)), [*operands(), np.float32([1 / 16, 1 / 256])]
    program = Program(attend, *inputs)
    assert calls_in(program, tmp_path) == 2
    assert_close(program.run(), in_f64(attend, inputs))


@pytest.mark.parametrize("cpu", ["x86-64", "x86-64-v3"])
@pytest.mark.parametrize("name", ["lengths", "a bias", "more queries than keys"])
def test_on_older_cpus(name, cpu):
    program = Program(with_gradients(FORMS[name][0]), *FORMS[name][1])
    assert_close(run_text(program.text, program.inputs, cpu=cpu), program.run_on_xla())


def test_memory_grows_with_the_length_alone(tmp_path):
    inputs = operands(batch=1, queries=32768, keys=32768, heads=1, group=2)
    shown = steps_of(Program(with_gradients(from_jax(is_causal=True)), *inputs), tmp_path)
    assert int(re.search(r"(\d+) bytes of temporaries", shown)[1]) < 25 * inputs[0].nbytes


@pytest.mark.parametrize("loss", [jnp.sum, jnp.mean, lambda y: jnp.sum(y * y)])
@pytest.mark.parametrize("wanted", [0, 1, (0, 1, 2)])
def test_some_gradients_of_a_loss(loss, wanted, tmp_path):
    gradient, inputs = jax.grad(lambda *qkv: loss(from_jax(is_causal=True)(*qkv)), wanted), operands()[:3]
    program = Program(gradient, *inputs)
    assert calls_in(program, tmp_path) == 2
    assert_close(program.run(), in_f64(gradient, inputs))


MASKS = {
    "none": lambda s, m: s,
    "causal": lambda s, m: jnp.where(past(s), s, -1e9),
    "added": lambda s, m: s + jnp.where(m, 0, -1e9).astype(s.dtype),
    "given": lambda s, m: jnp.where(m, s, -np.inf),
}


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("operand", range(4))
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_what_is_not_finite_spreads_as_it_does_op_by_op(mask, operand, value, tmp_path):
    inputs = [*operands(batch=1), DOCUMENTS]
    inputs[operand][0, 400, 1, 5] = value
    fused, plain = (Program(with_gradients(by_hand(MASKS[mask], each)), *inputs) for each in (None, "highest"))
    assert (calls_in(fused, tmp_path), calls_in(plain, tmp_path)) == (2, 0)
    got, want = fused.run(), plain.run()
    assert_close(got[:1], want[:1])
    # Whether infinities cancel to NaN in a gradient depends on the order of its sums.
    assert_close(*([np.where(np.isfinite(x), x, np.nan) for x in results] for results in (got, want)))


@pytest.mark.parametrize("sizes", [(1, 1, 1e37, 1e-30), (1, 1, 1e-30, 1e30), (1e-19, 1e19, 1, 1e10), (1, 1, 1e-37, 1)])
def test_huge_and_tiny_operands(sizes):
    inputs = [x * np.float32(size) for x, size in zip(operands(batch=1), sizes, strict=True)]
    both, inputs = with_gradients(by_hand(MASKS["causal"])), [*inputs, DOCUMENTS]
    assert_close(Program(both, *inputs).run(), in_f64(both, inputs))


def test_a_subnormal_weight_still_counts():
    q, k, v = (np.zeros((1, LENGTH, 1, 2), np.float32) for _ in range(3))
    q[...], k[0, 1:], v[0, 1:] = 1, -190, 1e30
    (result,) = Program(by_hand(lambda s: s), q, k, v).run()
    np.testing.assert_allclose(result, (LENGTH - 1) * np.exp(-95) * 1e30, rtol=1e-5)


@pytest.mark.parametrize("is_empty", [lambda s: (s == -np.inf).all(-1), lambda s: ~(s != -np.inf).any(-1)])
@pytest.mark.parametrize("value", [1, np.nan])
def test_a_softmax_that_gives_zeros_for_no_keys(is_empty, value, tmp_path):
    def attend(q, k, v, mask):
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / 4 + jnp.where(mask, 0, -np.inf).astype(q.dtype)
        return jnp.einsum("bhqk,bkhd->bqhd", jnp.where(is_empty(scores)[..., None], 0, jax.nn.softmax(scores)), v)

    inputs = [*operands()[:3], SOME_SEE_NOTHING & (np.arange(LENGTH)[:, None] < 440)]
    inputs[2][0, 9, 1, 2] = value
    program = Program(attend, *inputs)
    assert calls_in(program, tmp_path) == 1
    assert_close(program.run(), in_f64(attend, inputs))


def test_bf16_keeps_f32_between_its_products(tmp_path):
    inputs = operands(dtype="bf16")
    both = with_gradients(from_jax(is_causal=True))
    program = Program(both, *inputs)
    assert calls_in(program, tmp_path) == 2
    wide = Program(both, *(x.astype(np.float32) for x in inputs)).run_on_xla()
    assert_close(program.run(), [x.astype(jnp.bfloat16) for x in wide])


OTHERS = {
    "a cap": by_hand(lambda s: 5 * jnp.tanh(s)),
    "two masks": by_hand(lambda s: jnp.where(DOCUMENTS, jnp.where(past(s), s, -1e9), -3.0)),
    "a bias after the mask": by_hand(lambda s: jnp.where(past(s), s, -3.0) + random((LENGTH, LENGTH))),
    "two biases": by_hand(lambda s: s + random((LENGTH, 1)) + random((LENGTH,))),
    "a negative scale": by_hand(jnp.negative),
    "f16": lambda *qkv: by_hand(lambda s: s.astype(np.float16).astype(np.float32))(*qkv),
    "the highest precision": by_hand(lambda s: s, "highest"),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_attention_runs_as_its_ops(name, tmp_path):
    assert calls_in(Program(OTHERS[name], *operands()[:3]), tmp_path) == 0
