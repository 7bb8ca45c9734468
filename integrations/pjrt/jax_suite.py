"""Runs the tests of JAX or of a library on Ferry, and prints how many pass of those that pass on XLA:CPU.

Each file runs in a pytest process that loads this module as a plugin and logs every test. After a crash or a hang,
or when the command is given again, the run goes on from that log.
"""

import argparse
import collections
import faulthandler
import json
import os
import subprocess
import sys
import time
import zlib
from collections.abc import Collection, Generator
from pathlib import Path
from typing import NamedTuple

import pytest

HERE = Path(__file__).resolve().parent
NAMES = (
    "lax lax_numpy lax_numpy_indexing lax_numpy_reducers lax_control_flow lax_autodiff random nn linalg fft "
    "python_callback debugging_primitives"
).split()
# Names the JSON file in which the runner tells the plugin what to do.
JOB = "FERRY_JAX_SUITE_JOB"
NOT_PASSED = ("failed", "skipped", "crashed", "waiting")


class Result(NamedTuple):
    outcome: str  # passed, failed, skipped, crashed (which includes hung), or waiting
    message: str = ""


def read_log(log: Path) -> dict[str, Result]:
    """The last line about each test decides."""
    lines = log.read_text().splitlines() if log.exists() else []
    return {test: Result(*result) for test, *result in map(json.loads, lines)}


def write_log(log: Path, test: str, result: Result) -> None:
    with log.open("a") as file:
        print(json.dumps([test, *result]), file=file)


class Recorder:
    """The plugin's hooks."""

    def __init__(self, log: str, only: list[str] | None, sample: int, timeout: float, seconds: float | None) -> None:
        self.log, self.only, self.sample, self.timeout, self.seconds = Path(log), only, sample, timeout, seconds
        self.result = Result("passed")

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        known = read_log(self.log)
        wanted = set(self.only) if self.only is not None else {item.nodeid for item in items}
        items[:] = [
            item
            for item in items
            if item.nodeid in wanted
            and zlib.crc32(item.nodeid.encode()) % self.sample == 0
            and known.get(item.nodeid, Result("waiting")).outcome == "waiting"
        ]
        if self.seconds is not None:
            items.sort(key=lambda item: zlib.crc32(item.nodeid.encode()))
        self.started = time.monotonic()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        write_log(self.log, item.nodeid, Result("crashed", "the process died, or the test passed its time limit"))
        self.result = Result("passed")
        faulthandler.dump_traceback_later(self.timeout, exit=True)
        try:
            finished = yield
        except KeyboardInterrupt:
            write_log(self.log, item.nodeid, Result("waiting"))
            raise
        faulthandler.cancel_dump_traceback_later()
        write_log(self.log, item.nodeid, self.result)
        if self.seconds is not None and time.monotonic() - self.started > self.seconds:
            pytest.exit("the time for this file is up", pytest.ExitCode.OK)
        return finished

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed and self.result.outcome != "failed":
            self.result = Result(report.outcome, report.longreprtext[-3000:])


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Recorder(**json.loads(Path(os.environ[JOB]).read_text())))


def run_file(
    options: argparse.Namespace, path: Path, platform: str, only: list[str] | None, retried: Collection[str] = ()
) -> dict[str, Result]:
    """If `retried` names outcomes, it runs only the tests that have had one of them."""
    log = options.results / f"{'.'.join(path.relative_to(options.checkout).parts)}.{platform}.jsonl"
    if retried:
        failed = [test for test, result in read_log(log).items() if result.outcome in retried]
        for test in failed:
            write_log(log, test, Result("waiting"))
        only = failed
    if only is not None and all(read_log(log).get(test, Result("waiting")).outcome != "waiting" for test in only):
        return read_log(log)

    seconds = options.seconds if only is None else None
    job = {"log": str(log), "only": only, "sample": options.sample, "timeout": options.timeout, "seconds": seconds}
    job_file = log.with_suffix(".job")
    job_file.write_text(json.dumps(job))
    environment = {
        "JAX_NUM_GENERATED_CASES": "1",
        **os.environ,
        JOB: str(job_file),
        "JAX_PLATFORMS": "cpu" if platform == "cpu" else f"{platform},cpu",
        "PYTHONHASHSEED": "0",  # Some files generate their cases from sets.
        "PYTHONPATH": os.pathsep.join([str(HERE), str(HERE.parent / "python")]),
    }
    # Without the current folder on the path, the installed JAX is imported and not the checkout's.
    command = [sys.executable, "-P", "-m", "pytest", "-q", "--tb=short", "--assert=plain", "--capture=no"]
    command += ["-p", Path(__file__).stem, "-p", "no:cacheprovider", path.name]
    output = log.with_suffix(".txt")
    while True:
        before = read_log(log)
        with output.open("a") as file:
            run = subprocess.run(command, cwd=path.parent, env=environment, stdout=file, stderr=file)
        after = read_log(log)
        if any(result.outcome == "crashed" and before.get(test) != result for test, result in after.items()):
            continue
        if run.returncode in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED):
            return after
        raise ChildProcessError(f"pytest ended with status {run.returncode} outside any test; see {output}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "checkout", type=Path, help="the source of JAX or a library, at the tag of the installed release"
    )
    parser.add_argument("files", nargs="*", default=NAMES, help="patterns of paths; lax means tests/lax_test.py")
    parser.add_argument("--results", type=Path, required=True, help="a folder for the logs; a run resumes from them")
    parser.add_argument("--retry", action="store_true", help="run only the tests that have not passed, again")
    parser.add_argument("--sample", type=int, default=1, metavar="N", help="run one test in N")
    parser.add_argument("--seconds", type=float, help="run each file's tests in a shuffled order for so long")
    parser.add_argument("--timeout", type=float, default=600, metavar="SECONDS", help="for each test")
    options = parser.parse_intermixed_args()
    options.results = options.results.resolve()
    options.results.mkdir(parents=True, exist_ok=True)
    paths = []
    for name in options.files:
        pattern = name if name.endswith(".py") else f"tests/{name}_test.py"
        paths += sorted(options.checkout.glob(pattern)) or parser.error(f"{options.checkout} has no {pattern}")

    def print_row(name: str, counts: collections.Counter[str]) -> None:
        cells = [counts.total(), *(counts[outcome] for outcome in ("passed", "failed", "skipped", "crashed"))]
        print(f"| {name} | {' | '.join(map(str, cells))} |", flush=True)

    print("| File | Tests | Pass | Fail | Skip | Crash or hang |\n| --- | --- | --- | --- | --- | --- |")
    total: collections.Counter[str] = collections.Counter()
    missed, not_run = [], []
    for path in paths:
        try:
            ferry = run_file(options, path, "ferry", None, NOT_PASSED if options.retry else ())
            if options.seconds is not None and not options.retry:
                # A test may depend on those before it, and XLA will run it without them.
                ferry = run_file(options, path, "ferry", None, ["failed"])
            doubtful = [test for test, result in ferry.items() if result.outcome != "passed"]
            cpu = run_file(options, path, "cpu", doubtful)
        except ChildProcessError as error:
            not_run.append(f"not run: {error}")
            continue
        lost = [test for test in doubtful if ferry[test].outcome == "crashed" or cpu.get(test) == Result("passed")]
        counts = collections.Counter(ferry[test].outcome for test in lost)
        counts["passed"] = len(ferry) - len(doubtful)
        print_row(path.stem, counts)
        total += counts
        missed += [f"{ferry[test].outcome}: {test}" for test in lost]
    print_row("All", total)
    print("", *missed, *not_run, sep="\n")
    return 1 if not_run or total["crashed"] or total["passed"] < 0.995 * total.total() else 0


if __name__ == "__main__":
    sys.exit(main())
