"""`ferry convert` on what JAX writes, and jaxlib on what `ferry convert` writes."""

import os
import re
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import assert_close, random, run_text
from jax.extend.mlir import ir
from jax.interpreters import mlir
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec
from jaxlib.mlir.dialects import stablehlo

FERRY = os.environ.get("FERRY", Path(__file__).parents[2] / "bazel-bin/tools/ferry")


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


@pytest.mark.parametrize("version", ["0.9.0", "0.14.0", "1.0.0", "1.10.0", "1.20.0", "1.27.0"])
def test_artifacts_agree_with_jaxlib(convert, version):
    text = jax.jit(model).lower(*ARGUMENTS).as_text()
    expected = convert(text, ".mlir", "--strip-debuginfo")
    ours = stablehlo.deserialize_portable_artifact_str(convert(text, ".vhlo", "--target-version", version))
    for source in text, ours:
        assert (
            convert(stablehlo.serialize_portable_artifact_str(source, version), ".mlir", "--strip-debuginfo")
            == expected
        )


def test_shardings_for_one_device_are_removed_from_every_form(convert):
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


def shardings_in(program):
    """As jaxlib reads them."""
    with mlir.make_ir_context() as context:
        is_text = not program.startswith(b"ML\xefR")
        module = ir.Module.parse(program) if is_text else stablehlo.deserialize_portable_artifact(context, program)
        return re.findall(r"sdy\.mesh .*>|<@.*?\]>|manual_axes=\S*", str(module))


@pytest.mark.parametrize("suffix", [".mlir", ".vhlo"])
def test_shardings_are_kept(convert, suffix):
    mesh = AbstractMesh((2, 2), ("x", 'a "quoted" name'), (jax.sharding.AxisType.Auto,) * 2)
    rows, both = PartitionSpec("x"), PartitionSpec(*mesh.axis_names)

    def sharded(x):
        x = jax.lax.with_sharding_constraint(
            x * 2, NamedSharding(mesh, PartitionSpec(PartitionSpec.UNCONSTRAINED, "x"))
        )
        return jax.shard_map(lambda part: part.cumsum(1), mesh=mesh, in_specs=both, out_specs=both)(x)

    x = random((4, 6))
    argument = jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=NamedSharding(mesh, rows))
    exported = jax.export.export(jax.jit(sharded), platforms=["cpu"])(argument)
    for program in exported.mlir_module(), exported.serialize():
        converted = convert(program, suffix)
        assert shardings_in(converted) == shardings_in(exported.mlir_module_serialized)
        assert len(shardings_in(converted)) > 4
        assert_close(run_text(convert(converted).decode(), [x]), [(2 * x).reshape(4, 2, 3).cumsum(2).reshape(4, 6)])
    assert "needs version 1.11.0" in convert(program, ".vhlo", "--target-version", "1.0.0", status=1)

    plain = jax.export.export(jax.jit(jnp.sin), platforms=["cpu"])(argument).serialize()
    assert b"sdy" in convert(plain, suffix) and b"sdy" not in convert(plain, suffix, "--strip-shardings")


@pytest.mark.parametrize("suffix", [".mlir", ".vhlo"])
def test_an_export_keeps_its_gradients(convert, suffix):
    x, ones = random(5), np.ones(5, np.float32)
    exported = jax.export.export(jax.jit(lambda x, unused: jax.jit(jnp.sin)(x)))(x, x)
    text = convert(convert(exported.serialize(vjp_order=2), suffix)).decode()
    assert_close(run_text(text, [x, x]), [np.sin(x)])
    assert_close(run_text(text, [x, x, ones], flags=["--entry", "vjp.main"]), [np.cos(x), 0 * x])
    second = run_text(text, [x, x, ones, ones, ones], flags=["--entry", "vjp.vjp.main"])
    assert_close(second[:1], [-np.sin(x)])


@pytest.mark.parametrize("dropped", [["InAvals"], ["InAvalsIdxs", "UniqueAvals"]], ids=["later", "earlier"])
def test_an_export_may_list_its_types_in_either_way(convert, dropped, monkeypatch):
    exported = jax.export.export(jax.jit(lambda a, b, c: -b))(np.ones(2, "int8"), np.ones(3), np.ones(2, "int8"))
    whole = exported.serialize()
    for field in dropped:
        monkeypatch.setattr(f"jax._src.export.serialization_generated.ExportedAdd{field}", lambda *_: None)
    assert exported.serialize() != whole and convert(exported.serialize()) == convert(whole)
    assert convert(whole, ".mlir", "--strip-debuginfo").count(b"tensor<2xi8>") == 2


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
    text = jax.jit(lambda x: jax.lax.top_k(jax.lax.nextafter(x, -x), 2)).lower(jnp.ones(5)).as_text()
    artifact = convert(text, ".vhlo", "--target-version", "1.11.0")
    assert b"next_after" in stablehlo.deserialize_portable_artifact_str(artifact)


def test_an_unknown_version_is_bad_usage(convert):
    assert "from 0.9.0 to" in convert("module {}", ".vhlo", "--target-version", "0.8.0", status=2)


def test_ferry_opt_reads_every_form():
    exported = jax.export.export(jax.jit(model))(*ARGUMENTS)
    for program in exported.mlir_module().encode(), exported.mlir_module_serialized, bytes(exported.serialize()):
        lowered = subprocess.run([f"{FERRY}-opt", "--ferry-lower"], input=program, capture_output=True, check=True)
        assert b"hlo.argsort" in lowered.stdout
