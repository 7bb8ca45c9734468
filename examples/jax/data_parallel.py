"""Trains a small network on all the devices of a job, each with its share of every batch. Any JAX back end runs it.

Two processes on one machine:

    export JAX_PLATFORMS=ferry,cpu FERRY_BIND_ADDRESS=127.0.0.1
    python data_parallel.py --coordinator 127.0.0.1:7000 --processes 2 --process 0 &
    python data_parallel.py --coordinator 127.0.0.1:7000 --processes 2 --process 1
"""

import argparse
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Layers = list[tuple[Array, Array]]


def loss_of(layers: Layers, x: Array, y: Array) -> Array:
    for w, b in layers[:-1]:
        x = jnp.tanh(x @ w + b)
    return ((x @ layers[-1][0] + layers[-1][1] - y) ** 2).mean()


@jax.jit
def step(layers: Layers, x: Array, y: Array) -> tuple[Layers, Array]:
    loss, gradients = jax.value_and_grad(loss_of)(layers, x, y)
    return jax.tree.map(lambda value, gradient: value - 0.1 * gradient, layers, gradients), loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--coordinator", metavar="HOST:PORT", help="process 0 listens there")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--process", type=int, default=0)
    parser.add_argument("--steps", type=int, default=50)
    options = parser.parse_args()
    if options.processes > 1:
        jax.distributed.initialize(
            options.coordinator, options.processes, options.process, coordinator_bind_address=options.coordinator
        )

    mesh = Mesh(np.array(jax.devices()), ("batch",))

    def place(array: np.typing.NDArray[np.floating], *axes: str) -> Array:
        """All processes make the same numbers, and each keeps what its devices need."""
        sharding = NamedSharding(mesh, PartitionSpec(*axes))
        return jax.make_array_from_callback(array.shape, sharding, lambda part: array[part].astype(np.float32))

    rng = np.random.default_rng(0)
    layers = [(place(rng.normal(0, a**-0.5, (a, b))), place(np.zeros(b))) for a, b in pairwise([8, 64, 64, 1])]
    for number in range(options.steps):
        x = rng.normal(size=(256, 8))
        layers, loss = step(layers, place(x, "batch"), place(np.sin(x[:, :1]) + x[:, 1:2] / 2, "batch"))
        print(f"step {number}: loss {float(loss):.7f}", flush=True)


if __name__ == "__main__":
    main()
