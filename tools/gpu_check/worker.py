"""Runs some items of one of check.py's jobs on the GPU, and prints a line of JSON for each."""

import argparse
import json
import runpy
import sys
from functools import cache
from pathlib import Path
from typing import Any

import jax

from benchmarks.case import Case, chosen

PLATFORM = "ferry_cuda"
SUITE = Path(__file__).parent / "conformance"
# The runtime's words for a fault that spoils the process.
FATAL = "no further use of the GPU"


@cache
def suite() -> tuple[dict[str, Any], dict[str, Any]]:
    return runpy.run_path(str(SUITE / "run.py")), json.loads((SUITE / "cases/index.json").read_text())


def conform(name: str) -> None:
    runner, index = suite()
    case, stem = index[name], SUITE / "cases" / name
    got = runner["run_jax"](argparse.Namespace(platform=PLATFORM), stem, case)
    want = runner["load"](f"{stem}.expected.npz", case["results"])
    if not all(runner["agrees"](*x, case["any_order"]) for x in zip(got, want, case["rules"], strict=True)):
        raise ValueError("wrong result")


def agree(name: str) -> None:
    # The tolerances are for products in full f32, and by default a GPU may use TF32.
    jax.config.update("jax_default_matmul_precision", "highest")
    jax.config.update("jax_platforms", f"cpu,{PLATFORM}")
    case = Case(next(chosen([name])))
    want, compiled = case.compile("cpu").results(), case.compile(PLATFORM)
    # Later runs replay CUDA graphs.
    for _ in range(3):
        case.check(compiled.results(), want)


def main(job: str, *names: str) -> None:
    for name in names:
        failure = ""
        try:
            {"conform": conform, "agree": agree}[job](name)
        except Exception as error:
            failure = " ".join(str(error).split()) or repr(error)
        print(json.dumps({"name": name, "failure": failure}), flush=True)
        if FATAL in failure:
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
