"""stablehlo.rng draws other numbers in each run and on each device, unless the user fixes the seed."""

import ctypes
import os
import subprocess

import jax
import numpy as np
import pytest
from harness import FERRY, Program, run_text
from jax import lax
from jax.sharding import AbstractMesh, NamedSharding
from jax.sharding import PartitionSpec as P

MESH = AbstractMesh((2, 2), ("x", "y"), (jax.sharding.AxisType.Auto,) * 2)


def uniform(shape=(4,)):
    return lax.rng_uniform(0.0, 1.0, shape)


@pytest.fixture(scope="module")
def program():
    return Program(lambda x: x + uniform(), np.zeros(4))


def count_distinct(arrays):
    return len({np.asarray(x).tobytes() for x in arrays})


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_runs_differ_unless_they_have_one_seed(program, device):
    assert count_distinct(program.run(device=device) for _ in range(2)) == 2
    on_cpu = [program.run(device="cpu", flags=["--seed", seed]) for seed in ("1", "2")]
    assert count_distinct(on_cpu) == 2
    assert np.array_equal(program.run(device=device, flags=["--seed", "2"]), on_cpu[1])


def test_the_environment_fixes_the_seed(program, monkeypatch):
    monkeypatch.setenv("FERRY_SEED", "7")
    assert count_distinct(program.run(device="cpu") for _ in range(2)) == 1
    monkeypatch.setenv("FERRY_SEED", "seven")
    with pytest.raises(AssertionError, match="FERRY_SEED must be a whole number"):
        program.run(device="cpu")


def test_replicas_with_one_seed_differ(program):
    draws = [run_text(program.text, [np.zeros((3, 4))], flags=["--replicas", "3", "--seed", "1"])[0] for _ in range(2)]
    assert count_distinct(draws[0]) == 3 and count_distinct(draws) == 1


def test_partitions_agree_on_a_whole_array_and_differ_in_a_shard_map():
    def by_rows(x):
        return x + uniform(x.shape)

    def function(x):
        shared = uniform()
        copies = jax.shard_map(lambda row: row[None], mesh=MESH, in_specs=P(), out_specs=P(("x", "y")))(shared)
        return copies, jax.shard_map(by_rows, mesh=MESH, in_specs=P(("x", "y")), out_specs=P(("x", "y")))(x)

    argument = jax.ShapeDtypeStruct((4, 4), float, sharding=NamedSharding(MESH, P(("x", "y"))))
    text = jax.export.export(jax.jit(function), platforms=["ferry"])(argument).mlir_module()
    copies, rows = run_text(text, [np.zeros((4, 4))])
    assert (count_distinct(copies), count_distinct(rows)) == (1, 4)


def test_a_stored_program_and_a_library_draw_anew(program, tmp_path):
    (tmp_path / "p.mlir").write_text(program.text)
    np.save(tmp_path / "x.npy", np.zeros(4))
    for output in "p.ferry", "libdraw.so":
        subprocess.run([FERRY, "compile", "p.mlir", "-o", output], cwd=tmp_path, check=True)
    assert len({subprocess.check_output([FERRY, "run", "p.ferry", "-i", "x.npy"], cwd=tmp_path) for _ in range(2)}) == 2

    library = ctypes.CDLL(tmp_path / "libdraw.so")

    def draw(seed=None):
        x, y, fixed = np.zeros(4), np.zeros(4), ctypes.c_uint64(seed or 0)
        options = (ctypes.c_void_p * 16)(*[None] * 8, seed and ctypes.addressof(fixed))
        assert library.draw_run(*((ctypes.c_void_p * 1)(array.ctypes.data) for array in (x, y)), options) == 0
        return y

    assert "FERRY_SEED" not in os.environ and count_distinct([draw(), draw()]) == 2
    assert np.array_equal(draw(5), program.run(device="cpu", flags=["--seed", "5"])[0])


def test_each_step_of_a_scan_draws_anew():
    text = """func.func @main(%x: tensor<6xf32>) -> tensor<6xf32> {
      %y = "chlo.scan"(%x) <{dimension = 0 : i64, operandSegmentSizes = array<i32: 1, 0>}> ({ ^bb0(%a: tensor<f32>):
        %one = stablehlo.constant dense<1.0> : tensor<f32>
        %shape = stablehlo.constant dense<> : tensor<0xi64>
        %r = stablehlo.rng %a, %one, %shape, distribution = UNIFORM
          : (tensor<f32>, tensor<f32>, tensor<0xi64>) -> tensor<f32>
        stablehlo.return %r : tensor<f32>
      }) : (tensor<6xf32>) -> tensor<6xf32>
      return %y : tensor<6xf32>
    }"""
    assert count_distinct(run_text(text, [np.zeros(6, np.float32)], flags=["--seed", "0"])[0]) == 6
