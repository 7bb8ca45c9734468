"""A random program as data, which can be traced at any size and made smaller."""

import math
import random
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from numpy.typing import NDArray

from . import arrays, control
from .tracing import RULES, WIDTHS, Input, Scope, Step

__all__ = ["Program", "arrays", "control"]

MAX_DEPTH = 3
MAX_ROW = 2**15
MAX_TRIPS = 1500  # XLA's own time is quadratic in some loops
# How far the values between the steps may outgrow the input.
MAX_GROWTH = 4


def draw_steps(rng: random.Random, depth: int) -> tuple[Step, ...]:
    names = [name for name, rule in RULES.items() if depth < MAX_DEPTH or not rule.has_body]
    count = rng.choice([1, 2, 2, 3] if depth == 0 else [1, 1, 2])
    return tuple(
        Step(name, rng.getrandbits(32), draw_steps(rng, depth + 1) if RULES[name].has_body else ())
        for name in rng.choices(names, [RULES[name].weight for name in names], k=count)
    )


def loops_over_rows(steps: tuple[Step, ...]) -> bool:
    return any(RULES[step.name].loops_over_rows or loops_over_rows(step.body) for step in steps)


def simpler(steps: tuple[Step, ...]) -> Iterator[tuple[Step, ...]]:
    for number, step in enumerate(steps):
        unwrapped = [step.body, *((step._replace(body=body),) for body in simpler(step.body))] if step.body else []
        for replacement in [(), *unwrapped]:
            yield steps[:number] + replacement + steps[number + 1 :]


class Program(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    x64: bool
    first_axis: int  # where the input has it
    captures: bool  # whether the steps' own arrays are constants of the program, and not arguments
    steps: tuple[Step, ...]
    is_differentiated: bool = False

    @staticmethod
    def draw(seed: int) -> "Program":
        rng = random.Random(seed)
        steps, x64 = draw_steps(rng, 0), rng.random() < 0.15
        size = round(2 ** rng.uniform(13, 19))
        row: list[int] = []
        for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 3, 3])):
            row.append(rng.choice([width for width in WIDTHS if width * math.prod(row) <= min(MAX_ROW, size // 2)]))
        rng.shuffle(row)
        length = min(size // math.prod(row), MAX_TRIPS) if loops_over_rows(steps) else size // math.prod(row)
        length = rng.choice([length, 2 ** int(math.log2(length)), length // 10 * 10 or length])
        dtype = rng.choice(arrays.X64_TYPES if x64 else arrays.TYPES)
        first_axis = rng.randrange(len(row) + 1) if rng.random() < 0.2 else 0
        return Program((length, *row), dtype, x64, first_axis, rng.random() < 0.15, steps)

    def simpler(self) -> Iterator["Program"]:
        yield from (self._replace(steps=steps) for steps in simpler(self.steps) if steps)
        if self.first_axis:
            yield self._replace(first_axis=0)
        if self.captures:
            yield self._replace(captures=False)

    def build(self, scale: int, log: list[str]) -> tuple[Callable[..., Array], tuple[Any, ...]]:
        """A function and its arguments. `log` gets a line for each step."""
        shape = list(self.shape[1:])
        shape.insert(self.first_axis, self.shape[0] * scale)
        x = Input(0, tuple(shape), self.dtype, 1 if jnp.issubdtype(self.dtype, jnp.inexact) else 100).draw()

        def run(x: Array, fetch: Callable[[Input], Array], log: list[str]) -> Array:
            max_row = max(MAX_GROWTH * math.prod(self.shape[1:]), 2**18 // self.shape[0])
            return Scope(fetch, log, max_row, is_differentiated=self.is_differentiated).run(
                self.steps, jnp.moveaxis(x, self.first_axis, 0)
            )

        inputs: dict[Input, NDArray[Any]] = {}

        def note(wanted: Input) -> Array:
            if wanted not in inputs:
                inputs[wanted] = wanted.draw()
            return jnp.zeros(wanted.shape, wanted.dtype)

        log.append(f"input {self.dtype}{shape}{', with captured arrays' * self.captures}")
        jax.eval_shape(lambda x: run(x, note, log), x)
        if self.captures:
            return lambda x: run(x, lambda wanted: jnp.asarray(inputs[wanted]), []), (x,)
        return lambda x, given: run(x, dict(zip(inputs, given, strict=True)).__getitem__, []), (x, [*inputs.values()])
