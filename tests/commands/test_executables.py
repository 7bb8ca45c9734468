""".ferry files and the compilation cache, through the command."""

import io
import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from harness import FERRY

WEIGHTS = np.random.default_rng(0).standard_normal((4, 1024)).astype(np.float32)
X = np.arange(8, dtype=np.float32).reshape(2, 4)


def model(weights=WEIGHTS, rows="2"):
    x, w, y = (f"tensor<{shape}xf32>" for shape in (f"{rows}x4", f"4x{weights.shape[1]}", f"{rows}x{weights.shape[1]}"))
    return f"""
    func.func @main(%x: {x} loc("x")) -> {y} {{
      %w = stablehlo.constant dense<"0x{weights.tobytes().hex()}"> : {w}
      %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : ({x}, {w}) -> {y}
      return %y : {y}
    }}
    func.func @negate(%x: {x}) -> {x} {{
      %y = stablehlo.negate %x : {x}
      return %y : {x}
    }}"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.mlir").write_text(model())
    np.save("x.npy", X)


def ferry(*arguments, status=0, before=(), **environment):
    command = [*before, FERRY, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=os.environ | environment)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def check_run(program, *flags, x=X, expected=None, **options):
    np.save(f"{program}.in.npy", x)
    ferry("run", program, "-i", f"{program}.in.npy", "-o", f"{program}.npy", *flags, **options)
    np.testing.assert_allclose(np.load(f"{program}.npy"), x @ WEIGHTS if expected is None else expected, atol=1e-4)


def test_every_command_takes_the_file():
    ferry("compile", "model.mlir", "-o", "model.ferry")
    Path("model.mlir").unlink()
    check_run("model.ferry")
    check_run("model.ferry", "--entry", "negate", expected=-X)
    assert json.loads(ferry("bench", "model.ferry", "-i", "x.npy", "--json"))["calls"] > 0
    assert "0: f32[2,4] x" in ferry("inspect", "model.ferry")
    ferry("convert", "model.ferry", "-o", "back.mlir")
    check_run("back.mlir")
    ferry("compile", "model.ferry", "-o", "again.ferry")
    check_run("again.ferry")


def test_the_same_program_gives_the_same_small_file():
    Path("copy.mlir").write_text(model())
    ferry("compile", "model.mlir", "-o", "a.ferry")
    ferry("compile", "copy.mlir", "-o", "b.ferry", "--emit", "executable")
    assert Path("a.ferry").read_bytes() == Path("b.ferry").read_bytes()
    assert Path("a.ferry").stat().st_size < 1.5 * WEIGHTS.nbytes


def entries():
    return sorted(Path("cache").glob("*.ferry-cache"))


@pytest.mark.parametrize("target, compilations", [("x86_64-linux-gnu", 0), ("aarch64-linux-gnu", 1)])
def test_only_a_file_for_another_machine_is_compiled_again(target, compilations):
    ferry("compile", "model.mlir", "-o", "model.ferry", "--target", target, "--entry", "negate")
    check_run("model.ferry", "--cache-dir", "cache", expected=-X)
    assert len(entries()) == compilations


def test_a_cpu_that_lacks_the_instructions_compiles_it_again():
    ferry("compile", "model.mlir", "-o", "model.ferry", "--cpu", "x86-64-v4")
    check_run("model.ferry", before=["qemu-x86_64", "-cpu", "Nehalem"])


def test_a_file_keeps_its_shapes():
    Path("dynamic.mlir").write_text(model(rows="?"))
    ferry("compile", "dynamic.mlir", "-o", "two.ferry", "--shape", "0=2x4", "--target", "aarch64-linux-gnu")
    check_run("two.ferry")
    assert "f32[2,4]" in ferry("inspect", "two.ferry")
    ferry("compile", "two.ferry", "-o", "one.ferry", "--shape", "0=1x4")
    check_run("one.ferry", x=X[:1])
    assert "f32[1,4]" in ferry("run", "one.ferry", "-i", "x.npy", status=1)


@pytest.mark.parametrize("command", ["run -i x.npy", "inspect", "convert -o out.mlir", "compile -o out.ferry"])
def test_damage_is_refused(command):
    ferry("compile", "model.mlir", "-o", "model.ferry")
    whole = Path("model.ferry").read_bytes()
    flipped = [
        whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in (9, 100, len(whole) // 2, len(whole) - 1)
    ]
    for damaged in [*flipped, whole[:-1], whole[:20]]:
        Path("bad.ferry").write_bytes(damaged)
        assert "bad.ferry: the .ferry file is damaged" in ferry(*command.split(), "bad.ferry", status=1)


def test_a_failed_write_keeps_the_old_file():
    Path("model.ferry").write_text("old")
    assert "too large" in ferry(
        "compile", "model.mlir", "-o", "model.ferry", before=["prlimit", "--fsize=4096"], status=1
    )
    assert Path("model.ferry").read_text() == "old"
    assert not list(Path().glob(".*"))


# Never regenerate one. Each is for the CPU x86-64, and has weights and a call of a library routine.
@pytest.mark.parametrize("flags", [[], ["--cpu", "x86-64-v2"]], ids=["as stored", "from its source"])
@pytest.mark.parametrize("name", ["format_1.ferry"])
def test_files_of_each_released_format_still_run(name, flags):
    Path(name).write_bytes((Path(__file__).parents[1] / "testdata" / name).read_bytes())
    x = np.random.default_rng(1).standard_normal(512).astype(np.float32)
    check_run(name, *flags, x=x, expected=np.sort(np.fmod(x + np.arange(512, dtype=np.float32) % 7, 3)))


def identities():
    return {entry: entry.stat().st_ino for entry in entries()}


def test_the_cache_is_keyed_by_program_options_and_shapes():
    Path("other.mlir").write_text(model(-WEIGHTS))
    Path("dynamic.mlir").write_text(model(rows="?"))
    runs = [
        lambda: check_run("model.mlir", "--cache-dir", "cache"),
        lambda: check_run("other.mlir", expected=-X @ WEIGHTS, FERRY_CACHE_DIR="cache"),
        lambda: check_run("model.mlir", "--cache-dir", "cache", "--entry", "negate", expected=-X),
        lambda: check_run("model.mlir", "--cache-dir", "cache", "--cpu", "x86-64"),
        lambda: check_run("dynamic.mlir", "--cache-dir", "cache"),
        lambda: check_run("dynamic.mlir", "--cache-dir", "cache", x=X[:1]),
    ]
    for run in runs:
        before = len(entries())
        run()
        assert len(entries()) > before
    written = identities()
    for run in runs:
        run()
    assert identities() == written


def test_the_cache_is_keyed_by_the_compilers_build(monkeypatch):
    check_run("model.mlir", "--cache-dir", "cache")
    binary = FERRY.read_bytes()
    build_id = binary.index(b"\x03\0\0\0GNU\0") + 8
    Path("rebuilt").write_bytes(binary[:build_id] + b"other" + binary[build_id + 5 :])
    Path("rebuilt").chmod(0o755)
    monkeypatch.setitem(globals(), "FERRY", "./rebuilt")
    check_run("model.mlir", "--cache-dir", "cache")
    assert len(entries()) == 2


def test_bench_does_not_use_the_cache():
    ferry("bench", "model.mlir", "-i", "x.npy", FERRY_CACHE_DIR="cache")
    assert not Path("cache").exists()


def test_a_damaged_entry_is_replaced():
    check_run("model.mlir", "--cache-dir", "cache")
    (entry,) = entries()
    whole = entry.read_bytes()
    for damaged in (b"", whole[:-9], whole[:-9] + bytes(9)):
        entry.write_bytes(damaged)
        check_run("model.mlir", "--cache-dir", "cache")
        assert entry.read_bytes() == whole


def run_large(number):
    weights = np.full((4, 18_000), number, np.float32) + np.arange(4, dtype=np.float32)[:, None]
    Path(f"{number}.mlir").write_text(model(weights))
    check_run(f"{number}.mlir", expected=X @ weights, FERRY_CACHE_DIR="cache", FERRY_CACHE_MIB="1")


def test_concurrent_writers_stay_within_the_bound():
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(run_large, range(8)))
    assert 0 < sum(file.stat().st_size for file in Path("cache").iterdir()) <= 1 << 20


def test_what_was_used_last_is_evicted_last():
    run_large(0)
    favourite = identities()
    Path("cache/notes.txt").write_text("not Ferry's")
    for number in range(1, 6):
        run_large(number)
        run_large(0)
    assert len(entries()) < 6 and favourite.items() <= identities().items()
    assert Path("cache/notes.txt").exists()


def test_a_writer_that_is_killed_leaves_no_entry_and_no_lock():
    killer = ["strace", "-f", "-o", "/dev/null", "-e", "trace=/^rename", "-e", "inject=/^rename:signal=KILL"]
    ferry("run", "model.mlir", "-i", "x.npy", "--cache-dir", "cache", before=killer, status=-signal.SIGKILL)
    assert not entries() and list(Path("cache").glob(".*.part"))
    for number in range(5):
        run_large(number)
    assert entries() and not list(Path("cache").glob(".*.part"))


@pytest.mark.parametrize(
    ("arguments", "is_mapped"),
    [("large.ferry", False), ("large.mlir --cache-dir cache", False), ("large.ferry --share-pages", True)],
)
def test_a_run_depends_on_its_file_only_if_asked(arguments, is_mapped):
    weights = np.random.default_rng(0).standard_normal((4, 70_000)).astype(np.float32)
    Path("large.mlir").write_text(model(weights))
    ferry("compile", "large.mlir", "-o", "large.ferry")
    check_run("large.mlir", "--cache-dir", "cache", expected=X @ weights)
    # The results fill the pipe, so the program is still loaded while they are read.
    command = [FERRY, "run", *arguments.split(), "-i", "x.npy", "-o", "/dev/stdout"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.peek(1)
        mappings = Path(f"/proc/{process.pid}/maps").read_text()
        np.testing.assert_allclose(np.load(io.BytesIO(process.stdout.read()))["arr_0"], X @ weights, atol=1e-4)
    assert (os.getcwd() in mappings) == is_mapped


def test_a_cache_that_cannot_be_made_is_a_warning_and_a_bad_size_an_error():
    printed = ferry("run", "model.mlir", "-i", "x.npy", "--cache-dir", "x.npy/cache")
    assert "result 0" in printed and "warning: cannot use x.npy/cache as a cache" in printed
    assert "FERRY_CACHE_MIB" in ferry("run", "model.mlir", "--cache-dir", "cache", FERRY_CACHE_MIB="1G", status=1)
