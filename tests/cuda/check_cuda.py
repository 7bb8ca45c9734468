"""The long checks of the CUDA back end. None needs a GPU.

    ./dev cuda assemble [SUITE...]   compiles for three architectures, and runs ptxas; no workload may spill registers
    ./dev cuda simulate [SUITE...]   runs on the simulator, with small versions of the workloads

The suites are workloads, gpu (../shared/bench/workloads_gpu.py), conformance (StableHLO's data, in
../shared/conformance) and, on the simulator, random.
"""

import argparse
import dataclasses
import functools
import importlib
import json
import re
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
from harness import FERRY, SIMULATOR_ENVIRONMENT, TOOLKIT, Program, assert_equal
from test_random_programs import Case as RandomCase
from test_random_programs import Module

from benchmarks.case import Case, chosen

SHARED = Path(__file__).parents[3] / "shared"
CONFORMANCE = SHARED / "conformance"
ARCHITECTURES = ["sm_80", "sm_90", "sm_121"]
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
    "matmul_8192_bf16": {8192: 128},
    "matmul_4096_i8": {4096: 128},
    "decoder_prefill": {2048: 128, 6144: 384, 5632: 96, 4: 2},
    "decoder_generate": {2048: 256, 6144: 768, 5632: 96, 16: 2},
    "decoder_train_step": {1024: 128, 3072: 384, 2816: 96, 1025: 65, 8: 2},
    "causal_attention_gradient": {4096: 128, 16: 2},
    "residual_cnn_train_step": {224: 32, 64: 16, 128: 24, 256: 32, 512: 40},
    "softmax_large": {16384: 64},
    "layer_norm_gradient": {16384: 96},
    "cross_entropy_gradient": {2048: 16},
    "clipped_adam_tree": {768: 96},
    "gravity_16k": {16384: 1000},
    "dropout_residual": {8192: 64},
    "adaptive_ode_ensemble": {65536: 600},
    "wave_2048": {2048: 160},
    "poisson_cg": {512: 160},
    "hamiltonian_chains": {500: 12},
    "cartpole_rollouts": {4096: 96},
    "argsort_16m": {1 << 24: 1 << 15},
    "top_k_vocabulary": {256: 3},
    "graph_messages_large": {4_000_000: 5000},
    "prefix_sum_64m": {1 << 26: 1 << 19},
    "spectral_poisson_3d": {256: 32, 129: 17},
    "batched_spectra": {8192: 100},
}
TF32_TOLERANCE = 5e-3


def cut(name, x):
    return x[tuple(slice(SMALLER.get(name, {}).get(size)) for size in x.shape)]


def program_of(case, inputs):
    try:
        return Program(case.function, *inputs)
    except NotImplementedError:  # Without the plugin, JAX has its factorizations only for the platforms that it knows.
        return Program(case.function, *inputs, platform="cpu")


def small_program(workload):
    case = Case(workload, Sixteenth(1))
    with jax.default_matmul_precision("highest"):
        return case, program_of(case, [cut(workload.name, x) for x in case.inputs])


@functools.cache
def gpu_workloads():
    sys.path.append(str(SHARED / "bench"))
    listed = importlib.import_module("workloads").WORKLOADS
    listed.clear()
    runpy.run_path(str(SHARED / "bench/workloads_gpu.py"))
    # Case passes a scale, which these do not take.
    return {name: dataclasses.replace(w, build=lambda rng, _, w=w: w.build(rng)) for name, w in listed.items()}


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


def assemble_workload(workload):
    case = Case(workload)
    assemble(program_of(case, case.inputs).text, may_spill=False)


def assemble_workloads(pattern):
    return tally(((workload.name, workload) for workload in chosen([])), assemble_workload, pattern)


def assemble_gpu(pattern):
    return tally(gpu_workloads().items(), assemble_workload, pattern)


def assemble_conformance(pattern):
    names = json.loads((CONFORMANCE / "cases/index.json").read_text())
    paths = ((name, CONFORMANCE / f"cases/{name}.mlir") for name in names)
    return tally(paths, lambda path: assemble(path.read_text(), may_spill=True), pattern)


def simulate_workloads(pattern):
    def check(workload):
        case, program = small_program(workload)
        case.check(program.run(device="cuda"), program.run(device="cpu"))

    return tally(((workload.name, workload) for workload in chosen([])), check, pattern)


def simulate_gpu(pattern):
    def check(workload):
        case = Case(dataclasses.replace(workload, tolerance=max(workload.tolerance, TF32_TOLERANCE)))
        program = program_of(case, [cut(workload.name, x) for x in case.inputs])
        case.check(program.run(device="cuda"), program.run(device="cpu"))

    return tally(gpu_workloads().items(), check, pattern)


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
    "assemble": {"workloads": assemble_workloads, "gpu": assemble_gpu, "conformance": assemble_conformance},
    "simulate": {
        "workloads": simulate_workloads,
        "gpu": simulate_gpu,
        "conformance": simulate_conformance,
        "random": simulate_random,
    },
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
