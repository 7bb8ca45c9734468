"""The long checks of the CUDA back end. None needs a GPU.

    ./dev cuda assemble [SUITE...]   compiles for sm_80 and sm_90, and runs ptxas; no workload may spill registers
    ./dev cuda simulate [SUITE...]   runs on the simulator, with small versions of the workloads

The suites are workloads, conformance (StableHLO's data, in ../shared/conformance) and, on the simulator, random.
"""

import argparse
import functools
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
from harness import FERRY, SIMULATOR_ENVIRONMENT, TOOLKIT, Program, assert_equal
from test_random_programs import Case as RandomCase
from test_random_programs import Module

from benchmarks.case import Case, chosen

CONFORMANCE = Path(__file__).parents[3] / "shared/conformance"
ARCHITECTURES = ["sm_80", "sm_90"]
RANDOM_PROGRAMS = 300


class Sixteenth(int):
    """A workload's scale. It is 1 where it stands alone, and takes a sixteenth of what it multiplies."""

    def __mul__(self, size):
        return max(size // 16, 1)

    __rmul__ = __mul__

    def __lshift__(self, bits):
        return self * (1 << bits)

    def __pow__(self, power):
        return 16**-power


# For the sizes that the scale leaves alone: the arguments' dimensions are cut from each key to its value.
SMALLER = {
    "matmul_1024": {1024: 256},
    "gpt_prefill": {8192: 512, 768: 128, 2304: 384, 3072: 256},
    "gpt_train_step": {256: 64, 768: 192, 129: 33},
    "resnet18_infer": {224: 64, 64: 16, 128: 24, 256: 32, 512: 40},
    "depthwise_blocks": {56: 14},
    "top_k_logits": {50257: 20001},
    "fft_filter": {512: 64, 257: 33},
    "wave_equation_3d": {64: 40},
    "least_squares": {300: 40},
    "transformer_block_bf16": {512: 128, 1536: 384, 2048: 256},
    "quantized_layer_i8": {1024: 128},
    "long_attention": {2048: 256},
}


def small_program(workload):
    def cut(x):
        return x[tuple(slice(SMALLER.get(workload.name, {}).get(size)) for size in x.shape)]

    case = Case(workload, Sixteenth(1))
    with jax.default_matmul_precision("highest"):
        return case, Program(case.function, *map(cut, case.inputs))


def without_ptxas(folder):
    """An environment whose toolkit is `folder`, and has only libdevice."""
    (folder / "nvvm").symlink_to(TOOLKIT / "nvvm")
    return {**SIMULATOR_ENVIRONMENT, "CUDA_HOME": str(folder)}


@functools.cache
def spills(ptx, arch):
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "code.ptx").write_text(ptx)
        command = [TOOLKIT / "bin/ptxas", "-v", "--gpu-name", arch, "code.ptx"]
        done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    assert done.returncode == 0, done.stderr
    return sum(map(int, re.findall(r"(\d+) bytes spill stores", done.stderr)))


def assemble(text, may_spill):
    for arch in ARCHITECTURES:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "program.mlir").write_text(text)
            command = [
                FERRY,
                "compile",
                "program.mlir",
                "--device=cuda",
                f"--arch={arch}",
                "-oout.ferry",
                "--dump-to=.",
            ]
            done = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=without_ptxas(folder))
            assert done.returncode == 0, done.stderr
            spilled = sum(spills(path.read_text(), arch) for path in folder.glob("*.ptx"))
            assert may_spill or not spilled, f"{spilled} bytes spill for {arch}"


def assemble_workloads(pattern):
    def check(workload):
        case = Case(workload)
        assemble(jax.export.export(case.jitted, platforms=["ferry"])(*case.inputs).mlir_module(), may_spill=False)

    return tally(((workload.name, workload) for workload in chosen([])), check, pattern)


def assemble_conformance(pattern):
    names = json.loads((CONFORMANCE / "cases/index.json").read_text())
    paths = ((name, CONFORMANCE / f"cases/{name}.mlir") for name in names)
    return tally(paths, lambda path: assemble(path.read_text(), may_spill=True), pattern)


def simulate_workloads(pattern):
    def check(workload):
        case, program = small_program(workload)
        case.check(program.run(device="cuda"), program.run(device="cpu"))

    return tally(((workload.name, workload) for workload in chosen([])), check, pattern)


def simulate_conformance(pattern):
    command = [sys.executable, CONFORMANCE / "run.py", "--cli", FERRY, "--device", "cuda", "--min", "0.99", pattern]
    with tempfile.TemporaryDirectory() as folder:
        return subprocess.run(command, env=without_ptxas(Path(folder))).returncode == 0


def simulate_random(pattern):
    def check(seed):
        module = Module([RandomCase(seed)])
        assert_equal(module.run(module.inputs, device="cuda"), module.run(module.inputs, device="cpu"))

    jax.config.update("jax_enable_x64", True)
    return tally(((f"seed {seed}", seed) for seed in range(RANDOM_PROGRAMS)), check, pattern)


def tally(items, check, pattern):
    passed = failed = 0
    for name, item in items:
        if not re.search(pattern, name):
            continue
        try:
            check(item)
            passed += 1
        except (AssertionError, ValueError, subprocess.TimeoutExpired) as error:
            print(f"{name}: {' '.join(str(error).split())[:300]}", flush=True)
            failed += 1
    print(f"{passed} passed, {failed} failed", flush=True)
    return passed > 0 and failed == 0


CHECKS = {
    "assemble": {"workloads": assemble_workloads, "conformance": assemble_conformance},
    "simulate": {"workloads": simulate_workloads, "conformance": simulate_conformance, "random": simulate_random},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("check", choices=CHECKS)
    parser.add_argument("suites", nargs="*", help="default: all")
    parser.add_argument("--only", default="", help="a regular expression on the names of the programs")
    options = parser.parse_args()
    suites = CHECKS[options.check]
    if unknown := set(options.suites) - set(suites):
        parser.error(f"{options.check} has no suite {unknown.pop()}")
    passed = True
    for name in options.suites or suites:
        print(f"=== {name}", flush=True)
        passed &= suites[name](options.only)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
