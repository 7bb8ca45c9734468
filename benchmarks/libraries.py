"""Checks the workloads as shared libraries that C calls, and times them beside `ferry bench`."""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np

from benchmarks.c_caller import FERRY, FOREIGN, Caller
from benchmarks.case import Case, chosen, parser


def jit_seconds(program: Path, inputs: Path) -> float:
    return float(json.loads(subprocess.check_output([FERRY, "bench", program, "-i", inputs, "--json"]))["run_seconds"])


def main() -> int:
    arguments = parser(__doc__)
    arguments.add_argument("--emulate", action="store_true", help=f"check them for {FOREIGN} under QEMU; time nothing")
    options = arguments.parse_args()
    jax.config.update("jax_platforms", "cpu")
    print("| Workload | Library, KiB | JIT, ms | Library's time over the JIT's |\n| --- | --: | --: | --: |")
    ratios, failed = [], 0
    for workload in chosen(options.names):
        case = Case(workload)
        want = [np.asarray(x) for x in case.jitted(*case.inputs)]
        with tempfile.TemporaryDirectory() as folder:
            program, inputs = case.export(Path(folder))
            try:
                caller = Caller(program, architecture=FOREIGN) if options.emulate else Caller(program, "--cpu=native")
                case.check(caller.results(case.inputs, want), want)
            except (ValueError, RuntimeError, subprocess.CalledProcessError) as error:
                print(f"| {workload.name} | FAILED: {error} |")
                failed += 1
                continue
            count = 0 if options.emulate else options.rounds
            rounds = [(jit_seconds(program, inputs), caller.run_seconds(case.inputs)) for _ in range(count)]
            times = " |"
            if rounds:
                ratios.append(statistics.median(library / jit for jit, library in rounds))
                times = f"{statistics.median(jit for jit, _ in rounds) * 1e3:.2f} | {ratios[-1]:.2f}"
            print(f"| {workload.name} | {caller.library.stat().st_size / 1024:.0f} | {times} |", flush=True)
    if ratios:
        print(f"| **Geometric mean** | | | {statistics.geometric_mean(ratios):.2f} |")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
