"""Compares random programs with XLA:CPU, and with themselves at another thread count.

For a longer run, which saves a smaller form of each program that fails:

    ./dev python tests/test_random_programs.py --first 1000 --count 5000 --save failures

A mismatch may be XLA's: it gets an update wrong that overlaps its own source, as in seed 1014.
"""

import argparse
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import Program, assert_equal, assert_identical, is_inexact
from random_programs import SMALL, generate


def whole_numbers(key, shape, dtype):
    rng = np.random.default_rng(key)
    values = rng.integers(-SMALL, SMALL, shape, endpoint=True)
    if dtype.kind == "c":
        values = values + 1j * rng.integers(-SMALL, SMALL, shape, endpoint=True)
    return np.asarray(values > 0 if dtype.kind == "b" else values).astype(dtype)


def expected(program):
    # With YNNPACK, XLA:CPU gets `x - x.max()` of bytes wrong.
    return program.run_on_xla(xla_cpu_experimental_ynn_fusion_type="", xla_backend_optimization_level=0)


class Case:
    def __init__(self, seed):
        self.seed, self.inputs = seed, {}
        self.values = jax.eval_shape(self._discover)

    def _discover(self):
        def source(key, shape, dtype):
            self.inputs[key] = whole_numbers(key, shape, dtype)
            return jnp.zeros(shape, dtype)

        values, self.returned = generate(self.seed, source)
        return values

    def program(self, returned):
        def function(*arrays):
            by_key = dict(zip(self.inputs, arrays, strict=True))
            values, _ = generate(self.seed, lambda key, shape, dtype: by_key[key])
            return [values[i] for i in returned]

        return Program(function, *self.inputs.values())

    def check(self, returned):
        program = self.program(returned)
        assert_equal(program.run(threads=2), expected(program))
        if any(value.size > 10_000 and is_inexact(value.dtype) for value in self.values):
            # Only fractions show in which order they were summed.
            fractions = [np.asarray(x / 3).astype(x.dtype) if is_inexact(x.dtype) else x for x in program.inputs]
            assert_identical(program.run(threads=3, inputs=fractions), program.run(threads=1, inputs=fractions))

    def failure(self, returned):
        try:
            self.check(returned)
        except AssertionError as error:
            return str(error)
        return None

    def fewest_failing_results(self):
        for i in range(len(self.values)):
            if self.failure([i]):
                return [i]
        returned = self.returned
        for dropped in reversed(self.returned):
            if (rest := [i for i in returned if i != dropped]) and self.failure(rest):
                returned = rest
        return returned


@pytest.mark.parametrize("seed", range(100))
def test_random_program(seed):
    case = Case(seed)
    case.check(case.returned)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--save", type=Path, help="a folder for SEED.mlir, SEED.inputs.npz and SEED.expected.npz")
    options = parser.parse_args()
    failed = 0
    for seed in range(options.first, options.first + options.count):
        if seed % 100 == 0:
            jax.clear_caches()
        case = Case(seed)
        if not (message := case.failure(case.returned)):
            continue
        failed += 1
        print(f"seed {seed}: {' '.join(message.split())[:300]}", flush=True)
        if options.save:
            options.save.mkdir(parents=True, exist_ok=True)
            program = case.program(case.fewest_failing_results())
            (options.save / f"{seed}.mlir").write_text(program.text)
            np.savez(options.save / f"{seed}.inputs.npz", *program.inputs)
            np.savez(options.save / f"{seed}.expected.npz", *expected(program))
    print(f"{failed} of {options.count} programs failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
