"""Checks Ferry's gradients of the hunt's random programs, made small and in f64, against JAX's and central differences.

Seeds are drawn until COUNT programs have a gradient in JAX. One that disagrees is printed, for a person to judge: it
may use a custom rule of JAX's, or lie on a kink.
"""

import argparse
import collections
import functools
import itertools
import math
import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.gradients import Differentiated

from .programs import Program
from .trial import case_of

TOLERANCE = 1e-7
MAX_LENGTH, MAX_ROW = 12, 128
AGREES, NO_GRADIENT = "agree", "have no gradient in JAX"


def small_program(seed: int) -> Program:
    program = Program.draw(seed)
    row = list(program.shape[1:])
    while math.prod(row) > MAX_ROW:
        row[row.index(max(row))] //= 3
    dtype = "complex128" if program.dtype.startswith("complex") else "float64"
    shape = (2 + program.shape[0] % MAX_LENGTH, *row)
    return program._replace(shape=shape, dtype=dtype, x64=True, is_differentiated=True)


def examine(seed: int, save: Path | None = None) -> str:
    log: list[str] = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = save / str(seed) if save else Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            both = Differentiated(case_of(small_program(seed), f"seed{seed}", 1, log), folder)
        except (TypeError, ValueError, NotImplementedError):
            return NO_GRADIENT
        outcome, detail = "fail", ""
        try:
            if not (error := both.error()) <= TOLERANCE:
                detail = f"off by {error:.1e}; "
            outcome = "differ from both" if detail else "differ from central differences alone"
            both.ferry("check-gradient", "--elements", "3")
            outcome = "differ from JAX alone" if detail else AGREES
        except ValueError as fault:
            detail += str(fault)
    if outcome != AGREES:
        print(f"seed{seed} ({outcome}): {detail}", *log, sep="\n    ", flush=True)
    return outcome


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench hunt.gradients", description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, help="default: from FIRST on")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--save", type=Path, metavar="DIR", help="keep the programs and their inputs")
    options = parser.parse_args()
    seeds = iter(options.seeds or itertools.count(options.first))
    outcomes: collections.Counter[str] = collections.Counter()
    while batch := list(itertools.islice(seeds, min(200, options.count - outcomes.total() + outcomes[NO_GRADIENT]))):
        # New processes, to empty JAX's caches.
        with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
            outcomes.update(pool.map(functools.partial(examine, save=options.save), batch))
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    return int(outcomes["fail"] + outcomes["differ from both"] > 0)


if __name__ == "__main__":
    sys.exit(main())
