"""Times Ferry beside XLA:CPU, through JAX, and checks that they agree. Ratios are XLA's figure over Ferry's."""

import statistics
import sys
from typing import NamedTuple

import jax
import numpy as np

from benchmarks.case import Case, Compiled, chosen, parser

# Added to both sides, so that a program without temporaries has a ratio.
PAGE_BYTES = 4096


class Figures(NamedTuple):
    run: float
    compile: float
    memory: float


def measure(compiled: Compiled) -> Figures:
    return Figures(compiled.run_seconds(), compiled.compile_seconds, compiled.temporary_bytes + PAGE_BYTES)


def row(name: str, ratios: Figures, xla: Figures | None = None) -> str:
    run, compile = (f"{xla.run * 1e3:.2f}", f"{xla.compile * 1e3:.0f}") if xla else ("", "")
    return f"| {name} | {run} | {ratios.run:.2f}x | {compile} | {ratios.compile:.2f}x | {ratios.memory:.2f}x |"


def main() -> int:
    options = parser(__doc__).parse_args()
    jax.config.update("jax_platforms", "cpu,ferry")
    for platform in ("cpu", "ferry"):  # leaves start-up out of the first workload
        jax.jit(jax.nn.softmax)(jax.device_put(np.ones((99, 99), np.float32), jax.devices(platform)[0]))
    print("| Workload | XLA run, ms | Run | XLA compile, ms | Compile | Temporary memory |\n| --- |" + " --: |" * 5)
    groups: dict[str, list[Figures]] = {}
    failed = 0
    for workload in chosen(options.names):
        case = Case(workload)
        try:
            # Only once: the plugin would reuse its kernels.
            xla, ferry = case.compile("cpu"), case.compile("ferry")
            case.check(ferry.results(), xla.results())
            rounds = [(measure(xla), measure(ferry)) for _ in range(options.rounds)]
        except (ValueError, RuntimeError) as error:
            print(f"| {workload.name} | FAILED: {error} |")
            failed += 1
            continue
        ratios = Figures(*np.median([np.divide(*pair) for pair in rounds], 0))
        groups.setdefault(workload.group, []).append(ratios)
        print(row(workload.name, ratios, Figures(*np.median([pair[0] for pair in rounds], 0))), flush=True)
    for name, members in {**groups, "all": sum(groups.values(), [])}.items():
        if members:
            print(row(f"**{name}**", Figures(*map(statistics.geometric_mean, zip(*members, strict=True)))))
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
