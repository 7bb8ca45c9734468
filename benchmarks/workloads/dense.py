"""Time goes to matrix products and convolutions."""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .layers import attention, conv, cross_entropy, finish_block, max_pool, split_heads, transformer, transformer_blocks
from .registry import Program, Rng, Tree, normal, weight, workload


@workload()
def matmul_1024(rng: Rng, scale: int) -> Program:
    return jnp.matmul, (normal(rng, 1024 * scale, 1024), normal(rng, 1024, 1024))


@workload(1e-3)
def mlp_train_step(rng: Rng, scale: int) -> Program:
    def loss(layers: Tree, x: Array, labels: Array) -> Array:
        for w, b in layers[:-1]:
            x = jnp.tanh(x @ w + b)
        return cross_entropy(x @ layers[-1][0] + layers[-1][1], labels)

    layers = [(weight(rng, a, b), normal(rng, b, scale=0.1)) for a, b in pairwise([784, 512, 512, 10])]
    batch = 128 * scale
    return jax.value_and_grad(loss), (layers, normal(rng, batch, 784), rng.integers(0, 10, batch, np.int32))


@workload(1e-3)
def gpt_prefill(rng: Rng, scale: int) -> Program:
    embedding, blocks = normal(rng, 8192, 768, scale=0.05), transformer_blocks(rng, 4, 768)
    return transformer, (embedding, blocks, rng.integers(0, 8192, (scale, 128), np.int32).squeeze())


@workload(1e-3)
def gpt_decode_step(rng: Rng, scale: int) -> Program:
    def step(blocks: Tree, cache: Array, x: Array, position: Array) -> Tree:
        for i, block in enumerate(blocks):
            q, k, v = split_heads(x, block)
            cache = cache.at[i, 0, position].set(k[0]).at[i, 1, position].set(v[0])
            x = finish_block(x, attention(q, cache[i, 0], cache[i, 1], jnp.arange(256) <= position), block)
        return x, cache

    layers = 6 * scale
    blocks = transformer_blocks(rng, layers, 512)
    return step, (blocks, normal(rng, layers, 2, 256, 8, 64), normal(rng, 1, 512), np.int32(200))


@workload(1e-3)
def gpt_train_step(rng: Rng, scale: int) -> Program:
    def loss(params: Tree, tokens: Array) -> Array:
        return cross_entropy(transformer(params[0], params[1], tokens[:, :-1]), tokens[:, 1:])

    params = (normal(rng, 1024, 256, scale=0.05), transformer_blocks(rng, 4, 256))
    return jax.value_and_grad(loss), (params, rng.integers(0, 1024, (4 * scale, 129), np.int32))


@workload(1e-3)
def resnet18_infer(rng: Rng, scale: int) -> Program:
    def infer(stem: Array, blocks: Tree, head: Array, x: Array) -> Array:
        x = max_pool(jax.nn.relu(conv(x, stem, 2)), 3, "SAME")
        for first, second, bias, shortcut in blocks:
            stride = 1 if shortcut is None else 2
            y = conv(jax.nn.relu(conv(x, first, stride) + bias[0]), second) + bias[1]
            x = jax.nn.relu(y + (x if shortcut is None else conv(x, shortcut, stride)))
        return x.mean((1, 2)) @ head

    def block(a: int, b: int) -> Tree:
        convolutions = weight(rng, 3, 3, a, b), weight(rng, 3, 3, b, b)
        return *convolutions, normal(rng, 2, b, scale=0.1), weight(rng, 1, 1, a, b) if a != b else None

    blocks = [block(a, b) for a, b in pairwise([64, 64, 64, 128, 128, 256, 256, 512, 512])]
    return infer, (weight(rng, 7, 7, 3, 64), blocks, weight(rng, 512, 1000), normal(rng, scale, 224, 224, 3))


@workload(1e-3)
def depthwise_blocks(rng: Rng, scale: int) -> Program:
    def infer(blocks: Tree, x: Array) -> Array:
        for expand, spatial, project in blocks:
            x = x + conv(jax.nn.relu6(conv(jax.nn.relu6(conv(x, expand)), spatial, groups=192)), project)
        return x

    blocks = [(weight(rng, 1, 1, 32, 192), weight(rng, 3, 3, 1, 192), weight(rng, 1, 1, 192, 32)) for _ in range(3)]
    return infer, (blocks, normal(rng, scale, 56, 56, 32))


@workload(5e-3)
def cnn_train_step(rng: Rng, scale: int) -> Program:
    def loss(params: Tree, x: Array, labels: Array) -> Array:
        for w in params[:-1]:
            x = max_pool(jnp.tanh(conv(x, w)), 2, "VALID")
        return cross_entropy(x.reshape(len(x), -1) @ params[-1], labels)

    params, batch = [weight(rng, 3, 3, 3, 32), weight(rng, 3, 3, 32, 64), weight(rng, 4096, 10)], 32 * scale
    return jax.value_and_grad(loss), (params, normal(rng, batch, 32, 32, 3), rng.integers(0, 10, batch, np.int32))
