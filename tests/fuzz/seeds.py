"""Writes the first inputs of a fuzzer into a folder: seeds.py text|vhlo|tensors FOLDER.

Programs come from tests/filecheck, and from StableHLO's conformance data if it is in ../shared/conformance.
"""

import io
import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import jax
import numpy as np

ROOT = Path(__file__).parents[2]
CONFORMANCE = ROOT.parent / "shared/conformance"
FERRY = os.environ.get("FERRY", ROOT / "bazel-bin/tools/ferry")
# One for each version of MLIR's bytecode, and some on either side of a change in VHLO.
VERSIONS = ["0.9.0", "0.10.0", "0.12.0", "0.14.0", "0.15.0", "1.0.0", "1.11.0", "1.20.0"]
MAX_BYTES = 4096


def export_for_four_devices():
    mesh = jax.sharding.AbstractMesh((2, 2), ("x", "y"), (jax.sharding.AxisType.Auto,) * 2)
    total = jax.shard_map(
        lambda x: jax.lax.psum(x, "x"), mesh=mesh, in_specs=jax.P("x", "y"), out_specs=jax.P(None, "y")
    )
    function = jax.jit(lambda x: jax.lax.with_sharding_constraint(total(x), jax.NamedSharding(mesh, jax.P(("y", "x")))))
    argument = jax.ShapeDtypeStruct((8, 4), np.float32, sharding=jax.NamedSharding(mesh, jax.P("x")))
    return jax.export.export(function, platforms=["cpu"])(argument)


def texts():
    """Small programs, of which some are invalid."""
    yield export_for_four_devices().mlir_module()
    files = [*ROOT.glob("tests/filecheck/**/*.mlir"), *CONFORMANCE.glob("syntax/*.mlir")]
    files += [*CONFORMANCE.glob("cases/spec/*.mlir"), *CONFORMANCE.glob("cases/quantized/*.mlir")]
    for file in sorted(files):
        for part in file.read_text().split("// -----"):
            text = re.sub(r"(?m)^\s*//.*\n", "", part).strip()
            if text and len(text) <= MAX_BYTES:
                yield text


def artifacts():
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in.mlir"), Path(folder, "out.vhlo")
        for i, text in enumerate(texts()):
            source.write_text(text)
            command = [FERRY, "convert", source, "-o", target, "--target-version"]
            for version in VERSIONS[i % len(VERSIONS)], VERSIONS[-1]:
                if subprocess.run([*command, version], capture_output=True).returncode == 0:
                    yield target.read_bytes()
                    break

    yield export_for_four_devices().serialize()
    mesh = jax.make_mesh((1,), ("x",), axis_types=(jax.sharding.AxisType.Auto,))
    sharded = jax.shard_map(lambda x: jax.lax.psum(x, "x"), mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P())
    for function, size, platforms in [
        (lambda x, unused: x + 1, "n", ["cpu", "cuda"]),
        (lambda x, y: jax.lax.top_k(x * y, 2), "4", ["cpu"]),
        (lambda x, y: sharded(jax.lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P("x")))), "4", ["cpu"]),
    ]:
        argument = jax.ShapeDtypeStruct(jax.export.symbolic_shape(size), np.float32)
        yield jax.export.export(jax.jit(function), platforms=platforms)(argument, argument).serialize()


def tensor_files():
    for i, dtype in enumerate(["?", "i1", ">u2", "<i8", "<f2", ">f4", "<f8", ">c8", "V1", "V2"]):
        array = np.zeros([(), (3,), (2, 3), (2, 0, 2)][i % 4], dtype, order="CF"[i % 3 == 0])
        np.lib.format.write_array(npy := io.BytesIO(), array, version=(i % 3 + 1, 0))
        yield npy.getvalue()
        with zipfile.ZipFile(npz := io.BytesIO(), "w", zipfile.ZIP_DEFLATED if i % 2 else zipfile.ZIP_STORED) as zipped:
            for name in "arr_0.npy", "weight.npy":
                with zipped.open(name, "w", force_zip64=i % 3 == 0) as member:
                    member.write(npy.getvalue())
        yield npz.getvalue()
    for dtype, width in [("BOOL", 1), ("F8_E4M3", 1), ("BF16", 2), ("F32", 4), ("I64", 8)]:
        entry = {"dtype": dtype, "shape": [2, 3], "data_offsets": [0, 6 * width]}
        header = json.dumps({"__metadata__": {"format": "pt"}, "weight": entry}).encode()
        yield len(header).to_bytes(8, "little") + header + bytes(6 * width)


SEEDS = {"text": lambda: map(str.encode, texts()), "vhlo": artifacts, "tensors": tensor_files}

if __name__ == "__main__":
    kind, folder = sys.argv[1:]
    jax.config.update("jax_traceback_in_locations_limit", 2)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[kind]()):
        Path(folder, f"seed-{number}").write_bytes(seed)
