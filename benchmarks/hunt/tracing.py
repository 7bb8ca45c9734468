"""What a step of a random program is, and what it may ask for while JAX traces it."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

T = TypeVar("T")


class Step(NamedTuple):
    """The seed fixes the step's choices, so that they survive the removal of other steps."""

    name: str
    seed: int
    body: tuple["Step", ...] = ()


class Input(NamedTuple):
    seed: int
    shape: tuple[int, ...]
    dtype: str
    spread: float  # the deviation of floats, or the bound of integers

    def draw(self) -> NDArray[Any]:
        rng, dtype = np.random.default_rng(self.seed), jnp.dtype(self.dtype)
        if not jnp.issubdtype(dtype, jnp.inexact):
            return np.asarray(rng.integers(0, int(self.spread), self.shape)).astype(dtype)
        real, imaginary = (self.spread * rng.standard_normal(self.shape, np.float32) for _ in range(2))
        return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


@dataclass
class Scope:
    """Every step keeps its value's first axis, and does work in proportion to it. That axis is the one that grows."""

    fetch: Callable[[Input], Array]
    log: list[str]
    max_row: int  # elements behind each index of the first axis
    depth: int = 0
    is_differentiated: bool = False
    body: tuple[Step, ...] = ()
    rng: random.Random = field(default_factory=random.Random)
    choices: list[object] = field(default_factory=list)

    def pick(self, options: Sequence[T]) -> T:
        self.choices.append(choice := self.rng.choice(options))
        return choice

    def width(self, others: int) -> int:
        """A size for an axis of a row whose other axes have `others` elements."""
        return self.pick([size for size in WIDTHS if size * others <= self.max_row] or [1])

    def floats(self, shape: Sequence[int], like: Array, fan_in: int = 1) -> Array:
        """Or small integers, if `like` has those."""
        spread = fan_in**-0.5 if jnp.issubdtype(like.dtype, jnp.inexact) else 4
        return self.fetch(Input(self.rng.getrandbits(32), tuple(shape), like.dtype.name, spread))

    def indices(self, shape: Sequence[int], bound: int) -> Array:
        return self.fetch(Input(self.rng.getrandbits(32), tuple(shape), "int32", bound))

    def run(self, steps: Sequence[Step], x: Array) -> Array:
        for step in steps:
            x = x if x.ndim else x[None]
            own = replace(self, depth=self.depth + 1, body=step.body, rng=random.Random(step.seed), choices=[])
            self.log.append("")
            line, before = len(self.log) - 1, jax.typeof(x).str_short(short_dtypes=True)
            x = RULES[step.name].apply(own, x)
            self.log[line] = f"{'  ' * self.depth}{step.name} of {before}: {', '.join(map(str, own.choices))}"
        return x

    def inside(self, is_differentiated: bool = False) -> Callable[[Array], Array]:
        """The step's body, for the whole value."""
        scope = replace(self, is_differentiated=self.is_differentiated or is_differentiated)
        return lambda value: scope.run(self.body, value)

    def on_rows(self, x: Array) -> Callable[[Array], Array]:
        """The step's body, for one row of `x`."""
        scope = replace(self, max_row=max(1, self.max_row // (x.shape[1] if x.ndim > 1 else 1)))
        return lambda row: scope.run(self.body, row)


WIDTHS = [1, 2, 3, 4, 5, 8, 10, 16, 17, 28, 32, 50, 64, 100, 128, 200, 256, 384, 512, 1000]

Apply = Callable[[Scope, Array], Array]


class Rule(NamedTuple):
    apply: Apply
    weight: float
    has_body: bool
    loops_over_rows: bool


RULES: dict[str, Rule] = {}


def rule(weight: float = 1, has_body: bool = False, loops_over_rows: bool = False) -> Callable[[Apply], Apply]:
    def add(apply: Apply) -> Apply:
        RULES[apply.__name__] = Rule(apply, weight, has_body, loops_over_rows)
        return apply

    return add


def row_size(x: Array) -> int:
    return math.prod(x.shape[1:])


def with_rank(x: Array, rank: int) -> Array:
    """Merges the last axes, or splits the last one as evenly as it can be."""
    x = x.reshape(*x.shape[: rank - 1], -1) if x.ndim > rank else x
    while x.ndim < rank:
        last = x.shape[-1] if x.ndim > 1 else 1
        part = max(size for size in range(1, math.isqrt(last) + 1) if last % size == 0)
        x = x.reshape(*x.shape[:-1], part, -1) if x.ndim > 1 else x[:, None]
    return x


def inexact(x: Array) -> Array:
    return x if jnp.issubdtype(x.dtype, jnp.inexact) else x.astype(jnp.float32) / 16


def ordered(x: Array) -> Array:
    return x.real if x.dtype.kind == "c" else x


def real(x: Array) -> Array:
    return ordered(inexact(x))


def wide(x: Array) -> Array:
    """In a type that LAPACK has."""
    return x.astype(jnp.promote_types(inexact(x).dtype, jnp.float32))


def fitted(y: Array, x: Array) -> Array:
    """`y` in the type and shape of `x`, whose first axis it shares."""
    y = (y if x.dtype.kind == "c" else ordered(y)).astype(x.dtype)
    if y.shape == x.shape or y.size == x.size:
        return y.reshape(x.shape)
    return x + y.reshape(*x.shape[:1], -1).sum(-1, x.dtype).reshape(x.shape[:1] + (1,) * (x.ndim - 1))
