"""What --collect has written can be read however the run ends."""

import io
import json
import os
import signal
import struct
import subprocess
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest

FERRY = str(Path(__file__).parents[2] / "bazel-bin/tools/ferry")
every_format = pytest.mark.parametrize("name", ["c.npy", "c.npz", "c.safetensors"])


def write_counter(count=2**31 - 1, width=1, report_at=0, then_spin=False):
    """Sends rows of 0, 1, 2 and so on on channel 1. After the row `report_at` it sends that number on channel 2."""

    def send(channel, value, shape, token):
        return f""""stablehlo.send"({value}, {token}) {{is_host_transfer = true,
          channel_handle = #stablehlo.channel_handle<handle = {channel}, type = 2>}}
          : (tensor<{shape}>, !stablehlo.token) -> !stablehlo.token"""

    Path("counter.mlir").write_text(f"""
    func.func @main() -> tensor<i32> {{
      %zero = stablehlo.constant dense<0> : tensor<i32>
      %one = stablehlo.constant dense<1> : tensor<i32>
      %count = stablehlo.constant dense<{count}> : tensor<i32>
      %report_at = stablehlo.constant dense<{report_at}> : tensor<i32>
      %step_at_end = stablehlo.constant dense<{int(not then_spin)}> : tensor<i32>
      %start = stablehlo.create_token : !stablehlo.token
      %end:2 = stablehlo.while(%i = %zero, %t = %start) : tensor<i32>, !stablehlo.token
      cond {{
        %more = stablehlo.compare LT, %i, %count : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      }} do {{
        %row = stablehlo.broadcast_in_dim %i, dims = [] : (tensor<i32>) -> tensor<{width}xi32>
        %sent = {send(1, "%row", f"{width}xi32", "%t")}
        %reports = stablehlo.compare EQ, %i, %report_at : (tensor<i32>, tensor<i32>) -> tensor<i1>
        %reported = "stablehlo.if"(%reports) ({{
          %r = {send(2, "%i", "i32", "%sent")}
          stablehlo.return %r : !stablehlo.token
        }}, {{
          stablehlo.return %sent : !stablehlo.token
        }}) : (tensor<i1>) -> !stablehlo.token
        %next = stablehlo.add %i, %one : tensor<i32>
        stablehlo.return %next, %reported : tensor<i32>, !stablehlo.token
      }}
      %left = stablehlo.subtract %end#0, %count : tensor<i32>
      %last = stablehlo.while(%j = %left) : tensor<i32>
      cond {{
        %same = stablehlo.compare EQ, %j, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %same : tensor<i1>
      }} do {{
        %square = stablehlo.multiply %j, %j : tensor<i32>
        %k = stablehlo.add %square, %step_at_end : tensor<i32>
        stablehlo.return %k : tensor<i32>
      }}
      return %last : tensor<i32>
    }}""")


def read_safetensors(data):
    """As strict as the safetensors library: the arrays cover the rest of the file, with no gap."""
    start = 8 + struct.unpack_from("<Q", data)[0]
    rows, end = {}, 0
    for name, entry in json.loads(data[8:start]).items():
        assert entry["data_offsets"][0] == end
        rows[name] = np.frombuffer(data, np.int32, entry["shape"][0], start + end)
        end = entry["data_offsets"][1]
    assert start + end == len(data)
    return rows


def count_rows(name, data=None):
    data = data or Path(name).read_bytes()
    rows = read_safetensors(data) if name.endswith("safetensors") else np.load(io.BytesIO(data))
    if not name.endswith("npy"):
        assert list(rows) == [f"arr_{i}" for i in range(len(rows))]
        rows = np.array(list(rows.values()))
    assert (rows.T == np.arange(len(rows))).all()
    return len(rows)


def command(name, *flags):
    return [FERRY, "run", "counter.mlir", "--threads", "1", "--collect", f"1={name}", *flags]


def run(arguments, **options):
    return subprocess.run(arguments, capture_output=True, timeout=100, **options)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start():
    """Starts a run, and returns once it has reported."""
    processes = []

    def start(name):
        processes.append(subprocess.Popen(command(name), stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        assert processes[-1].stdout.readline().startswith(b"channel 2")
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@every_format
def test_a_kill_keeps_rare_values_and_the_next_run_tidies_up(name, start):
    write_counter(count=10, report_at=9, then_spin=True)
    process = start(name)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert count_rows(name) == 10
    write_counter(count=3)
    assert run(command(name)).returncode == 0
    assert count_rows(name) == 3 and sorted(os.listdir()) == [name, "counter.mlir"]


@every_format
def test_the_file_is_whole_before_each_system_call(name):
    write_counter(count=3, width=20_000)
    counts = set()
    for call in ("pwrite64", "/^rename", "ftruncate"):
        for number in range(1, 100):
            Path(name).unlink(missing_ok=True)
            killer = f"strace -f -o /dev/null -e trace={call} -e inject={call}:signal=KILL:when={number}"
            if run([*killer.split(), *command(name)]).returncode == 0:
                break
            counts.add(count_rows(name) if Path(name).exists() else 0)
    assert counts >= {0, 1, 2}
    assert run([FERRY, "run", "counter.mlir", "-i", name]).stderr.startswith(b"error: @main takes 0 inputs")


@every_format
def test_a_file_system_that_cannot_exchange_names(name):
    write_counter(count=500, width=100)
    for calls in ("renameat2", "renameat2,/^link"):
        refuser = f"strace -f -o /dev/null -e trace={calls} -e inject={calls}:error=EINVAL"
        assert run([*refuser.split(), *command(name)]).returncode == 0
        assert count_rows(name) == 500 and sorted(os.listdir()) == [name, "counter.mlir"]


@every_format
def test_two_sigterms_as_from_timeout_lose_nothing(name, start):
    write_counter(count=3000, report_at=2999, then_spin=True)
    process = start(name)
    process.send_signal(signal.SIGTERM)
    time.sleep(0.001)
    process.send_signal(signal.SIGTERM)
    assert (process.wait(), process.stderr.read()) == (1, b"error: interrupted\n")
    assert count_rows(name) == 3000 and sorted(os.listdir()) == [name, "counter.mlir"]


@every_format
def test_more_is_collected_than_fits_in_memory(name):
    write_counter(count=150, width=1 << 18)
    assert run(["prlimit", f"--data={100 << 20}", *command(name)]).returncode == 0
    assert count_rows(name) == 150
    Path(name).unlink()


@every_format
def test_a_full_disk_ends_the_run_and_keeps_what_fitted(name):
    write_counter(width=100)
    done = run(["prlimit", "--fsize=1000000", *command(name)], text=True)
    assert done.returncode == 1 and done.stderr.count("error: ") == 1
    assert f"cannot write {name}: File too large; it keeps the first {count_rows(name)} values" in done.stderr
    assert count_rows(name) > 1000 and sorted(os.listdir()) == [name, "counter.mlir"]


def test_an_npz_of_more_entries_than_16_bits_count():
    write_counter(count=70_000)
    assert run(command("c.npz")).returncode == 0
    with zipfile.ZipFile("c.npz") as archive:
        assert archive.testzip() is None and len(archive.namelist()) == 70_000
    assert np.load("c.npz")["arr_69999"] == 69_999
    assert b"but got 70000" in run([FERRY, "run", "counter.mlir", "-i", "c.npz"]).stderr


@every_format
def test_a_pipe_gets_the_bytes_that_a_file_would(name):
    write_counter(count=2000, width=20)
    assert run(command(name)).returncode == 0
    os.mkfifo(f"pipe.{name}")
    with subprocess.Popen(command(f"pipe.{name}"), stdout=subprocess.DEVNULL) as process:
        assert Path(f"pipe.{name}").read_bytes() == Path(name).read_bytes()
    assert process.returncode == 0 and count_rows(name) == 2000


def test_a_later_signal_does_not_wait_for_a_pipe_that_nobody_reads(start):
    write_counter(count=1, then_spin=True)
    os.mkfifo("pipe")
    process = start("pipe")
    while process.poll() is None:
        process.terminate()
        time.sleep(0.05)
    assert process.returncode == 1


def test_a_failure_before_the_run_keeps_the_earlier_file():
    write_counter(count=3)
    Path("c.npz").write_text("earlier")
    for mistake in (["--collect", "3=other.npz"], ["--collect", "2=no/c.npz"], ["--collect", "2=c.npz"]):
        assert run(command("c.npz", *mistake)).returncode == 1
        assert Path("c.npz").read_text() == "earlier" and sorted(os.listdir()) == ["c.npz", "counter.mlir"]


def test_each_device_has_its_own_file_whatever_the_limit_on_open_files():
    write_counter(count=30)
    done = run(["prlimit", "--nofile=20:1000", *command("c{}.npz", "--replicas", "16")])
    assert done.returncode == 0, done.stderr
    assert [count_rows(f"c{device}.npz") for device in range(16)] == [30] * 16
