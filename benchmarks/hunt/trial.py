"""Measures one random program on both compilers."""

import math
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from benchmarks.case import Case, Compiled
from benchmarks.workloads import Workload

from .programs import Program

SCALE = 10
# Work grows by SCALE, or a logarithm more. The rest is for arrays that leave the caches.
MAX_GROWTH = 4 * SCALE
# An array that leaves them for main memory can cost more, but levels off. A square grows fourfold with each doubling.
MAX_GROWTH_OF_DOUBLE = 3
DOUBLINGS = 2
MAX_TEMPORARY_BYTES = 12 << 30  # more counts as too fast, since it may not fit the machine
MIN_XLA_SECONDS = 50e-6  # below this, JAX's dispatch is most of the time
TURN_SECONDS, MAX_TURNS = 0.015, 8


def jittered(x: jax.Array) -> NDArray[Any]:
    if not jnp.issubdtype(x.dtype, jnp.inexact):
        return np.asarray(x)
    noise = np.random.default_rng(0).standard_normal(x.size).reshape(x.shape)
    last_place = float(jnp.spacing(jnp.ones((), x.real.dtype)))
    return np.asarray(np.asarray(x) * (1 + 2 * last_place * noise), x.dtype)


def best_seconds(compiled: Compiled) -> float:
    best, end = math.inf, time.perf_counter() + TURN_SECONDS
    while (start := time.perf_counter()) < end:
        compiled.run()
        best = min(best, time.perf_counter() - start)
    return best


def settled_ratio(first: Compiled, second: Compiled, is_fine: Callable[[float], bool]) -> tuple[float, float]:
    """Both one's best times. Noise only ever adds time, so they take more turns while their ratio looks bad."""
    best = (math.inf, math.inf)
    for turn in range(MAX_TURNS):
        best = (min(best[0], best_seconds(first)), min(best[1], best_seconds(second)))
        if turn > 0 and (is_fine(best[0] / best[1]) or turn * sum(best) > 0.5):
            break
    return best


def case_of(program: Program, name: str, scale: int, log: list[str]) -> Case:
    jax.config.update("jax_platforms", "cpu,ferry")
    jax.config.update("jax_enable_x64", program.x64)
    return Case(Workload(name, "hunt", lambda _rng, _scale: program.build(scale, log), 0, program.x64))


class Trial:
    """One program, and what is measured of it."""

    def __init__(self, program: Program, name: str) -> None:
        self.program, self.name = program, name
        self.log: list[str] = []
        self.case = case_of(program, name, 1, self.log)
        self.xla, self.ferry = Compiled(self.case, "cpu"), Compiled(self.case, "ferry")
        self.xla_seconds, seconds = settled_ratio(self.xla, self.ferry, lambda ratio: ratio > 1)
        self.ratio = self.xla_seconds / seconds

    def loses(self, below: float) -> bool:
        return self.ratio < below and self.xla_seconds > MIN_XLA_SECONDS

    def growth(self) -> float:
        """To SCALE times the size, or 0 if that is too much but levels off as the size doubles."""

        def factor(larger: Compiled, smaller: Compiled, limit: float) -> float:
            seconds = settled_ratio(larger, smaller, lambda ratio: ratio < limit)
            return seconds[0] / seconds[1]

        large = Compiled(case_of(self.program, self.name, SCALE, []), "ferry")
        if large.temporary_bytes > MAX_TEMPORARY_BYTES:
            return math.inf
        if (growth := factor(large, self.ferry, MAX_GROWTH)) <= MAX_GROWTH:
            return growth
        for scale in (SCALE << doubling for doubling in range(1, DOUBLINGS + 1)):
            half, large = large, Compiled(case_of(self.program, self.name, scale, []), "ferry")
            if large.temporary_bytes > MAX_TEMPORARY_BYTES:
                break
            further = factor(large, half, MAX_GROWTH_OF_DOUBLE)
            print(f"{self.name} grows {growth:.0f}-fold, and {further:.1f}-fold on doubling to {scale}", flush=True)
            if further <= MAX_GROWTH_OF_DOUBLE:
                return 0
        return growth

    def disagrees(self) -> bool:
        """In a fifth of the elements, and by far more than XLA's result moves when the inputs' last bits do."""
        got, want, moved = (
            np.nan_to_num(results[0].astype(complex))
            for results in (self.ferry.results(), self.xla.results(), self.xla.results(jittered))
        )
        tolerance = 0.3 if any("f16" in line for line in self.log) else 0.02
        bound = tolerance * (np.abs(want) + np.abs(want).mean()) + 30 * np.abs(moved - want).mean()
        return bool(np.mean(np.abs(got - want) > bound) > 0.2)

    def reduced(self, is_faulty: Callable[["Trial"], bool]) -> "Trial":
        for program in self.program.simpler():
            if is_faulty(trial := Trial(program, self.name)):
                return trial.reduced(is_faulty)
        return self
