"""How a workload is declared.

Inputs are seeded, and every result is numerically stable, so two correct compilers agree within the tolerance.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Rng = np.random.Generator
Tree = Any  # arrays in lists, tuples and dictionaries
Program = tuple[Callable[..., Tree], tuple[Tree, ...]]
# The second argument multiplies the work, through a size or a trip count.
Builder = Callable[[Rng, int], Program]


@dataclass(frozen=True)
class Workload:
    name: str
    group: str
    build: Builder
    tolerance: float  # on |got - want| / |want|, in Euclidean norms, for each result
    x64: bool


WORKLOADS: dict[str, Workload] = {}


def workload(tolerance: float = 1e-4, x64: bool = False) -> Callable[[Builder], Builder]:
    """Registers a builder under its name. Its group is its module."""

    def register(build: Builder) -> Builder:
        group = build.__module__.rpartition(".")[2]
        WORKLOADS[build.__name__] = Workload(build.__name__, group, build, tolerance, x64)
        return build

    return register


def normal(rng: Rng, *shape: int, scale: float = 1.0) -> NDArray[np.float32]:
    return rng.standard_normal(shape, dtype=np.float32) * np.float32(scale)


def weight(rng: Rng, *shape: int) -> NDArray[np.float32]:
    return normal(rng, *shape, scale=float(np.prod(shape[:-1])) ** -0.5)
