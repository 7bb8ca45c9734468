"""Weights that are bound by name, and what the compiler may then do to them."""

import json
import subprocess
from pathlib import Path

import ferry
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ferry._files import command_path

CODE_BYTES = 100_000  # with the padding of panels


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def exported(function, *arguments):
    return jax.export.export(jax.jit(function))(*arguments)


def distance(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


@pytest.mark.parametrize("file", ["libmodel.so", "model.ferry"])
def test_weights_are_bound_by_name(file, tmp_path):
    x, w, b = normal(3, 40), normal(40, 50), normal(50)
    np.savez(tmp_path / "weights.npz", w=w, b=b)
    program = exported(lambda w, x, b: x @ w + b, w, x, b)
    model = ferry.load(ferry.compile(program, tmp_path / file, weights=tmp_path / "weights.npz"))
    assert [spec.name for spec in model.inputs] == ["x"]
    for got in model(x), model(x=jnp.asarray(x)):
        np.testing.assert_allclose(got, x @ w + b, atol=1e-4)
    with pytest.raises(ferry.CompileError, match=r"\bw\b.*40"):
        ferry.compile(program, tmp_path / file, weights={"w": w.T})


def test_a_host_binds_weights_as_it_loads(tmp_path):
    x, w = normal(3, 40), normal(40, 50)
    header = json.dumps({"w": {"dtype": "F32", "shape": w.shape, "data_offsets": [0, w.nbytes]}}).encode()
    for name, array in ("old", w), ("new", -w):
        (tmp_path / f"{name}.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + array.tobytes())
    (tmp_path / "model.jax").write_bytes(exported(lambda x, w: x @ w, x, w).serialize())
    command = ["compile", "model.jax", "-o", "model.ferry", "--weights=old.safetensors", "--weights-at-load"]
    subprocess.run([command_path(), *command], cwd=tmp_path, check=True)
    model = ferry.load(tmp_path / "model.ferry", weights=tmp_path / "new.safetensors")
    np.testing.assert_allclose(model(x), x @ -w, atol=1e-4)


@pytest.mark.parametrize("rows, cpu", [(1, "native"), (3, "x86-64-v3"), (37, "native"), (37, "x86-64-v2")])
@pytest.mark.parametrize("activations", [False, True])
@pytest.mark.parametrize("kind, bits, error", [("int8", 8.5, 0.01), ("int4", 4.5, 0.1)])
def test_quantized_weights_are_small_and_near(kind, bits, error, activations, rows, cpu, tmp_path):
    x, w = normal(rows, 1024), normal(1000, 1024)
    program = exported(lambda x, w: x @ w.T, x, w)
    options = dict(weights={"w": w}, quantize=kind, quantize_activations=activations, cpu=cpu)
    path = ferry.compile(program, tmp_path / "libmodel.so", **options)
    assert path.stat().st_size < w.size * bits / 8 + CODE_BYTES
    assert error / 10 < distance(ferry.load(path)(x), x @ w.T) < error


@pytest.mark.parametrize("kind, error", [("int8", 0.02), ("int4", 0.2)])
def test_a_table_that_is_gathered_and_multiplied_is_quantized_once(kind, error, tmp_path, capsys):
    ids, table = np.int32([3, 999, 0]), normal(8192, 128)
    program = exported(lambda ids, table: table[ids] @ table.T, ids, table)
    path = ferry.compile(program, tmp_path / "libmodel.so", weights={"table": table}, quantize=kind, sample=[ids])
    assert path.stat().st_size < table.size * 8.5 / 8 + CODE_BYTES
    assert distance(ferry.load(path)(ids), table[ids] @ table.T) < error
    assert "result" in capsys.readouterr().out


@pytest.mark.parametrize("cpu", [None, "x86-64-v3"])
@pytest.mark.parametrize("side", [14, 29])
def test_convolutions_with_channels_first(side, cpu, tmp_path, xla_device):
    def network(x, first, second):
        y = jax.nn.relu(jax.lax.conv(x, first, (1, 1), "SAME"))
        return jax.lax.conv(x + y, second, (2, 2), "SAME")

    x, weights = normal(2, 64, side, side), {"first": normal(64, 64, 3, 3) / 24, "second": normal(32, 64, 1, 1) / 8}
    program = exported(network, x, *weights.values())
    model = ferry.load(ferry.compile(program, tmp_path / "model.ferry", weights=weights, cpu=cpu))
    for special in 0, np.nan:  # Winograd's form would spread a NaN over its whole tile.
        x[1, 5, 6, 6] = special
        want = jax.jit(network)(jax.device_put(x, xla_device), *weights.values())
        np.testing.assert_allclose(model(x), want, atol=1e-4)


def test_a_library_is_unloaded_with_its_model(tmp_path):
    def model_of(factor):
        return ferry.load(ferry.compile(exported(lambda x: x * factor, 1.0), tmp_path / "libmodel.so", cpu="native"))

    first, same = model_of(2), ferry.load(tmp_path / "libmodel.so")
    del first
    assert [model_of(3)(1.0), model_of(4)(1.0), same(1.0)] == [3, 4, 2]
    del same
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()


def test_a_product_with_weights_among_many_loops():
    x, w = normal(3, 16), normal(16, 16) / 9

    def function(x, trips):
        for _ in range(20):
            x = jax.lax.fori_loop(0, trips, lambda _, y: y + y @ w / 9, x)
        return x

    want = x @ np.linalg.matrix_power(np.eye(16) + w / 9, 40)
    np.testing.assert_allclose(jax.jit(function)(x, 2), want, atol=1e-4)


def test_a_library_gives_a_gradient(tmp_path):
    x = np.float32([1, 2, 3])
    model = ferry.load(
        ferry.compile(jax.export.export(jax.jit(lambda x: (x * x).sum()))(x), tmp_path / "libsum.so", gradient=["x"])
    )
    value, gradient = model(x)
    assert value == 14 and gradient.tolist() == [2, 4, 6]
