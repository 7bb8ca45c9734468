"""Exports the programs that the C examples call.

  PYTHONPATH=.:integrations/python ./dev python examples/aot/export.py

It writes text, to be read. A project of your own can pass the export straight to `ferry.compile`.
"""

import re
from collections.abc import Callable
from pathlib import Path

import ferry
import jax
import jax.numpy as jnp
import numpy as np

from examples.digits.train import SIZE, read_digits

State = tuple[jax.Array, jax.Array, jax.Array]

FOLDER = Path(__file__).parent
WEIGHTS = dict(np.load(FOLDER.parent / "digits/weights.npz"))
# Each half unit of time, from a simulation with the rates 1.1, 0.4, 0.3 and 0.8.
CENSUS = np.array(
    [
        [2.855, 0.961],
        [4.05, 1.077],
        [5.475, 1.473],
        [6.493, 2.454],
        [5.816, 4.256],
        [3.607, 5.816],
        [1.905, 5.815],
        [1.128, 4.852],
    ],
    np.float32,
)


def digit(image: jax.Array) -> dict[str, jax.Array]:
    """The weights are no argument, so they become part of the program."""
    return {name: batch[0] for name, batch in read_digits(WEIGHTS, image[None]).items()}


def controller(period: jax.Array) -> None:
    """Holds a pendulum upright: cancels gravity, and adds a PID term with a filtered derivative."""

    def step(state: State) -> State:
        last_angle, speed, integral = state
        angle = ferry.recv("angle", period)
        speed += 0.5 * ((angle - last_angle) / period - speed)
        integral += angle * period
        ferry.send("torque", -9.81 * jnp.sin(angle) - 75 * angle - 15 * speed - 125 * integral)
        return angle, speed, integral

    jax.lax.while_loop(lambda _: True, step, (ferry.recv("angle", period), jnp.zeros(()), jnp.zeros(())))


def misfit(rates: jax.Array) -> jax.Array:
    """How far Lotka and Volterra's hares and lynxes, with these four rates, stray from a census. It has no gradient."""

    def slope(counts: jax.Array) -> jax.Array:
        hares, lynxes = counts
        return jnp.stack([hares * (rates[0] - rates[1] * lynxes), lynxes * (rates[2] * hares - rates[3])])

    def step(_: int, counts: jax.Array, h: float = 0.05) -> jax.Array:
        first = slope(counts)
        second = slope(counts + h / 2 * first)
        third = slope(counts + h / 2 * second)
        return counts + h / 6 * (first + 2 * second + 2 * third + slope(counts + h * third))

    def season(counts: jax.Array, seen: jax.Array) -> tuple[jax.Array, jax.Array]:
        counts = jax.lax.fori_loop(0, 10, step, counts)
        return counts, ((counts - seen) ** 2).sum()

    return jax.lax.scan(season, jnp.float32([2, 1]), jnp.asarray(CENSUS))[1].sum()


def save(function: Callable[[jax.Array], object], parameter: str, shape: tuple[int, ...]) -> None:
    """Keeps the parameter's name, but none of the paths that come with JAX's debug information."""
    traced = jax.jit(function).trace(jax.ShapeDtypeStruct(shape, np.float32))
    text = traced.lower(lowering_platforms=("ferry",)).as_text()
    text = re.sub(r"%arg\d+: tensor<\w+>", rf'\g<0> loc("{parameter}")', text, count=1)
    (FOLDER / f"{function.__name__}.mlir").write_text(text)


if __name__ == "__main__":
    save(digit, "image", (SIZE, SIZE))
    save(controller, "period", ())
    save(misfit, "rates", (4,))
