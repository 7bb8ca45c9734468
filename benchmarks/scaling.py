"""Shows how Ferry's time and memory grow with ten times the work, and what a second thread gains.

It fails if the number of threads changes a bit of any result.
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


def bench(files: tuple[Path, Path], threads: int) -> tuple[dict[str, Any], list[bytes]]:
    program, inputs = files
    output = program.with_name("results.npz")
    command = [FERRY, "bench", program, "--input", inputs, "--output", output, "--threads", str(threads), "--json"]
    figures = json.loads(subprocess.check_output(list(map(str, command))))
    with np.load(output) as saved:
        return figures, [array.tobytes() for array in saved.values()]


def main() -> int:
    options = parser(__doc__).parse_args()
    print(f"| Workload | Two threads' speed over one's | Time at {SCALE}x | Temporary memory at {SCALE}x |")
    print("| --- |" + " --: |" * 3)
    failed = 0
    for workload in chosen(options.names):
        with tempfile.TemporaryDirectory() as usual, tempfile.TemporaryDirectory() as scaled:
            small, large = Case(workload).export(Path(usual)), Case(workload, SCALE).export(Path(scaled))
            speedups = []
            for _ in range(options.rounds):
                (one, one_bits), (two, two_bits) = bench(small, 1), bench(small, 2)
                speedups.append(one["run_seconds"] / two["run_seconds"])
            grown, _ = bench(large, 2)
        if one_bits != two_bits:
            print(f"| {workload.name} | FAILED: the results differ between one thread and two |")
            failed += 1
            continue
        time = grown["run_seconds"] / two["run_seconds"]
        memory = f"{two['temporary_bytes'] >> 10} to {grown['temporary_bytes'] >> 10} KiB"
        print(f"| {workload.name} | {statistics.median(speedups):.2f}x | {time:.1f}x | {memory} |", flush=True)
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
