"""Compares random programs with XLA:CPU, and with themselves at another thread count.

For a longer run, which saves a smaller form of each program that fails:

    ./dev python tests/test_random_programs.py --first 1000 --count 5000 --save failures

There XLA without its fusion pass settles each mismatch, since it fuses an update that overlaps its own source and gets
that wrong, as in seed 1014.
"""

import argparse
import gc
import io
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from harness import DEVICE, assert_equal, assert_identical, is_inexact, run_text
from jax.extend import backend, core
from random_programs import SMALL, generate

# Programs share a module, since starting either compiler costs as much as a program does.
BATCH = 20
XLA_OPTIONS = {
    # With YNNPACK, XLA:CPU gets `x - x.max()` of bytes wrong.
    "xla_cpu_experimental_ynn_fusion_type": "",
    # These only make it compile faster.
    "xla_backend_optimization_level": 0,
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_llvm_disable_expensive_passes": True,
}

# Stands for an input while a program is traced, when it is not yet known which inputs it will have.
input_p = core.Primitive("input")
input_p.def_abstract_eval(lambda shape, dtype: jax.core.ShapedArray(shape, dtype))


def whole_numbers(key, shape, dtype):
    rng = np.random.default_rng(key)
    values = rng.integers(-SMALL, SMALL, shape, endpoint=True)
    if dtype.kind == "c":
        values = values + 1j * rng.integers(-SMALL, SMALL, shape, endpoint=True)
    return np.asarray(values > 0 if dtype.kind == "b" else values).astype(dtype)


class Case:
    """The program of a seed. Its jaxpr returns every value, and `returned` lists those to compare."""

    def __init__(self, seed):
        self.seed, self.inputs = seed, []
        traced = jax.make_jaxpr(self._trace)()
        equations = traced.jaxpr.eqns
        inputs = [equation.outvars[0] for equation in equations if equation.primitive is input_p]
        others = [equation for equation in equations if equation.primitive is not input_p]
        self.jaxpr = traced.replace(jaxpr=traced.jaxpr.replace(invars=inputs, eqns=others))
        self.may_use_threads = any(value.size > 10_000 and is_inexact(value.dtype) for value in traced.out_avals)

    def _trace(self):
        with core.take_current_trace() as outermost:
            by_key = {}

        def source(key, shape, dtype):
            if key not in by_key:
                self.inputs.append(whole_numbers(key, shape, dtype))
                with core.set_current_trace(outermost):
                    by_key[key] = input_p.bind(shape=shape, dtype=dtype)
            return by_key[key]

        values, self.returned = generate(self.seed, source)
        return values

    def __call__(self, inputs):
        values = core.jaxpr_as_fun(self.jaxpr)(*inputs)
        return [values[i] for i in self.returned]


class Module:
    """Programs side by side."""

    def __init__(self, cases):
        def run_all(inputs):
            return [case(x) for case, x in zip(cases, inputs, strict=True)]

        inputs, function = [case.inputs for case in cases], jax.jit(run_all, keep_unused=True)
        lowered = function.trace(inputs).lower(lowering_platforms=("ferry",))
        self.inputs, self.text, self.bytecode = jax.tree.leaves(inputs), lowered.as_text(), io.BytesIO()
        # StableHLO cannot parse its own text of a dynamic_slice of rank 0.
        lowered.compiler_ir().operation.write_bytecode(self.bytecode)
        self.dtypes = [value.dtype for value in jax.tree.leaves(lowered.out_info)]

    def run(self, inputs, threads=None, device=DEVICE):
        # NumPy's files know bf16 only as two bytes.
        results = zip(run_text(self.text, inputs, threads, device=device), self.dtypes, strict=True)
        return [x.view(dtype) if x.dtype.kind == "V" else x for x, dtype in results]

    def run_on_xla(self, fuse=True):
        overrides = XLA_OPTIONS if fuse else XLA_OPTIONS | {"xla_disable_hlo_passes": "fusion"}
        options = backend.get_compile_options(1, 1, env_options_overrides=overrides)
        executable = backend.get_backend().compile_and_load(self.bytecode.getvalue(), jax.devices()[:1], options)
        return [np.asarray(x) for x in executable.execute(jax.device_put(self.inputs))]


def is_xlas_fault(cases):
    module = Module(cases)
    results = zip(module.run(module.inputs, threads=2), module.run_on_xla(), module.run_on_xla(fuse=False), strict=True)
    disputes = [(own, want) for own, xla, want in results if not np.array_equal(own, xla)]
    return bool(disputes) and all(np.array_equal(own, want) for own, want in disputes)


def failure(cases):
    module = Module(cases)
    try:
        assert_equal(module.run(module.inputs, threads=2), module.run_on_xla())
        if any(case.may_use_threads for case in cases):
            # Only fractions show in which order they were summed.
            fractions = [np.asarray(x / 3).astype(x.dtype) if is_inexact(x.dtype) else x for x in module.inputs]
            assert_identical(module.run(fractions, threads=3), module.run(fractions, threads=1))
    except AssertionError as error:
        return " ".join(str(error).split())[:300]
    return None


def failures(seeds):
    """Lists of cases that fail, with a message: one case, unless it takes several in a module."""
    cases = [Case(seed) for seed in seeds]
    for may_use_threads in False, True:
        group = [case for case in cases if case.may_use_threads == may_use_threads]
        if group and (message := failure(group)):
            yield from [([case], own) for case in group if (own := failure([case]))] or [(group, message)]


def shrink(case):
    """Leaves `case` returning as little as still fails."""
    kept = case.returned
    for i in range(len(case.jaxpr.out_avals)):
        case.returned = [i]
        if failure([case]):
            return
    for dropped in reversed(kept):
        case.returned = [i for i in kept if i != dropped]
        if case.returned and failure([case]):
            kept = case.returned
    case.returned = kept


@pytest.mark.parametrize("first", range(0, 300, BATCH))
def test_random_programs(first):
    assert [([case.seed for case in cases], message) for cases, message in failures(range(first, first + BATCH))] == []


@pytest.mark.parametrize("seed", [3533, 7341])
def test_an_update_that_overlaps_its_source(seed):
    module = Module([Case(seed)])
    assert_equal(module.run(module.inputs), module.run_on_xla(fuse=False))


def save(cases, folder):
    if len(cases) == 1:
        shrink(cases[0])
    module, name = Module(cases), cases[0].seed
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.mlir").write_text(module.text)
    np.savez(folder / f"{name}.inputs.npz", *module.inputs)
    np.savez(folder / f"{name}.expected.npz", *module.run_on_xla())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--save", type=Path, help="a folder for SEED.mlir, SEED.inputs.npz and SEED.expected.npz")
    options = parser.parse_args()
    jax.config.update("jax_traceback_in_locations_limit", 0)
    gc.set_threshold(100_000)
    seeds, failed, of_xla = range(options.first, options.first + options.count), 0, 0
    for start in range(0, len(seeds), BATCH):
        for cases, message in failures(seeds[start : start + BATCH]):
            if is_xlas_fault(cases):
                of_xla += len(cases)
                continue
            failed += len(cases)
            print(f"seed {', '.join(str(case.seed) for case in cases)}: {message}", flush=True)
            if options.save:
                save(cases, options.save)
    print(f"{failed} of {options.count} programs failed, and XLA got {of_xla} wrong")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
