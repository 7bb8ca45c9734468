"""Shows how Ferry's time and memory grow with ten times the work, and what a second thread gains.

The estimates are those of `ferry bench --profile`. It fails if the number of threads changes a bit of any result.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.c_caller import FERRY
from benchmarks.case import Case, chosen, parser

SCALE = 10
MANY_THREADS = 256


def bench(files: tuple[Path, Path], threads: int, *flags: str) -> tuple[dict[str, Any], list[bytes]]:
    program, inputs = files
    output = program.with_name("results.npz")
    command = [FERRY, "bench", program, "--input", inputs, "--output", output, "--threads", str(threads), "--json"]
    figures = json.loads(subprocess.check_output(list(map(str, [*command, *flags]))))
    with np.load(output) as saved:
        return figures, [array.tobytes() for array in saved.values()]


def main() -> int:
    options = parser(__doc__).parse_args()
    print(
        f"| Workload | Two threads' speed over one's | Its estimate | Time at {SCALE}x | Temporary memory at {SCALE}x "
        f"| Estimate for 16 cores at {SCALE}x | For 64 |"
    )
    print("| --- |" + " --: |" * 6)
    failed = 0
    for workload in chosen(options.names):
        with tempfile.TemporaryDirectory() as usual, tempfile.TemporaryDirectory() as scaled:
            small, large = Case(workload).export(Path(usual)), Case(workload, SCALE).export(Path(scaled))
            speedups = []
            for _ in range(options.rounds):
                (one, one_bits), (two, two_bits) = bench(small, 1), bench(small, 2)
                speedups.append(one["run_seconds"] / two["run_seconds"])
            profiled, _ = bench(small, 2, "--profile")
            grown, _ = bench(large, 2, "--profile")
            many_bits = bench(small, MANY_THREADS)[1]
        if not one_bits == two_bits == many_bits:
            print(f"| {workload.name} | FAILED: the results differ between 1, 2 and {MANY_THREADS} threads |")
            failed += 1
            continue
        time = grown["run_seconds"] / two["run_seconds"]
        memory = f"{two['temporary_bytes'] >> 10} to {grown['temporary_bytes'] >> 10} KiB"
        usual_gains, gains = (each["profile"]["estimate"]["speed_ups"] for each in (profiled, grown))
        print(
            f"| {workload.name} | {statistics.median(speedups):.2f}x | {usual_gains['2']:.2f}x | {time:.1f}x "
            f"| {memory} | {gains['16']:.1f}x | {gains['64']:.1f}x |",
            flush=True,
        )
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
