"""Time goes to memory traffic and elementwise arithmetic."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .layers import layer_norm
from .registry import Program, Rng, Tree, normal, workload


@workload()
def softmax_rows(rng: Rng, scale: int) -> Program:
    return jax.nn.softmax, (normal(rng, 2048 * scale, 1024),)


@workload()
def layer_norm_gelu(rng: Rng, scale: int) -> Program:
    arguments = normal(rng, 2048 * scale, 768), normal(rng, 768), normal(rng, 768)
    return (lambda x, gain, bias: jax.nn.gelu(layer_norm(x) * gain + bias)), arguments


@workload()
def adam_update(rng: Rng, scale: int) -> Program:
    def update(p: Array, g: Array, m: Array, v: Array) -> Tree:
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        return p - 1e-3 * m / (jnp.sqrt(v) + 1e-8), m, v

    p, g, m, v = (normal(rng, scale << 20) for _ in range(4))
    return update, (p, g, m, v * v)


@workload()
def column_statistics(rng: Rng, scale: int) -> Program:
    return (lambda x: (x.mean(0), x.var(0), x.argmax(0))), (normal(rng, 8192 * scale, 256) + 1,)


@workload()
def pairwise_forces(rng: Rng, scale: int) -> Program:
    def forces(position: Array, mass: Array) -> Array:
        offset = position[None] - position[:, None]
        return (offset * (mass * ((offset**2).sum(-1) + 0.01) ** -1.5)[..., None]).sum(1)

    bodies = round(1024 * scale**0.5)
    return forces, (normal(rng, bodies, 3), np.abs(normal(rng, bodies)))


@workload()
def transpose_add(rng: Rng, scale: int) -> Program:
    arguments = normal(rng, 8 * scale, 56, 56, 64), normal(rng, 8 * scale, 64, 56, 56)
    return (lambda x, y: x.transpose(0, 3, 1, 2) + y), arguments


@workload()
def batched_small_matmul(rng: Rng, scale: int) -> Program:
    return (lambda r, m: r @ m @ r.mT), (normal(rng, 50_000 * scale, 3, 3), normal(rng, 50_000 * scale, 3, 3))


@workload()
def random_normal(rng: Rng, scale: int) -> Program:
    return (lambda seed: jax.random.normal(jax.random.key(seed), (scale << 20,))), (np.uint32(7),)
