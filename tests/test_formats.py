"""`ferry convert` on what JAX writes, and jaxlib on what `ferry convert` writes."""

import os
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxlib.mlir.dialects import stablehlo

FERRY = os.environ.get("FERRY", Path(__file__).parents[1] / "bazel-bin/tools/ferry")


@pytest.fixture
def convert(tmp_path):
    def run(program, suffix=".mlir", *flags, status=0):
        source, target = tmp_path / "program", tmp_path / f"converted{suffix}"
        source.write_bytes(program.encode() if isinstance(program, str) else program)
        done = subprocess.run([FERRY, "convert", source, "-o", target, *flags], capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stderr if status else target.read_bytes()

    return run


def model(x, rows):
    x = jax.lax.fori_loop(0, 3, lambda _, x: jnp.tanh(x @ x.T), x)
    return jnp.sort(x[rows]).at[rows].add(1).sum(0) * np.array([True, False, True])


ARGUMENTS = jnp.ones((3, 3), "float32"), jnp.zeros(3, "int32")


@pytest.mark.parametrize("version", ["0.9.0", "0.14.0", "1.0.0", "1.10.0", stablehlo.get_current_version()])
def test_artifacts_agree_with_jaxlib(convert, version):
    text = jax.jit(model).lower(*ARGUMENTS).as_text()
    expected = convert(text, ".mlir", "--strip-debuginfo")
    ours = stablehlo.deserialize_portable_artifact_str(convert(text, ".vhlo", "--target-version", version))
    for source in text, ours:
        assert (
            convert(stablehlo.serialize_portable_artifact_str(source, version), ".mlir", "--strip-debuginfo")
            == expected
        )


def test_shardings_are_removed_from_every_form(convert):
    mesh, spec = Mesh(np.array(jax.devices()[:1]), ("x",)), PartitionSpec("x")
    sharding = NamedSharding(mesh, spec)

    @jax.jit
    def sharded(x):
        x = jax.lax.with_sharding_constraint(x.astype(jnp.float8_e5m2), sharding)
        return jax.shard_map(jnp.negative, mesh=mesh, in_specs=spec, out_specs=spec)(x)

    x = jax.device_put(jnp.ones(4), sharding)
    text = sharded.lower(x).as_text(debug_info=True)
    assert "sdy.sharding_constraint" in text
    for program in text, jax.export.export(sharded)(x).serialize():
        converted = convert(program, ".mlir", "--strip-debuginfo")
        assert b"stablehlo.negate" in converted and b"sdy" not in converted


def test_an_export_keeps_its_unused_parameters_and_platforms(convert):
    exported = jax.export.export(jax.jit(lambda a, key, b: -b), platforms=["cuda", "cpu"])(
        jnp.ones((2, 3), "int8"), jax.random.key(0), jnp.ones(5, "float32")
    )
    converted = convert(exported.serialize(), ".mlir", "--strip-debuginfo")
    assert b"%arg1: tensor<2x3xi8>, %arg2: tensor<2xui32>, %arg3: tensor<5xf32>" in converted
    assert b'jax.platforms = ["cuda", "cpu"]' in converted


def test_a_cut_off_export_is_refused(convert):
    serialized = jax.export.export(jax.jit(model))(*ARGUMENTS).serialize()
    for size in 3, 40, len(serialized) // 2:
        assert "program: error: " in convert(serialized[:size], status=1)


def test_a_misaligned_export_is_refused(convert):
    serialized = bytes(jax.export.export(jax.jit(model))(*ARGUMENTS).serialize())
    root = int.from_bytes(serialized[:4], "little")
    assert "program: error: " in convert((root + 1).to_bytes(4, "little") + b"\0" + serialized[4:], status=1)


@pytest.mark.parametrize(
    "program",
    [
        'func.func @""() { return }',
        'func.func @main() { stablehlo.custom_call @""() : () -> ()\n return }',
        'func.func @main() { stablehlo.custom_call @f() {other = [{name = @""}]} : () -> ()\n return }',
    ],
)
def test_an_empty_symbol_is_refused(convert, program):
    assert "is empty" in convert(program, status=1)


def test_an_empty_name_of_a_module_is_dropped(convert):
    assert b"module {" in convert(convert('module @"" { func.func @main() { return } }'))


def test_jaxlib_reads_chlo_ops(convert):
    text = jax.jit(lambda x: jax.lax.top_k(jax.lax.erf_inv(x), 2)).lower(jnp.ones(5)).as_text()
    artifact = convert(text, ".vhlo", "--target-version", "1.11.0")
    assert b"erf_inv" in stablehlo.deserialize_portable_artifact_str(artifact)


def test_an_unknown_version_is_bad_usage(convert):
    assert "from 0.9.0 to" in convert("module {}", ".vhlo", "--target-version", "0.8.0", status=2)


def test_ferry_opt_reads_every_form():
    exported = jax.export.export(jax.jit(model))(*ARGUMENTS)
    for program in exported.mlir_module().encode(), exported.mlir_module_serialized, bytes(exported.serialize()):
        lowered = subprocess.run([f"{FERRY}-opt", "--ferry-lower"], input=program, capture_output=True, check=True)
        assert b"hlo.argsort" in lowered.stdout
