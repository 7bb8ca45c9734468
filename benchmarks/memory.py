"""Compares the memory that a call takes at its peak in Ferry and in XLA:CPU: above 1, Ferry takes more.

It is the size of the inputs, plus how far the resident memory of a new process rises in its first calls. That takes in
results, temporaries, each thread's scratch and what the allocator adds, but not code.
"""

import ctypes
import multiprocessing
import re
import statistics
from pathlib import Path

import jax

from benchmarks.case import Case, chosen, parser

CALLS = 3
RESET_PEAK = "5"  # for /proc/PID/clear_refs


def status_bytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())[0]) << 10


def peak_bytes(name: str, platform: str) -> int:
    jax.config.update("jax_platforms", "cpu,ferry")
    case = Case(next(chosen([name])))
    compiled = case.compile(platform)
    # What the compiler has freed would otherwise serve the calls unseen.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text(RESET_PEAK)
    before = status_bytes("RssAnon")
    for _ in range(CALLS):
        compiled.run()
    return status_bytes("VmHWM") - status_bytes("RssFile") - before + sum(int(x.nbytes) for x in case.inputs)


def main() -> None:
    options = parser(__doc__).parse_args()
    print("| Workload | XLA, MiB | Ferry, MiB | Ratio |\n| --- | --: | --: | --: |")
    ratios = []
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for workload in chosen(options.names):
            xla, ferry = (
                statistics.median(pool.apply(peak_bytes, (workload.name, platform)) for _ in range(options.rounds))
                for platform in ("cpu", "ferry")
            )
            ratios.append(ferry / xla)
            print(f"| {workload.name} | {xla / 2**20:.1f} | {ferry / 2**20:.1f} | {ratios[-1]:.2f} |", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}")


if __name__ == "__main__":
    main()
