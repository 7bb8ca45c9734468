"""Which spellings of attention go to cuDNN, and that they give what the CPU gives."""

import re
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import FERRY, Program, assert_close, random
from jax import lax

LENGTH = 72
ROWS, COLUMNS = np.indices((LENGTH, LENGTH))


def plain(q, k, v, change=lambda scores: scores, normalize=jax.nn.softmax):
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k, preferred_element_type=jnp.float32) / 4
    return jnp.einsum("bhqk,bkhd->bqhd", normalize(change(scores)).astype(v.dtype), v)


def changed(change):
    return lambda q, k, v: plain(q, k, v, change)


def masked(keep, fill=-jnp.inf):
    def change(scores):
        return jnp.where(keep(*(lax.broadcasted_iota(np.int32, scores.shape, d) for d in (2, 3))), scores, fill)

    return changed(change)


def heads_first(q, k, v):
    q, k, v = (x.swapaxes(1, 2) for x in (q, k, v))
    return jax.nn.softmax((0.25 * q) @ k.mT) @ v


def by_hand(scores):
    weights = jnp.exp(scores - lax.stop_gradient(scores.max(-1, keepdims=True)))
    return weights * (1 / weights.sum(-1, keepdims=True))


def centred_by_values(q, k, v):
    squares = jnp.einsum("bkhd,bkhd->bhk", v, v, preferred_element_type=np.float32)[:, :, None]

    def centre(scores):
        weights = jax.nn.softmax(scores)
        return weights * (squares - (weights * squares).sum(-1, keepdims=True)) / 4

    return plain(q, k, k, normalize=centre)


def causal(q, k, v):
    return jax.nn.dot_product_attention(q, k, v, is_causal=True)


def with_gradients(attend):
    def both(q, k, v):
        result, backward = jax.vjp(attend, q, k, v)
        return result, backward(jnp.sin(3 * result + jnp.arange(result.shape[-1], dtype=q.dtype)))

    return both


FUSED = {
    "JAX's": jax.nn.dot_product_attention,
    "causal": causal,
    "shared keys": lambda q, k, v: causal(jnp.concatenate([q, -q, 2 * q], 2), k, v),
    "one key head": lambda q, k, v: causal(q, k[:, :, :1], v[:, :, 1:]),
    "more keys": lambda q, k, v: causal(q[:, :64], k, v),
    "narrow values": lambda q, k, v: plain(q, k, v[..., :8]),
    "no batch": lambda q, k, v: causal(q[0], k[0], v[0]),
    "mapped": lambda q, k, v: jax.vmap(causal)(*(jnp.stack([x, -x]) for x in (q, k, v))),
    "in a loop": lambda q, k, v: lax.fori_loop(0, 2, jax.checkpoint(lambda _, x: x + causal(x, k, v)), q),
    "heads first": heads_first,
    "softmax by hand": lambda q, k, v: plain(q, k, v, normalize=by_hand),
    "a mask of indices": masked(lambda i, j: j < i + 1),
    "a constant mask": changed(lambda scores: jnp.where(COLUMNS > ROWS, -1e9, scores)),
    "a mask in bf16": changed(lambda scores: scores + (1 - jnp.tri(LENGTH, dtype=jnp.bfloat16)) * -1e9),
    "an added mask": changed(lambda scores: scores + jnp.triu(jnp.full((LENGTH, LENGTH), -1e30, np.float32), 1)),
}

UNFUSED = {
    "the other triangle": masked(lambda i, j: j >= i),
    "one key more": masked(lambda i, j: j <= i + 1),
    "no diagonal": masked(lambda i, j: j < i, -1e9),
    "a window": masked(lambda i, j: (j <= i) & (j > i - 9)),
    "a mild fill": masked(lambda i, j: j <= i, -2.0),
    "nearly a triangle": changed(lambda s: jnp.where((COLUMNS > ROWS) & (ROWS != 40), -1e9, s)),
    "a slope": changed(
        lambda s: (
            s
            + (lambda j: jnp.where(j <= j.T, 0, (j - j.T) * 2.0**30 - 2.0**30))(
                jnp.broadcast_to(jnp.arange(LENGTH, dtype=np.float32), ROWS.shape)
            )
        )
    ),
    "a gradient of two values": centred_by_values,
    "a bias": changed(lambda scores: scores + (ROWS % 3 * COLUMNS % 2).astype(np.float32)),
    "capped scores": changed(jnp.tanh),
    "a negative scale": changed(jnp.negative),
    "a softmax over heads": lambda q, k, v: plain(q, k, v, normalize=lambda s: jax.nn.softmax(s, 1)),
    "transposed sums": lambda q, k, v: plain(q, k, v, normalize=lambda s: jnp.exp(s) / jnp.exp(s).sum(-1)[:, :, None]),
    "weights that are used twice": lambda q, k, v: plain(q, k, v, normalize=lambda s: by_hand(s) + by_hand(s).mT),
    "an odd depth": lambda q, k, v: causal(q[..., :12], k[..., :12], v[..., :12]),
    "f32": lambda q, k, v: causal(*(x.astype(np.float32) for x in (q, k, v))),
}


def calls_of(function, folder, dtype="bf16"):
    """Checks the results, and gives the numbers of calls of attention and of matrix products."""
    program = Program(function, *(random((2, LENGTH, 2, 16), dtype, seed) for seed in range(3)))
    for got, want in zip(
        program.run(device="cuda", flags=["--dump-to", folder]), program.run(device="cpu"), strict=True
    ):
        error, size = (np.linalg.norm(x) for x in (np.float64(got) - np.float64(want), np.float64(want)))
        assert error < 2**-5 * size  # A few roundings to 8 bits, which a wrong key for one query would exceed.
    commands = "".join(path.read_text() for path in folder.glob("*commands*"))
    return commands.count("attention {"), commands.count("matmul {")


@pytest.mark.parametrize("name", FUSED)
def test_attention_is_fused(name, tmp_path):
    attention, products = calls_of(with_gradients(FUSED[name]), tmp_path)
    assert attention >= 2 and products == 0


@pytest.mark.parametrize("name", UNFUSED)
def test_what_only_looks_like_it_is_not(name, tmp_path):
    assert calls_of(UNFUSED[name], tmp_path)[0] == 0


@pytest.mark.parametrize("dtype", ["bf16", "f16"])
def test_inference_takes_one_call(dtype, tmp_path):
    assert calls_of(heads_first, tmp_path, dtype) == (1, 0)


@pytest.mark.parametrize("argument", [0, 1, 2])
def test_one_gradient(argument, tmp_path):
    loss = jax.value_and_grad(lambda *arrays: jnp.square(causal(*arrays).astype(np.float32)).sum(), argument)
    assert calls_of(loss, tmp_path) == (2, 0)


def test_a_gradient_that_is_not_attentions_own_is_kept(tmp_path):
    @jax.custom_vjp
    def double_gradient(x):
        return x

    double_gradient.defvjp(lambda x: (x, None), lambda _, gradient: (2 * gradient,))
    assert calls_of(with_gradients(changed(double_gradient)), tmp_path)[0] == 0


def test_the_highest_precision_is_kept(tmp_path):
    with jax.default_matmul_precision("highest"):
        assert calls_of(heads_first, tmp_path)[0] == 0


@pytest.mark.parametrize(("dtype", "heads", "filled"), [("bf16", 2, 200), ("f32", 4, 1), ("f32", 2, 0)])
def test_one_query_takes_its_keys_in_chunks(dtype, heads, filled, tmp_path):
    def attend(q, k, v, filled):
        seen = jnp.arange(384) < filled
        by_hand = plain(q[:, :, :2], k, v, lambda scores: jnp.where(seen, jnp.tanh(scores), -jnp.inf))
        return by_hand, jax.nn.dot_product_attention(q, k, v, mask=seen[None, None, None])

    caches = (random((8, 384, 2, 16), dtype, seed) for seed in (1, 2))
    program = Program(attend, random((8, 1, heads, 16), dtype), *caches, np.int32(filled))
    for got, want in zip(program.run(device="cuda"), program.run(device="cpu"), strict=True):
        np.testing.assert_allclose(np.float64(got), np.float64(want), atol=2**-8 if dtype == "bf16" else 1e-6)
    (tmp_path / "step.mlir").write_text(program.text)
    steps = subprocess.check_output([FERRY, "inspect", tmp_path / "step.mlir", "--device=cuda"], text=True)
    stored = re.findall(r"^  \S.* -> (.*)", steps, re.MULTILINE)
    assert stored and not re.search(r"f\d+\[[\d,]*\b(384|128)\b", " ".join(stored))


def test_empty_products_are_left_alone():
    program = Program(plain, *(random((2, length, 2, depth), "bf16") for length, depth in [(0, 16), (64, 16), (64, 0)]))
    assert program.run(device="cuda")[0].shape == (2, 0, 2, 0)


def test_chunks_keep_wide_logits_and_conversions():
    def attend(q, k, v, bias):
        return plain(q, k, v.astype(np.uint16).astype(np.float32)), plain(q, k, k, lambda scores: scores + bias)

    with jax.enable_x64():
        program = Program(
            attend, random((2, 1, 2, 16)), random((2, 256, 2, 16)), random((2, 256, 2, 16), "i8"), np.full(256, -1e9)
        )
    assert_close(program.run(device="cuda"), program.run(device="cpu"))
