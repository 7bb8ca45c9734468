"""A whole training run as one compiled call, fed by a Python generator, with a live progress bar.

JAX_PLATFORMS=ferry,cpu python streaming_training.py
"""

import sys
from collections.abc import Iterator
from typing import Any

import ferry
import jax
import jax.numpy as jnp
import numpy as np

STEPS, BATCH, WIDTH = 20_000, 64, 64
BATCH_TYPE = {name: jax.ShapeDtypeStruct((BATCH, 1), jnp.float32) for name in ("x", "y")}

Layers = list[tuple[jax.Array, jax.Array]]


def loss_of(layers: Layers, batch: dict[str, jax.Array]) -> jax.Array:
    x = batch["x"]
    for weights, bias in layers[:-1]:
        x = jnp.tanh(x @ weights + bias)
    weights, bias = layers[-1]
    return jnp.mean((x @ weights + bias - batch["y"]) ** 2)


@jax.jit
def train(layers: Layers) -> Any:
    def step(number: jax.Array, layers: Layers) -> Any:
        loss, gradients = jax.value_and_grad(loss_of)(layers, ferry.recv("batch", BATCH_TYPE))
        ferry.send("progress", {"step": number + 1, "loss": loss})
        return jax.tree.map(lambda value, gradient: value - 0.02 * gradient, layers, gradients)

    return jax.lax.fori_loop(0, STEPS, step, layers)


def batches(rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    while True:
        x = rng.uniform(-2, 2, (BATCH, 1))
        yield {"x": x, "y": np.sin(3 * x)}


def show(progress: dict[str, Any]) -> None:
    step = int(progress["step"])
    if step % 200 == 0:
        bar = "#" * (40 * step // STEPS)
        print(f"\r[{bar:40}] {step}/{STEPS}  loss {progress['loss']:.5f}", end="", file=sys.stderr, flush=True)


def main() -> None:
    rng = np.random.default_rng(0)
    shapes = [(1, WIDTH), (WIDTH, WIDTH), (WIDTH, 1)]
    layers = [(jnp.asarray(rng.normal(size=shape) / shape[0] ** 0.5), jnp.zeros(shape[1])) for shape in shapes]
    with ferry.channels(feed={"batch": batches(rng)}, collect={"progress": show}):
        layers = train(layers)
    print(f"\nloss on new data: {loss_of(layers, next(batches(rng))):.5f}")


if __name__ == "__main__":
    main()
