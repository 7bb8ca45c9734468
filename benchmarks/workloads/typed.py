"""Networks in other types and layouts: bf16, i8, complex64 and channels first."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .layers import finish_block, split_heads, transformer_blocks
from .registry import Program, Rng, Tree, normal, workload


@workload(2e-2)
def transformer_block_bf16(rng: Rng, scale: int) -> Program:
    def apply(block: Tree, x: Array) -> Array:
        q, k, v = split_heads(x, block)
        return finish_block(x, jax.nn.dot_product_attention(q, k, v, is_causal=True), block)

    arguments = transformer_blocks(rng, 1, 512)[0], normal(rng, scale, 256, 512)
    return apply, jax.tree.map(lambda x: x.astype(jnp.bfloat16), arguments)


@workload(2e-2)
def rms_norm_rotary_bf16(rng: Rng, scale: int) -> Program:
    def apply(x: Array, angle: Array) -> Array:
        wide = x.astype(jnp.float32)
        x = (wide * lax.rsqrt((wide**2).mean(-1, keepdims=True) + 1e-6)).astype(x.dtype)
        even, odd, cos, sin = x[..., ::2], x[..., 1::2], jnp.cos(angle).astype(x.dtype), jnp.sin(angle).astype(x.dtype)
        return jnp.stack([even * cos - odd * sin, even * sin + odd * cos], -1).reshape(x.shape)

    return apply, (normal(rng, 32 * scale, 512, 128).astype(jnp.bfloat16), normal(rng, 512, 64))


@workload()
def quantized_layer_i8(rng: Rng, scale: int) -> Program:
    def apply(x: Array, w: Array, factor: Array) -> Array:
        return jax.nn.relu(jnp.matmul(x, w, preferred_element_type=jnp.int32) * factor)

    x, w = (rng.integers(-128, 128, (rows, 1024), np.int8) for rows in (256 * scale, 1024))
    return apply, (x, w, normal(rng, 1024))


@workload(1e-3)
def unet_channels_first_gradient(rng: Rng, scale: int) -> Program:
    def loss(weights: Tree, x: Array) -> Array:
        fine = jnp.tanh(lax.conv(x, weights[0], (1, 1), "SAME"))
        coarse = jnp.tanh(lax.conv(fine, weights[1], (2, 2), "SAME"))
        restored = lax.conv_transpose(coarse, weights[2], (2, 2), "SAME", dimension_numbers=("NCHW", "OIHW", "NCHW"))
        return ((restored + fine) ** 2).mean()

    weights = [normal(rng, *shape, scale=0.1) for shape in [(32, 16, 3, 3), (64, 32, 3, 3), (32, 64, 2, 2)]]
    return jax.grad(loss), (weights, normal(rng, 2 * scale, 16, 64, 64))


@workload(1e-3)
def long_attention(rng: Rng, scale: int) -> Program:
    arguments = tuple(normal(rng, 2 * scale, 2048, 64) for _ in range(3))
    return (lambda q, k, v: jax.nn.softmax(q @ k.mT / 8) @ v), arguments


@workload(1e-3)
def quantum_circuit(rng: Rng, scale: int) -> Program:
    def apply(state: Array, gates: Array) -> Array:
        for qubit, gate in enumerate(gates):
            state = jnp.moveaxis(jnp.tensordot(gate, state, (1, qubit + 1)), 0, qubit + 1)
        return jnp.abs(state).reshape(len(state), -1)

    state, gates = (normal(rng, *shape) + 1j * normal(rng, *shape) for shape in [(scale, *[2] * 16), (16, 2, 2)])
    return apply, (state, gates / 2)
