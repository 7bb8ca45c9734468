"""The simulator runs kernels that were not written for it: CUB's primitives, as nvcc compiles them."""

import os
import subprocess
from pathlib import Path

from harness import SIMULATOR_ENVIRONMENT, STAND_INS, TOOLKIT

SOURCES = Path(__file__).with_name("cub")


def test_the_primitives_of_cub_give_their_results(tmp_path):
    # The profile of nvcc expects the links of packages that are not installed.
    tools = {"CICC_PATH": str(TOOLKIT / "nvvm/bin"), "PATH": f"{TOOLKIT / 'bin'}:{os.environ['PATH']}"}
    nvcc = [TOOLKIT / "bin/nvcc", "--dont-use-profile", "--libdevice-directory", TOOLKIT / "nvvm/libdevice"]

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=SIMULATOR_ENVIRONMENT | tools, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout, done.stderr

    include = TOOLKIT / "targets/x86_64-linux/include"
    flags = ["-std=c++17", f"-I{include}", f"-I{include}/cccl"]
    run(*nvcc, *flags, "-arch=compute_90", "-code=compute_90", "--keep", "-c", SOURCES / "primitives.cu")
    run("g++", *flags, "primitives.o", "-x", "c++", SOURCES / "runtime.cu", f"-L{STAND_INS}", "-l:libcuda.so.1")
    report, refusals = run("./a.out", "primitives.ptx")
    assert [line.split(": ")[1] for line in report.splitlines()] == ["right"] * 11, report + refusals
