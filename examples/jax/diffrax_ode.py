"""Solves two ODEs with Diffrax: predators and prey, with a gradient, and Robertson's stiff reactions.

pip install diffrax
"""

from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from beside_xla import run_on_both

jax.config.update("jax_enable_x64", True)


def populations(t: jax.Array, y: jax.Array, rates: jax.Array) -> jax.Array:
    prey, predators = y
    return jnp.stack([prey * (rates[0] - rates[1] * predators), predators * (rates[2] * prey - rates[3])])


def reactions(t: jax.Array, y: jax.Array, rates: jax.Array) -> jax.Array:
    slow, fast, fastest = rates[0] * y[0], rates[1] * y[1] * y[2], rates[2] * y[1] ** 2
    return jnp.stack([fast - slow, slow - fast - fastest, fastest])


def solve(field: Any, solver: Any, start: list[float], rates: jax.Array, end: float) -> Any:
    return diffrax.diffeqsolve(
        diffrax.ODETerm(field),
        solver,
        t0=0,
        t1=end,
        dt0=None,
        y0=jnp.array(start),
        args=rates,
        saveat=diffrax.SaveAt(ts=jnp.linspace(0, end, 100)),
        stepsize_controller=diffrax.PIDController(rtol=1e-9, atol=1e-11),
        max_steps=20_000,
    ).ys


def mean_prey(rates: jax.Array) -> Any:
    return solve(populations, diffrax.Tsit5(), [1.0, 1.0], rates, 200)[:, 0].mean()


def concentrations(rates: jax.Array) -> Any:
    return solve(reactions, diffrax.Kvaerno5(), [1.0, 0.0, 0.0], rates, 1e4)


def main() -> None:
    print("Lotka-Volterra with Tsit5, and its gradient")
    expected, found = run_on_both(jax.jit(jax.value_and_grad(mean_prey)), np.array([1.5, 1.0, 1.0, 3.0]))
    np.testing.assert_allclose(np.hstack(found), np.hstack(expected), rtol=1e-6)
    print("Robertson with Kvaerno5")
    expected, found = run_on_both(jax.jit(concentrations), np.array([0.04, 1e4, 3e7]))
    np.testing.assert_allclose(found, expected, atol=1e-6)
    print("final concentrations:", found[-1])


if __name__ == "__main__":
    main()
