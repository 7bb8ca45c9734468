"""What the hunt does with one seed, in a process that a compiler may crash."""

import argparse
import faulthandler
import functools
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.case import Compiled

from .programs import Program
from .trial import MAX_GROWTH, SCALE, Trial, case_of

CLIFF, LEVEL = 0.5, 0.9
HANG_SECONDS = 300


class Outcome(NamedTuple):
    ratio: float
    is_cliff: bool
    grows_too_fast: bool
    disagrees: bool


def report(trial: Trial, fault: str, is_faulty: Callable[[Trial], bool], options: argparse.Namespace) -> None:
    trial = trial if options.keep_whole else trial.reduced(is_faulty)
    print(f"{trial.name} {fault}. As below, {trial.ratio:.2f}x of XLA's {trial.xla_seconds * 1e3:.3f} ms")
    print(*(f"    {line}" for line in trial.log), sep="\n", flush=True)
    if options.save:
        options.save.mkdir(parents=True, exist_ok=True)
        trial.case.export(options.save)


def examine(seed: int, options: argparse.Namespace) -> Outcome:
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
    trial = Trial(Program.draw(seed), f"seed{seed}")
    if disagrees := trial.disagrees():
        report(trial, "disagrees", Trial.disagrees, options)
    if trial.ratio < LEVEL:
        loses_as_much = functools.partial(Trial.loses, below=min(LEVEL, 1.5 * trial.ratio))
        report(trial, f"runs at {trial.ratio:.2f}x", loses_as_much, options)
    growth = 0 if options.one_size or trial.loses(CLIFF) else trial.growth()
    if growth > MAX_GROWTH:
        report(trial, f"takes {growth:.0f} times as long", lambda each: each.growth() > MAX_GROWTH, options)
    return Outcome(trial.ratio, trial.loses(CLIFF), growth > MAX_GROWTH, disagrees)


def run_on_ferry_alone(seed: int) -> None:
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
    for scale in (1, SCALE):
        Compiled(case_of(Program.draw(seed), f"seed{seed}", scale, []), "ferry").run()
