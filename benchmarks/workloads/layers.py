"""The parts that the neural networks are made of."""

from typing import cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from .registry import Rng, Tree, weight


def layer_norm(x: Array) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    return centred * lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5)


def conv(x: Array, w: Array, stride: int = 1, groups: int = 1) -> Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(
        x, w, (stride, stride), "SAME", dimension_numbers=layout, feature_group_count=groups
    )


def max_pool(x: Array, size: int, padding: str) -> Array:
    return cast(Array, lax.reduce_window(x, -jnp.inf, lax.max, (1, size, size, 1), (1, 2, 2, 1), padding))


def cross_entropy(logits: Array, labels: Array) -> Array:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1).mean()


def transformer_blocks(rng: Rng, layers: int, width: int) -> Tree:
    shapes = {"qkv": (width, 3 * width), "out": (width, width), "up": (width, 4 * width), "down": (4 * width, width)}
    return [{name: weight(rng, *shape) for name, shape in shapes.items()} for _ in range(layers)]


def attention(q: Array, k: Array, v: Array, visible: Array) -> Array:
    scores = jnp.einsum("...qhd,...khd->...hqk", q, k) * q.shape[-1] ** -0.5
    return jnp.einsum("...hqk,...khd->...qhd", jax.nn.softmax(jnp.where(visible, scores, -1e9)), v)


def split_heads(x: Array, block: dict[str, Array]) -> list[Array]:
    return [t.reshape(*x.shape[:-1], -1, 64) for t in jnp.split(layer_norm(x) @ block["qkv"], 3, -1)]


def finish_block(x: Array, mixed: Array, block: dict[str, Array]) -> Array:
    x = x + mixed.reshape(x.shape) @ block["out"]
    return x + jax.nn.gelu(layer_norm(x) @ block["up"]) @ block["down"]


def transformer(embedding: Array, blocks: Tree, tokens: Array) -> Array:
    x = embedding[tokens]
    for block in blocks:
        q, k, v = split_heads(x, block)
        x = finish_block(x, attention(q, k, v, jnp.tri(tokens.shape[-1], dtype=bool)), block)
    return layer_norm(x) @ embedding.T
