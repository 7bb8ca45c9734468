"""Times the gradient that Ferry makes of each workload beside JAX's own, both compiled by Ferry, and checks it.

The function is the first result's product with fixed random weights, and so on for the others. It is differentiated by
every float input. Ratios are the time of Ferry's gradient over that of JAX's: below 1, Ferry's is faster.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.c_caller import FERRY
from benchmarks.case import Arrays, Case, chosen, parser


def is_inexact(x: Any) -> bool:
    return bool(jnp.issubdtype(x.dtype, jnp.inexact))


class Differentiated:
    """A scalar function of a case's results, in files for the ferry command."""

    def __init__(self, case: Case, folder: Path) -> None:
        self.folder = folder
        self.numbers = [number for number, x in enumerate(case.inputs) if is_inexact(x)]
        results = [x for x in jax.eval_shape(case.function, *case.inputs) if is_inexact(x)]
        if not self.numbers or not results:
            raise TypeError("it has no float input or result")
        rng = np.random.default_rng(0)
        self.inputs = [*case.inputs, *(rng.standard_normal(x.shape).astype(x.dtype) for x in results)]

        def loss(*inputs: jax.Array) -> jax.Array:
            arrays = [x for x in case.jitted(*inputs[: len(case.inputs)]) if is_inexact(x)]
            products = ((x * weight).real for x, weight in zip(arrays, inputs[len(case.inputs) :], strict=True))
            return jnp.asarray(sum(x.sum(dtype=jnp.promote_types(x.dtype, jnp.float32)) for x in products))

        self.by_jax = jax.jit(
            lambda *xs: jax.tree.leaves(jax.value_and_grad(loss, self.numbers)(*xs)), keep_unused=True
        )
        self._export("jax.mlir", self.by_jax)
        self._export("forward.mlir", jax.jit(loss, keep_unused=True))
        np.savez(folder / "inputs.npz", *self.inputs)

    def _export(self, name: str, function: Any) -> None:
        (self.folder / name).write_text(jax.export.export(function, platforms=["cpu"])(*self.inputs).mlir_module())

    def ferry(self, command: str, *flags: str, own: bool = True) -> str:
        program = (
            ["forward.mlir", "--gradient", ",".join(map(str, self.numbers)), "--max-trips", "1000"]
            if own
            else ["jax.mlir"]
        )
        line = [str(FERRY.absolute()), command, *program, "-i", "inputs.npz", *flags]
        done = subprocess.run(line, cwd=self.folder, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise ValueError(done.stderr.strip()[:500] or f"ferry exited with {done.returncode}")
        return done.stdout

    def seconds(self, own: bool) -> float:
        return float(json.loads(self.ferry("bench", "--json", own=own))["run_seconds"])

    def error(self) -> float:
        """The distance of the gradients from those of JAX on XLA, relative to their norm."""
        self.ferry("run", "-o", "results.npz")
        want = [np.asarray(x) for x in self.by_jax(*self.inputs)]
        with np.load(self.folder / "results.npz") as saved:
            got = [saved[f"arr_{number}"].view(x.dtype) for number, x in enumerate(want)]
        return distance(got[1:], want[1:])


def distance(got: Arrays, want: Arrays) -> float:
    x, y = (np.concatenate([each.astype(complex).ravel() for each in arrays]) for arrays in (got, want))
    # Where JAX has no number to give, any answer will do.
    x, y = x[np.isfinite(y)], y[np.isfinite(y)]
    return float(np.linalg.norm(x - y) / (np.linalg.norm(y) or 1))


def main(arguments: Sequence[str]) -> int:
    options = parser(__doc__).parse_args(arguments)
    jax.config.update("jax_platforms", "cpu")
    ratios, failures = [], 0
    print(f"{'':32}{'JAX, ms':>10}{'ratio':>8}{'error':>10}")
    for workload in chosen(options.names):
        with tempfile.TemporaryDirectory() as folder:
            try:
                both = Differentiated(Case(workload), Path(folder))
            except (TypeError, ValueError, NotImplementedError) as error:
                print(f"{workload.name:32}  left out: {str(error).splitlines()[0][:70]}")
                continue
            error_size = both.error()
            rounds = [(both.seconds(own=True), both.seconds(own=False)) for _ in range(options.rounds)]
            ratios.append(statistics.median(own / theirs for own, theirs in rounds))
            faults = "" if error_size <= max(10 * workload.tolerance, 1e-8) else "differs from jax.grad "
            try:
                both.ferry("check-gradient", "--elements", "2")
            except ValueError as fault:
                faults += str(fault)
            failures += bool(faults)
            print(
                f"{workload.name:32}{rounds[0][1] * 1e3:10.2f}{ratios[-1]:8.2f}{error_size:10.0e}  {faults}", flush=True
            )
    print(f"{len(ratios)} workloads: geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}")
    print(f"{len(ratios) - failures} agree with jax.grad and with central differences, {failures} do not")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
