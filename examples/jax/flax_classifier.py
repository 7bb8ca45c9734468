"""Trains a small convolutional network with Flax and Optax to tell the direction of noisy stripes.

pip install flax optax
"""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from beside_xla import run_on_both

CLASSES, SIZE, BATCH, STEPS = 10, 16, 64, 100

model = nn.Sequential(
    [
        nn.Conv(16, (3, 3)),
        nn.relu,
        lambda x: nn.avg_pool(x, (2, 2), (2, 2)),
        nn.Conv(32, (3, 3)),
        nn.LayerNorm(),
        nn.gelu,
        lambda x: x.reshape(len(x), -1),
        nn.Dense(64),
        nn.relu,
        nn.Dense(CLASSES),
    ]
)
optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(optax.cosine_decay_schedule(2e-3, STEPS)))


def make_batch(rng: np.random.Generator) -> tuple[Any, Any]:
    labels = rng.integers(CLASSES, size=BATCH)
    angles, phases = np.pi / CLASSES * labels[:, None, None], rng.uniform(0, 2 * np.pi, (BATCH, 1, 1))
    rows, columns = np.indices((SIZE, SIZE))
    stripes = np.sin(rows * np.cos(angles) + columns * np.sin(angles) + phases)
    return (stripes + rng.normal(size=stripes.shape))[..., None].astype(np.float32), labels


@functools.partial(jax.jit, donate_argnums=(0, 1))
def step(parameters: Any, state: Any, images: jax.Array, labels: jax.Array) -> tuple[Any, Any, jax.Array]:
    def loss_of(parameters: Any) -> Any:
        return optax.softmax_cross_entropy_with_integer_labels(model.apply(parameters, images), labels).mean()

    loss, gradients = jax.value_and_grad(loss_of)(parameters)
    updates, state = optimizer.update(gradients, state, parameters)
    return optax.apply_updates(parameters, updates), state, loss


def train(batches: list[tuple[jax.Array, jax.Array]]) -> jax.Array:
    parameters = model.init(jax.random.key(0), batches[0][0])
    state = optimizer.init(parameters)
    losses = []
    for images, labels in batches:
        parameters, state, loss = step(parameters, state, images, labels)
        losses.append(loss)
    return jnp.stack(losses)


def main() -> None:
    rng = np.random.default_rng(0)
    expected, losses = run_on_both(train, [make_batch(rng) for _ in range(STEPS)])
    print(f"loss: {losses[0]:.4f} to {losses[-1]:.4f} on Ferry, {expected[0]:.4f} to {expected[-1]:.4f} on XLA:CPU")
    # Rounding differences grow as training goes on.
    np.testing.assert_allclose(losses[:5], expected[:5], rtol=1e-3)
    np.testing.assert_allclose(losses[-20:].mean(), expected[-20:].mean(), atol=0.02)
    assert losses[-1] < losses[0] / 5


if __name__ == "__main__":
    main()
