"""Subnormals give the same bits in each variant of a kernel, and are flushed only on request."""

import platform
import re
import subprocess

import jax.numpy as jnp
import numpy as np
import pytest
from harness import FERRY, Program, assert_identical, random, run_text
from jax import lax

SHAPE = (200_000,)


def of_any_size(seed):
    """Stretches of normal numbers, and of those around and below the least normal one."""
    exponents = np.random.default_rng(seed).integers(-152, -118, SHAPE) * (
        np.arange(SHAPE[0]) // 9001 % (seed + 2) == 0
    )
    x = np.ldexp(random(SHAPE, seed=seed), exponents).astype(np.float32)
    x[seed::1000] = np.resize(np.float32([0, -0.0, np.inf, 3e38, 1 + 2**-12, 2**-24]), 200)
    return x


FUNCTIONS = {
    "product": lambda a, b, c: a * b,
    "quotient and root": lambda a, b, c: lax.sqrt(jnp.abs(a)) / b + c / 3,
    "multiply-add": lambda a, b, c: a * b + c,
    "moments": lambda a, b, c: (0.9 * a + 0.1 * c, (0.9 * a + 0.1 * c) / (jnp.sqrt(0.99 * b * b + c * c) + 1e-8)),
    "exponential": lambda a, b, c: jnp.exp(8 * b - 95) * a,
}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the variant is for x86")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_wide_variant_changes_no_bit(name, tmp_path):
    """The flag that chooses it is set on AMD's CPUs too. Only a kernel that threads share has it."""
    inputs = [of_any_size(seed) for seed in range(3)]
    whole = Program(FUNCTIONS[name], *inputs)
    got = run_text(whole.text, inputs, cpu="x86-64-v3", device="cpu", flags=["--dump-to", tmp_path / "whole"])
    assert re.search(r"_wide:.*cvtpd2ps", "".join(s.read_text() for s in tmp_path.glob("whole/*.s")), re.DOTALL)

    by_rows = Program(
        lambda *arrays: lax.map(lambda rows: FUNCTIONS[name](*rows), arrays), *(x.reshape(-1, 200) for x in inputs)
    )
    want = run_text(by_rows.text, by_rows.inputs, cpu="x86-64-v3", device="cpu", flags=["--dump-to", tmp_path / "rows"])
    assert "_wide" not in "".join(s.read_text() for s in tmp_path.glob("rows/*.s"))
    assert_identical(got, [x.ravel() for x in want])


def test_what_the_compiler_prepares_keeps_them(tmp_path, monkeypatch):
    tiny = np.full(SHAPE, 2**-126, np.float32)
    (tmp_path / "p.mlir").write_text(Program(lambda x: jnp.asarray(tiny).at[0].set(0) / 4 + x, tiny).text)
    with monkeypatch.context() as patch:
        patch.setenv("FERRY_FLUSH_SUBNORMALS", "1")
        subprocess.check_call([FERRY, "compile", "p.mlir", "--carry-prepared", "-o", "p.ferry"], cwd=tmp_path)
    np.save(tmp_path / "x.npy", tiny)
    subprocess.check_call([FERRY, "run", "p.ferry", "-i", "x.npy", "-o", "y.npy"], cwd=tmp_path)
    assert (np.load(tmp_path / "y.npy")[1:] == 1.25 * 2**-126).all()


@pytest.mark.parametrize("setting, is_flushed", [("1", True), ("0", False), ("", False)])
def test_flushing_is_an_option_that_holds_on_every_thread(setting, is_flushed, monkeypatch):
    monkeypatch.setenv("FERRY_FLUSH_SUBNORMALS", setting)
    x = np.resize(np.float32([2**-126, 2**-140]), 2_000_000)
    halves, doubles = Program(lambda x: (x * 0.5, x * 2**20), x).run(threads=4, device="cpu")
    assert (halves == (0 if is_flushed else x / 2)).all()
    assert (doubles[1::2] == (0 if is_flushed else 2**-120)).all()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the variant is for x86")
@pytest.mark.parametrize("cpu", ["x86-64-v3", None])
@pytest.mark.parametrize("divisor", [6, 10, -14, 1.9999999, 2**-140 * 3, 3e38, 0, np.inf])
def test_a_shared_divisor_rounds_as_a_division_does(cpu, divisor):
    """Small multiples of the least subnormal give ties."""
    x, divisor = of_any_size(0), np.float32(divisor)
    x[::2] = np.arange(len(x) // 2, dtype=np.int32).view(np.float32)
    with np.errstate(all="ignore"):
        assert_identical(
            run_text(Program(jnp.divide, x, divisor).text, [x, divisor], cpu=cpu, device="cpu"), [x / divisor]
        )
