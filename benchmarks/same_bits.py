"""Checks that the hunt's random programs give the same bits on any number of threads.

Larger pools get schedules of their own. One that lets two tasks update an element changes the order of a float sum even
where no update is lost, so two cores are enough to show it.
"""

import argparse
import hashlib
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor

from benchmarks.case import Compiled
from benchmarks.hunt.programs import Program
from benchmarks.hunt.trial import case_of

THREADS = (1, 7, 256)
SEEDS_OF_PROCESS = 100  # a new one empties JAX's caches


def digests(threads: int, seeds: range, scale: int) -> list[bytes]:
    os.environ["FERRY_NUM_THREADS"] = str(threads)
    cases = (case_of(Program.draw(seed), f"seed{seed}", scale, []) for seed in seeds)
    return [hashlib.sha256(Compiled(case, "ferry").results()[0].tobytes()).digest() for case in cases]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--scale", type=int, default=1, help="of the programs' sizes")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count)
    batches = [seeds[first : first + SEEDS_OF_PROCESS] for first in range(0, len(seeds), SEEDS_OF_PROCESS)]
    differing = 0
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        futures = [[pool.submit(digests, threads, batch, options.scale) for threads in THREADS] for batch in batches]
        for batch, runs in zip(batches, futures, strict=True):
            for seed, *each in zip(batch, *(run.result() for run in runs), strict=True):
                if others := [threads for threads, digest in zip(THREADS, each, strict=True) if digest != each[0]]:
                    print(f"seed{seed} differs between 1 thread and {others}", flush=True)
                    differing += 1
    print(f"{len(seeds)} programs, {differing} differ")
    return int(differing > 0)


if __name__ == "__main__":
    sys.exit(main())
