"""`ferry inspect`, and the files of --dump-to."""

import subprocess
from xml.etree import ElementTree

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import FERRY, Program
from jax import lax

X, W = np.ones((8, 32), np.float32), np.ones((32, 16), np.float32)


@pytest.fixture
def program(tmp_path):
    path = tmp_path / 'a "model" & \\N.mlir'
    path.write_text(Program(lambda x, w: jnp.tanh(jnp.exp(x) @ w), X, W).text)
    return path


def ferry(*arguments):
    return subprocess.run([FERRY, *arguments], capture_output=True, text=True)


def test_it_shows_the_signature_the_cost_and_why_values_are_stored(program):
    shown = ferry("inspect", program).stdout
    assert "inputs\n  0: f32[8,32]" in shown
    assert "results\n  0: f32[8,16]" in shown
    assert "1 stablehlo.dot_general" in shown
    assert f"  {8 * 32 + 2 * 8 * 32 * 16 + 8 * 16} in one run" in shown
    assert f"{8 * 32 * 4} bytes of temporaries" in shown
    assert "not fused further: a consumer reads each element many times\n  dot, tanh -> f32[8,16]" in shown


def test_flops_count_each_trip_of_a_loop(tmp_path):
    (tmp_path / "loop.mlir").write_text(Program(lambda x: lax.fori_loop(3, 10, lambda _, y: y * y, x), X).text)
    assert f"  {7 * X.size} in one run" in ferry("inspect", tmp_path / "loop.mlir").stdout


def test_the_graph_keeps_a_file_name_as_text(program, tmp_path):
    assert ferry("inspect", program, "--graph", tmp_path / "graph.svg").returncode == 0
    picture = ElementTree.parse(tmp_path / "graph.svg")
    labels = [node.text for node in picture.iterfind(".//{*}text")]
    assert "dot, tanh -> f32[8,16]" in labels
    assert any(label.startswith(f"{program}:") for label in labels)
    assert len(picture.findall(".//{*}g[@class='edge']")) == 1


def test_an_unknown_picture_format_leaves_no_file(program, tmp_path):
    done = ferry("inspect", program, "--graph", tmp_path / "graph.nope")
    assert done.returncode == 1 and "as .nope" in done.stderr
    assert not (tmp_path / "graph.nope").exists()


def test_dynamic_shapes_come_from_the_command_line(tmp_path):
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 3"), np.float32)
    (tmp_path / "sum.bin").write_bytes(jax.export.export(jax.jit(lambda x: x.sum(1)))(rows).serialize())
    assert "add --shape 0=SIZES" in ferry("inspect", tmp_path / "sum.bin").stderr
    assert "results\n  0: f32[7]" in ferry("inspect", tmp_path / "sum.bin", "--shape", "0=7x3").stdout
    assert ferry("inspect", tmp_path / "sum.bin", "--shape", "0=7y3").returncode == 2


def test_only_dynamic_inputs_need_a_shape(tmp_path):
    rows, weights = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 3"), np.float32), np.ones(3, np.float32)
    program, inputs = tmp_path / "dot.bin", tmp_path / "in.npz"
    program.write_bytes(jax.export.export(jax.jit(lambda w, x: x @ w))(weights, rows).serialize())
    np.savez(inputs, weights, np.ones((2, 3), np.float32))
    assert "cannot change input 0" in ferry("inspect", program, "--shape", "0=4", "--shape", "1=2x3").stderr
    assert "[3 3]" in ferry("run", program, "-i", inputs, "--shape", "1=2x3").stdout
    assert "takes f32[5,3]" in ferry("run", program, "-i", inputs, "--shape", "1=5x3").stderr


def test_every_phase_is_dumped(program, tmp_path):
    np.savez(tmp_path / "in.npz", X, W)
    assert ferry("run", program, "--input", tmp_path / "in.npz", "--dump-to", tmp_path / "dump").returncode == 0
    marks = {
        "input.mlir": "stablehlo.tanh",
        "ferry-fuse.mlir": "hlo.fusion",
        "kernels.txt": "lane",
        "code0.s": "ferry_main:",
    }
    for name, mark in marks.items():
        (dumped,) = (tmp_path / "dump").glob(f"*-{name}")
        assert mark in dumped.read_text()
