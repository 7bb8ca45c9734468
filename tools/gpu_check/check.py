"""Checks Ferry on this machine's GPU, and writes a report as it goes. It needs JAX, and no network."""

import argparse
import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TextIO

ROOT = Path(__file__).absolute().parent
# Each holds a CUDA context and JAX.
MAX_WORKERS = 14
# How many conformance cases there are for each one that compute-sanitizer runs.
SANITIZER_STRIDE = 12
MAX_LISTED_FAILURES = 40


class Outcome(NamedTuple):
    name: str
    failure: str


def environment() -> dict[str, str]:
    """The bundle's files come first. NVIDIA's libraries may be those that pip installed for JAX."""
    nvidia = [folder for entry in sys.path if (folder := Path(entry, "nvidia")).is_dir()]

    def joined(*entries: object) -> str:
        return os.pathsep.join(str(entry) for entry in entries if entry)

    return os.environ | {
        "LD_LIBRARY_PATH": joined(ROOT / "lib", os.environ.get("LD_LIBRARY_PATH")),
        "FERRY_NVIDIA_PATH": joined(*nvidia),
        "PYTHONPATH": joined(ROOT, ROOT / "python", os.environ.get("PYTHONPATH")),
        "FERRY_PJRT_PLUGIN": str(ROOT / "bin/libferry_pjrt.so"),
        "CUDA_HOME": str(ROOT / "cuda"),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }


class Check:
    def __init__(self, options: argparse.Namespace, report: TextIO) -> None:
        self.options = options
        self.report = report
        self.environment = environment()
        self.workers = min(MAX_WORKERS, len(os.sched_getaffinity(0)))
        self.start = self.deadline = time.monotonic()
        self.failed = False
        self.lock = threading.Lock()

    def write(self, text: str) -> None:
        with self.lock:
            for file in (self.report, sys.stdout):
                print(text, file=file, flush=True)

    def lines(self, command: Sequence[object], errors: list[str]) -> Iterator[str]:
        """A command's output as it comes, until the deadline. If it fails, `errors` gets the reason."""
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            arguments = [str(word) for word in command]
            with subprocess.Popen(
                arguments, stdout=subprocess.PIPE, stderr=log, env=self.environment, errors="replace", process_group=0
            ) as process:

                def kill() -> None:
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)

                timer = threading.Timer(self.deadline - time.monotonic(), kill)
                timer.start()
                try:
                    yield from process.stdout or ()
                    process.wait()
                finally:
                    timer.cancel()
                    kill()
            if process.returncode:
                log.seek(0)
                cause = "out of time" if time.monotonic() >= self.deadline else f"exit {process.returncode}"
                errors.append(f"{cause}: {' '.join(log.read().split())[-300:]}")

    def run_items(self, job: str, names: list[str], tool: Sequence[str], record: Callable[[Outcome], None]) -> None:
        """Starts a new worker whenever one ends early. A worker that dies is blamed on the item that it was at."""
        while names and time.monotonic() < self.deadline:
            errors: list[str] = []
            findings, before = [], len(names)
            for line in self.lines([*tool, sys.executable, ROOT / "worker.py", job, *names], errors):
                if line.startswith('{"name"'):
                    record(Outcome(**json.loads(line)))
                    names = names[1:]
                elif line.startswith("========= "):
                    findings.append(line.strip("= \n"))
            if errors or len(names) == before:
                record(Outcome(names[0] if names else "at exit", " ".join([*findings[1:6], *errors]) or "no answer"))
                names = names[1:]

    def run_in_parallel(self, job: str, names: list[str], tool: Sequence[str] = ()) -> None:
        outcomes: list[Outcome] = []

        def record(outcome: Outcome) -> None:
            outcomes.append(outcome)
            if outcome.failure and sum(bool(other.failure) for other in outcomes) <= MAX_LISTED_FAILURES:
                self.write(f"- {outcome.name}: {outcome.failure[:500]}")

        with ThreadPoolExecutor(self.workers) as pool:
            list(pool.map(lambda i: self.run_items(job, names[i :: self.workers], tool, record), range(self.workers)))
        passed = sum(not outcome.failure for outcome in outcomes)
        self.write(f"\n{passed} of {len(names)} passed, and {len(outcomes) - passed} failed.")
        self.failed |= passed < max(len(names), len(outcomes))

    def show(self, command: Sequence[object], wanted: str) -> None:
        errors: list[str] = []
        for line in self.lines(command, errors):
            if re.search(wanted, line):
                self.write(line.rstrip())
        for error in errors:
            self.write(f"FAILED: {error}")
            self.failed = True

    def select(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if re.search(self.options.only, name)]

    def cases(self) -> list[str]:
        index = ROOT / "conformance/cases/index.json"
        return self.select(list(json.loads(index.read_text()))) if index.exists() else []

    def tests(self) -> None:
        for binary, names in (("contract_test", "*/cuda"), ("cuda_test", "*")):
            self.write(f"```\n{binary}")
            self.show([ROOT / "bin" / binary, "--gtest_brief=1", f"--gtest_filter={names}"], ".")
            self.write("```")

    def transfers(self) -> None:
        self.show([ROOT / "bin/gpu_transfer"], ".")

    def conformance(self) -> None:
        self.run_in_parallel("conform", self.cases())

    def results(self) -> None:
        from benchmarks.workloads import WORKLOADS

        self.run_in_parallel("agree", self.select(list(WORKLOADS)))

    def speed(self) -> None:
        script = ROOT / "bench/compare_gpu.py"
        if not script.exists():
            self.failed = True
            return self.write("Not run: the bundle was packed without compare_gpu.py.")
        self.write("```")
        self.show([sys.executable, script, "--rival", self.options.rival, *self.options.workload], ".")
        self.write("```")

    def sanitizer(self) -> None:
        tool = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path="/usr/local/cuda/bin")
        if not tool:
            return self.write("Not run: compute-sanitizer is not installed.")
        # Trying a cubin and asking after a pointer are calls that may fail.
        command = [tool, "--error-exitcode", "9", "--report-api-errors", "no", "--tool"]
        self.show([*command, "memcheck", ROOT / "bin/cuda_test", "--gtest_filter=Libraries.*"], "^=====|FAILED|PASSED")
        for offset, kind in enumerate(("memcheck", "racecheck")):
            self.write(f"\n{kind}, on one conformance case in {SANITIZER_STRIDE}:")
            self.run_in_parallel("conform", self.cases()[offset::SANITIZER_STRIDE], [*command, kind])


# Each step's title, and the share of the time by which it must have ended. What one leaves goes to the next.
STEPS = {
    "tests": ("Device contract and library calls", 0.10),
    "speed": ("Large workloads beside XLA:GPU: results and speed", 0.50),
    "transfers": ("Host transfers", 0.52),
    "conformance": ("Conformance cases", 0.72),
    "results": ("Small workloads against XLA:CPU's results", 0.85),
    "sanitizer": ("compute-sanitizer", 1.0),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--step", action="append", choices=list(STEPS), help="may be repeated (default: all)")
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases and small workloads (default: all)")
    parser.add_argument("--workload", action="append", default=[], help="a large workload or a group; may be repeated")
    parser.add_argument("--report", type=Path, default=Path("gpu-check.md"), metavar="FILE")
    parser.add_argument("--seconds", type=float, default=540, help="the limit on the whole check (default: 540)")
    parser.add_argument("--rival", default="cuda", metavar="PLATFORM", help="XLA's platform to time (default: cuda)")
    options = parser.parse_args()

    ends = [end for _, end in STEPS.values()]
    shares = {step: end - start for step, start, end in zip(STEPS, [0.0, *ends], ends, strict=False)}
    steps = [step for step in STEPS if step in (options.step or STEPS)]
    with options.report.open("w") as report:
        check = Check(options, report)
        check.write("# Ferry on a GPU\n")
        check.deadline += 10
        if shutil.which("nvidia-smi"):
            check.show(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"], ".")
        for count, step in enumerate(steps, 1):
            share = sum(map(shares.__getitem__, steps[:count])) / sum(map(shares.__getitem__, steps))
            check.deadline = check.start + share * options.seconds
            check.write(f"\n## {STEPS[step][0]}\n")
            getattr(check, step)()
        check.write(f"\n{'FAILED' if check.failed else 'Passed'} in {time.monotonic() - check.start:.0f} s.")
    return int(check.failed)


if __name__ == "__main__":
    sys.exit(main())
