"""Times one library of the embedder example, for any batch and length, over libraries for one shape each.

Its packages are not among the tests': see docs/deploy.md.
"""

import itertools
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import ferry
import numpy as np
import torch

from examples.deploy.export_embedder import Embedder

BATCHES, LENGTHS = (1, 16), (7, 33, 128, 500)
MEASURING_SECONDS, MIN_ROUNDS = 3, 7


def ratio(dynamic: Callable[[object], object], fixed: Callable[[object], object], tokens: object) -> float:
    """The median over pairs of calls, which meet the same load of the machine."""
    ratios: list[float] = []
    end = time.perf_counter() + MEASURING_SECONDS
    while len(ratios) < MIN_ROUNDS or time.perf_counter() < end:
        times = []
        for model in (dynamic, fixed):
            model(tokens)  # brings its weights into the cache, and lets the other's threads fall asleep
            start = time.perf_counter()
            model(tokens)
            times.append(time.perf_counter() - start)
        ratios.append(times[0] / times[1])
    return statistics.median(ratios)


def main() -> None:
    embedder = Embedder().eval()
    sizes = {0: torch.export.Dim("batch", max=16), 1: torch.export.Dim("length", max=512)}
    with tempfile.TemporaryDirectory() as folder:

        def library(name: str, shape: tuple[int, int], **options: object) -> ferry.Model:
            path = Path(folder, f"lib{name}.so")
            program = torch.export.export(embedder, (torch.ones(shape, dtype=torch.int64),), **options)
            ferry.compile(program, path, cpu="native")
            return ferry.load(path)

        dynamic = library("dynamic", (2, 8), dynamic_shapes=[sizes])
        for shape in itertools.product(BATCHES, LENGTHS):
            fixed = library("fixed_{}_{}".format(*shape), shape)
            tokens = np.random.default_rng(0).integers(1000, 20000, shape)
            print(f"batch {shape[0]:2}, length {shape[1]:3}: {ratio(dynamic, fixed, tokens):.2f}", flush=True)


if __name__ == "__main__":
    main()
