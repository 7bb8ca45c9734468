"""`ferry inspect`, and the files of --dump-to."""

import re
import subprocess
from pathlib import Path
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
    path.write_text(jax.jit(lambda x, w: jnp.tanh(jnp.exp(x) @ w)).lower(X, W).as_text())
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


def test_it_says_why_with_the_line_of_the_model(tmp_path):
    def model(x, at, y):
        before = jnp.exp(x)
        after = before.at[at].add(1)
        return after * before, y.at[0].set(1)

    x = np.ones(500_000, np.float32)
    (tmp_path / "model.mlir").write_text(Program(model, x, np.arange(400_000), x[:999]).text)
    assert "\nwhy\n" not in ferry("inspect", tmp_path / "model.mlir").stdout
    reasons = ferry("inspect", tmp_path / "model.mlir", "--why").stdout.split("\nwhy\n")[1]
    exp, scatter, last = (re.escape(f"{__file__}:{model.__code__.co_firstlineno + i}") for i in (1, 2, 3))
    for reason in [
        rf"{exp}: exp .* is stored: .*update.* needs it in memory",
        rf"{scatter}: copy -> f32\[500000\] is kept: the old value is still read later, at {last}",
        rf"{scatter}: .*scatter .* runs on one thread: its updates may collide",
        rf"{last}: copy -> f32\[999\] is kept: it starts from an input",
    ]:
        assert re.search(reason, reasons), reasons


def test_the_example_of_the_architecture_is_true(tmp_path):
    """Each of its blocks is marked with the dump that it quotes. An ellipsis stands for what is left out."""
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
    blocks = dict(re.findall(r"<!-- (\S+) -->\n```\w*\n(.*?)```", page, re.DOTALL))
    (tmp_path / "model.mlir").write_text(blocks.pop("model.mlir"))
    for flags in ("--dump-to cpu --target x86_64-linux-gnu --cpu x86-64-v3", "--dump-to gpu --device cuda"):
        subprocess.run([FERRY, "compile", "model.mlir", "-o", "model.ferry", *flags.split()], cwd=tmp_path, check=True)
    assert len(blocks) == 5
    for name, block in blocks.items():
        lines = (".*".join(map(re.escape, line.strip().split("..."))) for line in block.splitlines())
        assert re.search(r"\s*".join(lines), (tmp_path / name).read_text()), name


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


def test_a_gpu_has_steps_of_its_own(tmp_path):
    (tmp_path / "product.mlir").write_text("""!m = tensor<256x256xf32>
    func.func @main(%x: !m) -> !m {
      %y = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : (!m, !m) -> !m
      return %y : !m
    }""")
    command = [FERRY, "inspect", tmp_path / "product.mlir", "--why", "--device"]
    assert "  dot -> f32[256,256]" in subprocess.check_output([*command, "cpu"], text=True)
    assert "  matmul -> f32[256,256]" in subprocess.check_output([*command, "cuda"], text=True)
