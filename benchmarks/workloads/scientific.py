"""Simulation and statistics in f64 and complex128."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental.ode import odeint

from .registry import Program, Rng, Tree, workload


@workload(1e-12, x64=True)
def odd_matmul_f64(rng: Rng, scale: int) -> Program:
    return (lambda a, b: a @ b.T), (rng.normal(size=(517 * scale, 389)), rng.normal(size=(611, 389)))


@workload(1e-8, x64=True)
def adaptive_ode_batch(rng: Rng, scale: int) -> Program:
    def van_der_pol(y: Array, _: Array, damping: Array) -> Array:
        return jnp.stack([y[1], damping * (1 - y[0] ** 2) * y[1] - y[0]])

    def solve(y: Array, damping: Array) -> Tree:
        return odeint(van_der_pol, y, jnp.linspace(0, 5, 10), damping)

    return jax.vmap(solve), (rng.normal(size=(256 * scale, 2)), rng.uniform(1, 2, 256 * scale))


@workload(1e-10, x64=True)
def wave_equation_3d(rng: Rng, scale: int) -> Program:
    def step(_: Array, state: tuple[Array, Array]) -> Tree:
        now, before = state
        around = sum(jnp.roll(now, shift, axis) for shift in (1, -1) for axis in range(3))
        return 2 * now - before + 0.1 * (around - 6 * now), now

    return (lambda u: lax.fori_loop(0, 10 * scale, step, (u, u))[0]), (rng.normal(size=(64, 64, 64)),)


@workload(1e-10, x64=True)
def split_step_schrodinger(rng: Rng, scale: int) -> Program:
    def evolve(wave: Array, potential: Array) -> Tree:
        def step(_: Array, wave: Array) -> Array:
            spectrum = jnp.fft.fft(wave * jnp.exp(-0.01j * potential))
            return jnp.fft.ifft(spectrum * jnp.exp(-1j * jnp.fft.fftfreq(len(wave)) ** 2))

        return lax.fori_loop(0, 100 * scale, step, wave)

    return evolve, (rng.normal(size=1024) + 1j * rng.normal(size=1024), rng.normal(size=1024))


@workload(1e-10, x64=True)
def hidden_markov_gradient(rng: Rng, scale: int) -> Program:
    def log_likelihood(transition: Array, emissions: Array) -> Array:
        def step(belief: Array, emission: Array) -> Tree:
            return jax.nn.logsumexp(belief[:, None] + transition, 0) + emission, None

        return jax.nn.logsumexp(lax.scan(step, jnp.zeros(32), emissions)[0])

    return jax.grad(log_likelihood), (rng.normal(size=(32, 32)), rng.normal(size=(500 * scale, 32)))


@workload(1e-10, x64=True)
def least_squares(rng: Rng, scale: int) -> Program:
    def fit(design: Array, observed: Array) -> Tree:
        return jnp.linalg.solve(design.T @ design, design.T @ observed)

    return fit, (rng.normal(size=(2000 * scale, 300)), rng.normal(size=2000 * scale))


@workload(1e-10, x64=True)
def particle_deposit(rng: Rng, scale: int) -> Program:
    def deposit(position: Array, charge: Array) -> Array:
        cell = jnp.floor(position * 128).astype(jnp.int32)
        return jnp.zeros((128, 128)).at[cell[:, 0], cell[:, 1]].add(charge).ravel().cumsum()

    return deposit, (rng.random((300_000 * scale, 2)), rng.random(300_000 * scale))


@workload(1e-10, x64=True)
def option_prices(rng: Rng, scale: int) -> Program:
    def price(spot: Array, strike: Array, years: Array) -> Array:
        spread = 0.3 * jnp.sqrt(years)
        d = (jnp.log(spot / strike) + 0.065 * years) / spread
        return spot * jax.scipy.stats.norm.cdf(d) - strike * jnp.exp(-0.02 * years) * jax.scipy.stats.norm.cdf(
            d - spread
        )

    return price, tuple(np.exp(rng.normal(0, 0.3, (3, 300_000 * scale))))
