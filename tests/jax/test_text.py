"""The command and the installed jaxlib read each other's text, which differs between releases of MLIR."""

import re
import subprocess

import jax
import ml_dtypes
import numpy as np
import pytest
from ferry._files import command_path
from jax.extend.mlir import ir
from jax.interpreters import mlir

NARROW = """int2 uint2 int4 uint4 float4_e2m1fn float8_e3m4 float8_e4m3 float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz
    float8_e5m2 float8_e5m2fnuz float8_e8m0fnu bfloat16""".split()
TYPES = [*"?bBhHiIlLefdFD", *(getattr(ml_dtypes, name) for name in NARROW)]


def as_jaxlib_prints(text):
    with mlir.make_ir_context():
        return re.findall(r"constant (dense<.*> : tensor<.*>)", str(ir.Module.parse(text)))


@pytest.mark.parametrize("dtype", [np.dtype(name) for name in TYPES], ids=str)
def test_constants_go_both_ways(dtype, tmp_path):
    random = np.random.default_rng(0)
    arrays = [random.integers(-2, 3, shape).astype(dtype) for shape in [(), (3,), (8,), (101,), (7, 3, 11)]]
    arrays.append(np.ones(200, dtype))
    with jax.enable_x64():
        text = jax.export.export(jax.jit(lambda: [jax.numpy.asarray(x) for x in arrays]))().mlir_module()
    (tmp_path / "jax.mlir").write_text(text)
    subprocess.run([command_path(), "run", "jax.mlir", "-o", "out.npz"], cwd=tmp_path, check=True)
    with np.load(tmp_path / "out.npz") as results:
        assert [x.tobytes() for x in results.values()] == [x.tobytes() for x in arrays]

    subprocess.run([command_path(), "convert", "jax.mlir", "-o", "ferry.mlir"], cwd=tmp_path, check=True)
    printed = subprocess.check_output([command_path().with_name("ferry-opt"), "jax.mlir"], cwd=tmp_path, text=True)
    assert len(as_jaxlib_prints(text)) >= len(arrays)
    assert (
        as_jaxlib_prints((tmp_path / "ferry.mlir").read_text()) == as_jaxlib_prints(printed) == as_jaxlib_prints(text)
    )


@pytest.mark.parametrize(
    ("digits", "bits"), [("0501", "101000001"), ("010001000000000001", "101000001"), ("01", "111111111")]
)
def test_each_form_of_booleans_is_read_and_places_stay(digits, bits, tmp_path):
    text = f"""func.func @main() -> tensor<9xi1> {{
      %c = stablehlo.constant dense<"0x{digits}"> : tensor<9xi1> return %c : tensor<9xi1>
    }}"""
    command = [command_path(), "run", "/dev/stdin", "-o", tmp_path / "c.npy"]
    subprocess.run(command, input=text, text=True, check=True)
    assert np.load(tmp_path / "c.npy").tolist() == [bit == "1" for bit in bits]
    failed = subprocess.run(command, input=text.replace("return %c", "return %d"), text=True, capture_output=True)
    assert f":2:{text.splitlines()[1].rindex('%c') + 1}: error" in failed.stderr
