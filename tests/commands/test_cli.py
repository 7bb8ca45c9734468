"""The ferry command as a user meets it: files, channels, mistakes, signals and the examples."""

import io
import json
import math
import os
import signal
import struct
import subprocess
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
FERRY = str(ROOT / "bazel-bin/tools/ferry")
SMOOTH = str(ROOT / "examples/streaming/smooth.mlir")
X = np.arange(6, dtype=np.float32).reshape(2, 3)
Y = np.full((2, 3), 10, np.float32)

SUBTRACT = """
func.func @main(%x: tensor<2x3xf32> {x}, %y: tensor<2x3xf32> {y}) -> tensor<2x3xf32> {{
  %0 = stablehlo.subtract %x, %y : tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}}"""

# Sends 1, 2 and 3 on channel 1 and then 0 on channel 2, and never ends.
ENDLESS = """
func.func @main() -> tensor<i32> {
  %values = stablehlo.constant dense<[1, 2, 3]> : tensor<3xi32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %t0 = stablehlo.create_token : !stablehlo.token
  %t1 = "stablehlo.send"(%values, %t0) {channel_handle = #stablehlo.channel_handle<handle = 1, type = 2>,
      is_host_transfer = true} : (tensor<3xi32>, !stablehlo.token) -> !stablehlo.token
  %t2 = "stablehlo.send"(%zero, %t1) {channel_handle = #stablehlo.channel_handle<handle = 2, type = 2>,
      is_host_transfer = true} : (tensor<i32>, !stablehlo.token) -> !stablehlo.token
  %0 = stablehlo.while(%i = %zero) : tensor<i32>
  cond {
    %same = stablehlo.compare EQ, %i, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %same : tensor<i1>
  } do {
    %square = stablehlo.multiply %i, %i : tensor<i32>
    stablehlo.return %square : tensor<i32>
  }
  return %0 : tensor<i32>
}"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plain.mlir").write_text(SUBTRACT.format(x="", y=""))
    Path("named.mlir").write_text(SUBTRACT.format(x="loc(\"params['dense']['w']\")", y='loc("y")'))
    Path("endless.mlir").write_text(ENDLESS)
    np.save("x.npy", X)
    np.save("y.npy", Y)
    np.savez("xy.npz", X, Y)
    np.save("three.npy", np.int32(3))


def ferry(command, status=0, under=(), **options):
    """Returns what it printed: on standard output if it is to succeed, else on standard error."""
    arguments = command.split() if isinstance(command, str) else command
    done = subprocess.run([*under, FERRY, *arguments], capture_output=True, text=True, timeout=60, **options)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def arrays(path):
    with np.load(path) as saved:
        return [saved[f"arr_{i}"] for i in range(len(saved))]


def write_identity(*types):
    parameters = ", ".join(f"%{i}: tensor<{t}>" for i, t in enumerate(types))
    values, results = ", ".join(f"%{i}" for i in range(len(types))), ", ".join(f"tensor<{t}>" for t in types)
    Path("identity.mlir").write_text(f"func.func @main({parameters}) -> ({results}) {{ return {values} : {results} }}")


def save_safetensors(path, tensors):
    header, data = {"__metadata__": {"format": "np"}}, b""
    for name, x in tensors.items():
        header[name] = {"dtype": "F32", "shape": x.shape, "data_offsets": [len(data), len(data) + x.nbytes]}
        data += x.tobytes()
    text = json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)


def expect_difference(command):
    assert ferry(f"run {command} --output out.npy") == ""
    np.testing.assert_array_equal(np.load("out.npy"), X - Y, strict=True)


def test_prints_results():
    assert ferry("run plain.mlir --input xy.npz") == "result 0: f32[2,3] =\n[[-10  -9  -8]\n [ -7  -6  -5]]\n"


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("x", [X, np.asfortranarray(X), X.astype(">f4"), np.asfortranarray(X.astype(">f4"))])
def test_reads_every_kind_of_npy(version, x):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, x, version)
    expect_difference("plain.mlir --input x.npy --input y.npy")


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_reads_zip64_in_numeric_order(compression, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)
    with zipfile.ZipFile("in.npz", "w", compression) as archive:
        for name, x in [("arr_10.npy", Y), ("arr_9.npy", X)]:
            with archive.open(name, "w", force_zip64=True) as member:
                np.save(member, x)
    expect_difference("plain.mlir --input in.npz")


@pytest.mark.parametrize("name", ["params['dense']['w']", "params.dense.w", "dense/w"])
def test_matches_by_name(name):
    np.savez("both.npz", **{"y": Y, name: X, "optimizer_state": Y})
    expect_difference("named.mlir --input both.npz")
    save_safetensors("weights.safetensors", {name: X})
    expect_difference("named.mlir --input y.npy --input weights.safetensors")


def test_matches_by_shape_without_names():
    write_identity("2x3xf32", "i32")
    np.savez("in.npz", a=np.int32(7), b=X)
    ferry("run identity.mlir --input in.npz --output out.npz")
    assert arrays("out.npz")[1] == 7


UNUSABLE = {
    "note": "trained on Monday",
    "date": np.datetime64("2020-02-02"),
    "settings": np.array({"rate": 1}),
    "table": np.zeros(2, [("a", "i4")]),
}


def test_entries_that_no_program_can_take_matter_only_if_needed():
    np.savez("in.npz", y=Y, **{"dense.w": X}, **UNUSABLE)
    with zipfile.ZipFile("in.npz", "a") as archive:
        archive.writestr("README.txt", "weights")
    expect_difference("named.mlir --input in.npz")
    np.savez("in.npz", X, Y, **UNUSABLE)
    expect_difference("plain.mlir --input in.npz")
    save_safetensors("in.safetensors", {"dense.w": X, "packed": Y})
    Path("in.safetensors").write_bytes(b'"F4" '.join(Path("in.safetensors").read_bytes().rsplit(b'"F32"', 1)))
    expect_difference("named.mlir --input in.safetensors --input y.npy")
    np.savez("feed.npz", *np.float32([8, 8, 0]), **UNUSABLE)
    assert ferry(["run", SMOOTH, *"--input three.npy --feed sample=feed.npz".split()]).count("average") == 3

    np.savez("in.npz", y="text")
    needed = "input 1 (in.npz: y) is needed, since @main takes f32[2,3], but it holds strings"
    assert needed in ferry("run named.mlir --input x.npy --input in.npz", status=1)
    assert "in.npz: y: it holds strings" in ferry("run plain.mlir --input x.npy --input in.npz", status=1)


def test_one_8_bit_float_is_not_read_as_another_if_the_file_tells():
    write_identity("2x3xf8E4M3FN")
    np.save("in.npy", X.astype(ml_dtypes.float8_e5m2))
    assert "is f8E5M2[2,3], but @main takes f8E4M3FN[2,3]" in ferry("run identity.mlir --input in.npy", status=1)


def test_every_type_comes_back():
    types = {"i1": bool, "i8": np.int8, "ui64": np.uint64, "f16": np.float16, "f64": np.float64}
    types |= {"complex<f32>": np.complex64, "bf16": ml_dtypes.bfloat16, "f8E4M3FN": ml_dtypes.float8_e4m3fn}
    types |= {"f8E5M2": ml_dtypes.float8_e5m2, "i4": ml_dtypes.int4}
    write_identity(*(f"2x3x{name}" for name in types))
    np.savez("in.npz", *(X.astype(dtype) for dtype in types.values()))
    ferry("run identity.mlir --input in.npz --output out.npz")
    for result, dtype in zip(arrays("out.npz"), types.values(), strict=True):
        np.testing.assert_array_equal(result.view(dtype) if result.dtype.kind == "V" else result, X.astype(dtype))


def test_reads_and_writes_pipes():
    command = [FERRY, "run", "plain.mlir", "--input", "/dev/stdin", "--output", "/dev/stdout"]
    output = subprocess.check_output(command, input=Path("xy.npz").read_bytes())
    np.testing.assert_array_equal(arrays(io.BytesIO(output))[0], X - Y)


def test_bench_and_devices():
    report = json.loads(ferry("bench plain.mlir --input xy.npz --json --threads 3 --output out.npz"))
    assert report["compile_seconds"] > 0 and report["calls"] >= 5
    assert 0 < report["min_run_seconds"] <= report["run_seconds"] <= report["max_run_seconds"]
    np.testing.assert_array_equal(arrays("out.npz")[0], X - Y)
    assert ", 3 threads, " in ferry("devices", env={**os.environ, "FERRY_NUM_THREADS": "3"})


def test_profile_accounts_for_each_kernel():
    Path("dot.mlir").write_text("""func.func @main(%x: tensor<256x256xf32>) -> tensor<256x256xf32> {
      %0 = stablehlo.dot %x, %x : (tensor<256x256xf32>, tensor<256x256xf32>) -> tensor<256x256xf32>
      return %0 : tensor<256x256xf32>
    }""")
    np.save("x.npy", np.ones((256, 256), np.float32))
    profile = json.loads(ferry("bench dot.mlir --input x.npy --json --profile"))["profile"]
    [dot] = [step for step in profile["steps"] if step["flops"]]
    assert (dot["step"], dot["place"], dot["calls"]) == ("dot -> f32[256,256]", "dot.mlir:2", 1)
    assert (dot["flops"], dot["bytes"]) == (2 * 256**3, 2 * 4 * 256**2) and dot["seconds"] > 0
    assert profile["peak_flops_per_second"] > 0 and profile["peak_bytes_per_second"] > 0
    assert {"read", "ferry-lower", "ferry-optimize", "ferry-fuse", "code"} <= profile["compile_seconds"].keys()
    for estimate in (dot["estimate"], profile["estimate"]):
        assert estimate["work_seconds"] > 0 and estimate["critical_path_seconds"] > 0
        assert estimate["speed_ups"].keys() == {"2", "16", "64"}
    assert "dot -> f32[256,256]  dot.mlir:2" in ferry("bench dot.mlir --input x.npy --profile")

    ferry("bench dot.mlir --input x.npy --threads 2 --trace trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    [step, *tasks] = [event for event in events if event["ph"] == "X"]
    assert tracks[step["tid"]] == "steps" and tasks and all(tracks[task["tid"]].startswith("thread") for task in tasks)
    assert all(step["ts"] <= task["ts"] <= step["ts"] + step["dur"] for task in tasks)


def test_trace_shows_transfers_and_keeps_names_as_text():
    name = 'a "b" \\ c.mlir'
    Path(name).write_text(Path(SMOOTH).read_text())
    np.save("feed.npy", np.float32([2, 3, 4]))
    ferry(["bench", name, *"--input three.npy --feed 1=feed.npy --trace trace.json".split()])
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert [event["name"].split(" ->")[0] for event in slices] == ["recv on sample", "send on average"] * 3
    assert all(event["args"]["place"].startswith(name + ":") for event in slices)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("missing.mlir", "cannot read missing.mlir: No such file"),
        ("broken.mlir", "broken.mlir:1:"),
        ("plain.mlir --input missing.npy", "cannot read missing.npy"),
        ("plain.mlir --input plain.mlir", "plain.mlir: it is not a .npy"),
        ("plain.mlir --input cut.npz", "cut.npz: the .npz archive is damaged"),
        ("plain.mlir --input objects.npz", "objects.npz: arr_0: it is an array of pickled Python objects"),
        ("plain.mlir", "@main takes 2 inputs (f32[2,3], f32[2,3]), but got 0"),
        ("plain.mlir --input xy.npz --input x.npy", "but got 3"),
        (
            "plain.mlir --input f64.npz",
            "input 1 (f64.npz: arr_1) is f64[2,3], but @main takes f32[2,3]; save it as float32",
        ),
        ("plain.mlir --input turned.npz", "input 0 (turned.npz: arr_0) is f32[3,2], but @main takes f32[2,3]\n"),
        ("plain.mlir --input names.npz", "fits several of the parameters"),
        ("named.mlir --input names.npz", "no parameter has the name of names.npz: z"),
        ("named.mlir --input names.npz --input names.npz", "y is given twice"),
        ("plain.mlir --input xy.npz --entry other", "other"),
        ("plain.mlir --input xy.npz --device cpu:1", "there is no device cpu:1"),
        ("plain.mlir --input xy.npz --feed 1=x.npy", "--feed 1: @main receives on no channel"),
        ("endless.mlir --collect 3=c.npz", "sends only on channel 1, channel 2"),
        ("endless.mlir --collect 1=no/c.npz", "cannot write no/c.npz: No such file"),
        ("endless.mlir --collect 1=./out.npz", "also the program or another output"),
        ("endless.mlir --timeout 0.05", "deadline"),
        ("endless.mlir -i x.npy --collect 1=x.npy", "also an input or a feed"),
        ("huge.mlir", "out of memory"),
    ],
)
def test_a_mistake_gets_a_message_and_loses_nothing(command, message):
    Path("broken.mlir").write_text("func.func @main( {")
    huge = "tensor<1000000x4000000xf32>"  # The compiler accepts it, so it is the run that must refuse.
    Path("huge.mlir").write_text(
        f"func.func @main() -> {huge} {{ %0 = stablehlo.iota dim = 1 : {huge}\nreturn %0 : {huge} }}"
    )
    Path("cut.npz").write_bytes(Path("xy.npz").read_bytes()[:-30])
    np.savez("objects.npz", np.array([{}]))
    np.savez("f64.npz", X, Y.astype(np.float64))
    np.savez("turned.npz", X.T, Y)
    np.savez("names.npz", y=Y, z=X)
    Path("out.npz").write_text("earlier")
    before = sorted(os.listdir())
    printed = ferry(f"run {command} --output out.npz", status=1)
    assert message in printed and printed.count("error: ") == 1
    assert Path("out.npz").read_text() == "earlier" and sorted(os.listdir()) == before


@pytest.mark.parametrize(
    "command",
    ["", "walk", "run", "run a b", "run a --fast", "run a --input", "run a --threads 0", "run a --threads two"]
    + ["run a --device tpu", "run a --feed x.npy", "run a --timeout nan", "run a --json", "devices a"],
)
def test_bad_usage(command):
    assert "--help" in ferry(command, status=2)


def test_a_full_disk_keeps_the_earlier_output():
    Path("out.npz").write_text("earlier")
    before = sorted(os.listdir())
    assert "cannot write out.npz" in ferry(
        "run plain.mlir -i xy.npz -o out.npz", status=1, under=["prlimit", "--fsize=64"]
    )
    assert Path("out.npz").read_text() == "earlier" and sorted(os.listdir()) == before


def test_a_closed_pipe_ends_the_run():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([FERRY, "run", "endless.mlir"], stdout=writer, stderr=subprocess.PIPE, text=True, timeout=60)
    os.close(writer)
    assert done.returncode == 1 and "standard output" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_saves_what_was_collected(number):
    command = [FERRY, "run", "endless.mlir", "--collect", "1=c.npz", "--output", "out.npz", "--timeout", "60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "channel 2: i32[] = 0\n"
        process.send_signal(number)
        assert (process.wait(), process.stderr.read()) == (1, "error: interrupted\n")
    assert [x.tolist() for x in arrays("c.npz")] == [[1, 2, 3]] and not Path("out.npz").exists()


@pytest.mark.parametrize("command", ["run", "bench"])
def test_feed_and_collect(command):
    np.savez("feed.npz", *np.float32([8, 8, 0]))
    ferry([command, SMOOTH, *"--input three.npy --feed sample=feed.npz --collect 2=c.npz".split()])
    assert arrays("c.npz") == [4, 6, 3]
    np.save("feed.npy", np.float32([2, 3, 4]))
    ferry([command, SMOOTH, *"--input three.npy --feed 1=feed.npy --collect average=c.npy".split()])
    assert np.load("c.npy").tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("feed", "message", "collected"),
    [
        (None, "nothing feeds it; pass --feed sample=FILE", []),
        ([np.float32(8), np.float32(8)], "the feed ran dry: feed.npz has only 2 values", [4, 6]),
        ([np.float32(8), np.float64(8)], "value 1 (feed.npz: arr_1) is f64[], but the program receives f32[]", [4]),
    ],
)
def test_a_bad_feed_names_its_channel_and_keeps_what_was_collected(feed, message, collected):
    np.savez("feed.npz", *feed or [])
    command = ["run", SMOOTH, "--input", "three.npy", "--collect", "average=c.npz"]
    assert f"recv on channel 1 (sample): {message}" in ferry(command + ["--feed", "sample=feed.npz"] * bool(feed), 1)
    assert arrays("c.npz") == collected


def test_the_demo_reads_its_digits_and_streams_pi():
    printed = subprocess.check_output([ROOT / "examples/demo.sh", FERRY], text=True)
    assert "= [3 1 4 1 5 9 2]" in printed
    estimates = [float(line.split("=")[1]) for line in printed.splitlines() if line.startswith("estimate:")]
    np.testing.assert_allclose(math.pi - np.array(estimates), 10.0 ** -np.arange(1, 8), rtol=0.01)


RELAY = """func.func private @put(%a: tensor<i32>, %b: tensor<2xf32>, %t: !stablehlo.token) -> !stablehlo.token {
  %0 = "stablehlo.outfeed"(%a, %b, %t)
      : (tensor<i32>, tensor<2xf32>, !stablehlo.token) -> !stablehlo.token
  return %0 : !stablehlo.token
}
func.func @main() {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %t0 = stablehlo.create_token : !stablehlo.token
  %r:2 = stablehlo.while(%go = %zero, %t = %t0) : tensor<i32>, !stablehlo.token
  cond {
    %c = stablehlo.compare GE, %go, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  } do {
    %k, %v, %t1 = "stablehlo.infeed"(%t)
        : (!stablehlo.token) -> (tensor<i32>, tensor<2xf32>, !stablehlo.token)
    %p = stablehlo.compare GT, %k, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %t2 = "stablehlo.if"(%p) ({
      %s = func.call @put(%k, %v, %t1) : (tensor<i32>, tensor<2xf32>, !stablehlo.token) -> !stablehlo.token
      stablehlo.return %s : !stablehlo.token
    }, {
      stablehlo.return %t1 : !stablehlo.token
    }) : (tensor<i1>) -> !stablehlo.token
    stablehlo.return %k, %t2 : tensor<i32>, !stablehlo.token
  }
  return
}
"""


def test_transfers_of_several_values_in_a_loop_a_branch_and_a_call():
    Path("relay.mlir").write_text(RELAY)
    np.savez("feed.npz", *(value for k in (3, 0, 5, -1) for value in (np.int32(k), np.float32([k, 1]))))
    ferry("run relay.mlir --feed infeed=feed.npz --collect outfeed=c.npz")
    assert [x.tolist() for x in arrays("c.npz")] == [3, [3, 1], 5, [5, 1]]


def test_a_timeout_ends_one_long_kernel():
    array = "tensor<1000000000000xf32>"
    Path("long.mlir").write_text(f"""func.func @main() -> tensor<f32> {{
      %zero = stablehlo.constant dense<0.0> : tensor<f32>
      %0 = stablehlo.iota dim = 0 : {array}
      %1 = stablehlo.reduce(%0 init: %zero) applies stablehlo.add across dimensions = [0]
          : ({array}, tensor<f32>) -> tensor<f32>
      return %1 : tensor<f32>
    }}""")
    assert "deadline" in ferry("run long.mlir --timeout 0.05", status=1)


def test_an_interrupt_does_not_wait_for_a_pipe_that_nobody_reads():
    os.mkfifo("pipe")
    command = [FERRY, "run", ROOT / "examples/streaming/pi.mlir", "--output", "pipe"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        for _ in range(7):
            assert process.stdout.readline().startswith(b"estimate")
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.2)
        process.terminate()
        assert process.wait(60) == 1


def test_output_to_a_redirected_stdout_keeps_what_is_there():
    Path("log").write_text("earlier")
    with open("log", "a") as log:
        subprocess.run([FERRY, "run", "plain.mlir", "-i", "xy.npz", "-o", "/dev/stdout"], stdout=log, check=True)
    assert Path("log").read_bytes().startswith(b"earlierPK")
