"""Compiles a program to a library and calls that from C, on this machine or under QEMU. The tests use it too."""

import os
import platform
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

FERRY = Path(os.environ.get("FERRY", Path(__file__).parents[1] / "bazel-bin/tools/ferry"))
HOST = platform.machine()
FOREIGN = "x86_64" if HOST == "aarch64" else "aarch64"

Arrays = Sequence[NDArray[Any]]


def c_compiler(architecture: str = HOST) -> list[str]:
    return ["clang-22", f"--target={architecture}-linux-gnu", "-fuse-ld=lld", "-Wall", "-Wextra", "-Werror"]


def emulator(architecture: str, cpu: str = "max") -> list[str]:
    return [
        f"qemu-{architecture}",
        "-cpu",
        cpu,
        "-L",
        "/" if architecture == HOST else f"/usr/{architecture}-linux-gnu",
    ]


class Caller:
    """call_library.c, linked with a program. `options` are for `ferry compile`."""

    def __init__(self, program: Path, *options: str, architecture: str = HOST, suffix: str = ".so") -> None:
        self.library = program.with_name("libmodel").with_suffix(suffix)
        executable = program.with_name("call_library")
        target = [] if architecture == HOST else ["--target", f"{architecture}-linux-gnu"]
        subprocess.run([FERRY, "compile", program, "-o", self.library, *target, *options], check=True)
        source = Path(__file__).with_name("call_library.c")
        link = ["-I", program.parent, self.library, "-lm", "-Wl,-rpath,$ORIGIN", "-o", executable]
        subprocess.run([*c_compiler(architecture), source, *map(str, link)], check=True)
        self.command = [*([] if architecture == HOST else emulator(architecture)), str(executable)]

    def _run(self, inputs: Arrays, *arguments: str) -> subprocess.CompletedProcess[bytes]:
        data = b"".join(np.asarray(x).tobytes() for x in inputs)
        done = subprocess.run([*self.command, *arguments], input=data, capture_output=True)
        if done.returncode != 0:
            raise RuntimeError(f"status {done.returncode}: {done.stderr.decode().strip()}")
        return done

    def results(self, inputs: Arrays, like: Arrays) -> Arrays:
        data, ends = self._run(inputs).stdout, np.cumsum([x.nbytes for x in like])
        return [np.ndarray(x.shape, x.dtype, data[end - x.nbytes : end]) for x, end in zip(like, ends, strict=True)]

    def run_seconds(self, inputs: Arrays) -> float:
        return float(self._run(inputs, "--time").stderr)
