"""Many steps of small work, as in simulation, filtering and sampling."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .registry import Program, Rng, Tree, normal, weight, workload


@workload(1e-3)
def rk4_oscillator(rng: Rng, scale: int) -> Program:
    def slope(y: Array) -> Array:
        return jnp.stack([y[1], -jnp.sin(y[0]) - 0.05 * y[1]])

    def step(y: Array, _: None) -> Tree:
        a = slope(y)
        b = slope(y + 0.0005 * a)
        c = slope(y + 0.0005 * b)
        y = y + 0.001 / 6 * (a + 2 * b + 2 * c + slope(y + 0.001 * c))
        return y, y

    return (lambda y: lax.scan(step, y, length=20_000 * scale)[1]), (np.array([1, 0], np.float32),)


@workload(1e-3)
def reservoir_calibration(rng: Rng, scale: int) -> Program:
    """A chain of 24 scalar stores, fitted to a series: hundreds of scalar ops a step."""

    def loss(rates: list[Array], rain: Array) -> Tree:
        def step(levels: list[Array], inflow: Array) -> Tree:
            after = []
            for level, rate in zip(levels, rates, strict=True):
                outflow = jax.nn.sigmoid(rate) * level / (1 + level)
                after.append(level + inflow - outflow)
                inflow = outflow
            return after, inflow

        return (lax.scan(step, [jnp.float32(1)] * len(rates), rain)[1] ** 2).sum()

    arguments = list(normal(rng, 24)), np.abs(normal(rng, 600 * scale, scale=0.2))
    return (lambda rates, rain: jnp.stack(jax.grad(loss)(rates, rain))), arguments


@workload(1e-3)
def kalman_filter(rng: Rng, scale: int) -> Program:
    def run(a: Array, h: Array, observations: Array) -> Tree:
        def step(state: Tree, z: Array) -> Tree:
            x, p = a @ state[0], a @ state[1] @ a.T + 0.01 * jnp.eye(8)
            factor = jax.scipy.linalg.cho_factor(h @ p @ h.T + jnp.eye(4), lower=True)
            gain = jax.scipy.linalg.cho_solve(factor, h @ p).T
            x = x + gain @ (z - h @ x)
            return (x, p - gain @ h @ p), x

        return lax.scan(step, (jnp.zeros(8), jnp.eye(8)), observations)[1]

    return run, (0.7 * weight(rng, 8, 8), weight(rng, 4, 8), normal(rng, 2000 * scale, 4))


@workload(1e-3)
def lstm_gradient(rng: Rng, scale: int) -> Program:
    def loss(w: Array, inputs: Array) -> Tree:
        def step(state: Tree, x: Array) -> Tree:
            i, f, g, o = jnp.split(jnp.concatenate([x, state[0]], -1) @ w, 4, -1)
            c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        return (lax.scan(step, (jnp.zeros((4, 32)),) * 2, inputs)[1] ** 2).sum()

    return jax.grad(loss), (weight(rng, 48, 128), normal(rng, 500 * scale, 4, 16))


@workload(1e-3)
def langevin_sampler(rng: Rng, scale: int) -> Program:
    def sample(x: Array, y: Array, seed: Array) -> Tree:
        def log_density(w: Array) -> Array:
            return -jax.nn.softplus(-y * (x @ w)).sum() - 0.5 * w @ w

        def step(w: Array, key: Array) -> Tree:
            w = w + 0.002 * jax.grad(log_density)(w) + 0.063 * jax.random.normal(key, w.shape)
            return w, w

        return lax.scan(step, jnp.zeros(10), jax.random.split(jax.random.key(seed), 3000 * scale))[1]

    return sample, (normal(rng, 200, 10), np.sign(normal(rng, 200)), np.uint32(3))


@workload()
def viterbi_decode(rng: Rng, scale: int) -> Program:
    def decode(transition: Array, emissions: Array) -> Tree:
        def forward(score: Array, emission: Array) -> Tree:
            paths = score[:, None] + transition
            return paths.max(0) + emission, paths.argmax(0)

        score, parents = lax.scan(forward, jnp.zeros(16), emissions)
        return lax.scan(lambda state, parent: (parent[state], state), score.argmax(), parents, reverse=True)[1]

    return decode, (np.round(normal(rng, 16, 16) * 64), np.round(normal(rng, 5000 * scale, 16) * 64))


@workload()
def heat_stencil(rng: Rng, scale: int) -> Program:
    def step(_: Array, u: Array) -> Array:
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        return u.at[1:-1, 1:-1].add(0.2 * (around - 4 * u[1:-1, 1:-1]))

    return (lambda u: lax.fori_loop(0, 200 * scale, step, u)), (normal(rng, 256, 256),)


@workload(1e-3)
def conjugate_gradient(rng: Rng, scale: int) -> Program:
    def apply(u: Array) -> Array:
        return 2.01 * u - jnp.roll(u, 1) - jnp.roll(u, -1)

    def solve(b: Array) -> Tree:
        return jax.scipy.sparse.linalg.cg(apply, b, tol=0.0, maxiter=150)[0]

    return solve, (normal(rng, 4096 * scale),)
