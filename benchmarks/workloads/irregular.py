"""Data-dependent access, ordering and transforms."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .registry import Program, Rng, Tree, normal, workload


@workload()
def argsort_rows(rng: Rng, scale: int) -> Program:
    return jnp.argsort, (normal(rng, 64 * scale, 4096),)


@workload()
def top_k_logits(rng: Rng, scale: int) -> Program:
    return (lambda x: lax.top_k(x, 50)), (normal(rng, 32 * scale, 50257),)


@workload()
def graph_message_passing(rng: Rng, scale: int) -> Program:
    def propagate(features: Array, senders: Array, receivers: Array) -> Array:
        return jax.ops.segment_sum(jnp.tanh(features[senders]), receivers, len(features))

    return propagate, (normal(rng, 10_000, 32), *rng.integers(0, 10_000, (2, 100_000 * scale), np.int32))


@workload(1e-3)
def cumulative_sum(rng: Rng, scale: int) -> Program:
    return (lambda x: x.cumsum(1)), (normal(rng, 16 * scale, 65536),)


@workload()
def fft_filter(rng: Rng, scale: int) -> Program:
    arguments = normal(rng, scale, 512, 512).squeeze(), normal(rng, 512, 257)
    return (lambda x, gain: jnp.fft.irfft2(jnp.fft.rfft2(x) * gain)), arguments


@workload(1e-3)
def gaussian_process(rng: Rng, scale: int) -> Program:
    def fit(x: Array, y: Array) -> Tree:
        kernel = jnp.exp(-((x[:, None] - x[None]) ** 2).sum(-1)) + 0.1 * jnp.eye(len(x))
        factor = jnp.linalg.cholesky(kernel)
        return jax.scipy.linalg.cho_solve((factor, True), y), jnp.log(jnp.diag(factor)).sum()

    points = round(768 * scale ** (1 / 3))
    return fit, (normal(rng, points, 4), normal(rng, points))
