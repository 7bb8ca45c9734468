"""What a call, a new eager op and a round trip to the host cost on Ferry and on JAX's CPU back end.

The two take turns in one process, and each figure is a median.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import ferry
import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback

ROUNDS = 9
EAGER_OPS: list[Callable[[jax.Array], Any]] = [
    jnp.exp,
    jnp.tanh,
    jnp.sum,
    jnp.argmax,
    jnp.transpose,
    lambda x: x + x,
    lambda x: x * 2,
    lambda x: x > 0,
    lambda x: x[1:],
    lambda x: x.astype(jnp.int32),
    lambda x: jnp.concatenate([x, x]),
    lambda x: jnp.inner(x, x),
]


def seconds(function: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    jax.block_until_ready(function(*arguments))
    return time.perf_counter() - start


def trivial_call(device: Any, round_number: int) -> float:
    count = 5000
    increment, x = jax.jit(lambda x: x + 1), jax.device_put(np.float32(0), device)

    def call_often() -> None:
        for _ in range(count):
            increment(x).block_until_ready()

    increment(x)
    return seconds(call_often) / count


def first_eager_call(device: Any, round_number: int) -> float:
    """With a shape that no cache has seen. Tracing and lowering count."""
    jax.clear_caches()
    x = jax.device_put(np.ones((17 + round_number, 40 + 3 * round_number), np.float32), device)
    return statistics.mean(seconds(op, x) for op in EAGER_OPS)


def round_trip(device: Any, round_number: int) -> float:
    """Of 16 bytes, from a compiled loop. The host gives back what it got."""
    count = 2000

    def step(_: Any, x: jax.Array) -> Any:
        if device.platform == "cpu":
            return io_callback(lambda value: value, x, x, ordered=True) + 1
        ferry.send("out", x)
        return ferry.recv("in", x) + 1

    loop, x = jax.jit(lambda x: jax.lax.fori_loop(0, count, step, x)), jax.device_put(np.zeros(4, np.float32), device)
    mailbox: list[Any] = []
    with ferry.channels(feed={"in": mailbox.pop}, collect={"out": mailbox}):
        assert np.asarray(loop(x))[0] == count
        return seconds(loop, x) / count


def main() -> None:
    devices = jax.devices("cpu")[0], jax.devices("ferry")[0]
    print(f"{'':18}{'XLA:CPU':>13}{'Ferry':>13}{'ratio':>8}")
    for measure in (trivial_call, first_eager_call, round_trip):
        rounds = [[measure(device, number) for device in devices] for number in range(ROUNDS)]
        xla, ours = 1e6 * np.median(rounds, axis=0)
        print(f"{measure.__name__:18}{xla:10.1f} µs{ours:10.1f} µs{xla / ours:7.1f}x")


if __name__ == "__main__":
    main()
