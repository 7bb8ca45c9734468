"""A workload as compilers see it, and how the benchmarks choose, check and time one."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from benchmarks.workloads import WORKLOADS, Workload

Arrays = Sequence[NDArray[Any]]

MEASURING_SECONDS = 0.4
MIN_CALLS = 5


class Case:
    """A function of flat arrays, and its inputs."""

    def __init__(self, workload: Workload, scale: int = 1) -> None:
        function, arguments = workload.build(np.random.default_rng(0), scale)
        self.workload = workload
        self.inputs, tree = jax.tree.flatten(arguments)
        self.function = lambda *flat: jax.tree.leaves(function(*jax.tree.unflatten(tree, flat)))
        self.jitted = jax.jit(self.function, keep_unused=True)

    def compile(self, platform: str) -> "Compiled":
        jax.clear_caches()
        return Compiled(self, platform)

    def export(self, folder: Path) -> tuple[Path, Path]:
        """Saves the program and its inputs for the ferry command."""
        program, inputs = folder / f"{self.workload.name}.mlir", folder / f"{self.workload.name}.npz"
        program.write_text(jax.export.export(self.jitted, platforms=["ferry"])(*self.inputs).mlir_module())
        np.savez(inputs, *self.inputs)
        return program, inputs

    def check(self, got: Arrays, want: Arrays) -> None:
        for number, (g, w) in enumerate(zip(got, want, strict=True)):
            if (g.shape, g.dtype) != (w.shape, w.dtype):
                raise ValueError(f"result {number} is {g.dtype}{list(g.shape)}, not {w.dtype}{list(w.shape)}")
            error = np.linalg.norm(g.astype(complex) - w.astype(complex)) / np.linalg.norm(w.astype(complex))
            if not error <= (0 if w.dtype.kind in "biu" else self.workload.tolerance):
                raise ValueError(f"result {number} is off by {error:.1e}")


class Compiled:
    """A case that is compiled for one of JAX's platforms."""

    def __init__(self, case: Case, platform: str) -> None:
        self._inputs = jax.device_put(case.inputs, jax.devices(platform)[0])
        lowered = case.jitted.lower(*self._inputs)
        start = time.perf_counter()
        self._executable = lowered.compile()
        self.compile_seconds = time.perf_counter() - start
        memory: Any = self._executable.memory_analysis()
        self.temporary_bytes: int = memory.temp_size_in_bytes

    def results(self, change: Callable[[jax.Array], Any] = lambda x: x) -> Arrays:
        return [np.asarray(x) for x in self._executable(*(jax.device_put(change(x), x.sharding) for x in self._inputs))]

    def run(self) -> None:
        jax.block_until_ready(self._executable(*self._inputs))

    def run_seconds(self) -> float:
        return median_seconds(self.run)


def median_seconds(call: Callable[[], object]) -> float:
    call()
    times: list[float] = []
    while len(times) < MIN_CALLS or sum(times) < MEASURING_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def parser(description: str | None) -> argparse.ArgumentParser:
    groups = {workload.group for workload in WORKLOADS.values()}

    def known(name: str) -> str:
        if name not in groups and name not in WORKLOADS:
            raise argparse.ArgumentTypeError(f"{name} is none of {', '.join([*sorted(groups), *WORKLOADS])}")
        return name

    result = argparse.ArgumentParser(description=description)
    result.add_argument("names", nargs="*", type=known, metavar="WORKLOAD|GROUP", help="default: all")
    result.add_argument("--rounds", type=int, default=3, help="the rivals take turns, and the median round counts")
    return result


def chosen(names: Sequence[str]) -> Iterator[Workload]:
    """Sets JAX to each workload's precision before it yields the workload."""
    for workload in WORKLOADS.values():
        if not names or workload.name in names or workload.group in names:
            jax.config.update("jax_enable_x64", workload.x64)
            yield workload
