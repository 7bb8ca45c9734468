"""Hunts for cliffs: times seeded random programs beside XLA:CPU, and at ten times their size.

A program that loses, grows too fast or disagrees is printed, after it has been cut down to the steps that cause that.
Ratios are XLA's time over Ferry's. A disagreement is for a person to judge, since a random program may cancel.
"""

import argparse
import multiprocessing
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path
from typing import Any

from jax.errors import JaxRuntimeError

from .examine import CLIFF, LEVEL, Outcome, examine, run_on_ferry_alone


class Worker:
    """A process that is replaced when it dies, and now and then to empty JAX's caches."""

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=100)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return self._pool.submit(function, *arguments).result()
        except BrokenExecutor:
            self._start()
            raise


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev hunt", description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, help="default: COUNT seeds from FIRST on")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--keep-whole", action="store_true", help="do not cut programs down")
    parser.add_argument("--one-size", action="store_true", help="do not measure growth")
    parser.add_argument("--save", type=Path, metavar="DIR", help="write what is printed, for `ferry bench --profile`")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    worker = Worker()
    outcomes: list[Outcome] = []
    for seed in options.seeds or range(options.first, options.first + options.count):
        try:
            outcomes.append(worker.call(examine, seed, options))
        except (BrokenExecutor, JaxRuntimeError) as error:
            print(f"seed{seed} is left out, unless Ferry alone fails too: {error}", flush=True)
            worker.call(run_on_ferry_alone, seed)
    ratios, *counts = zip(*outcomes, strict=True)
    cliffs, growing, disagreeing = map(sum, counts)
    level = sum(ratio >= LEVEL for ratio in ratios) / len(ratios)
    print(f"{len(ratios)} programs: geometric mean {statistics.geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x")
    print(
        f"{level:.1%} at {LEVEL}x or better, {cliffs} under {CLIFF}x, {growing} grow too fast, {disagreeing} disagree"
    )
    return int(cliffs + growing > 0 or level < 0.99)


if __name__ == "__main__":
    sys.exit(main())
