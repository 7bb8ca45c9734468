"""Arrays of strings in the files that the ferry command reads and writes."""

import subprocess

import numpy as np
import pytest
from harness import FERRY

SAME = """
func.func @main(%b: tensor<2x2x6xui8> loc("text.bytes"), %n: tensor<2x2xi32> loc("text.lengths"))
    -> (tensor<2x2x6xui8>, tensor<2x2xi32>) {
  return %b, %n : tensor<2x2x6xui8>, tensor<2x2xi32>
}"""
ECHO = """
func.func @main(%t: !stablehlo.token) -> !stablehlo.token {
  %b, %n, %u = "stablehlo.recv"(%t) {channel_handle = #stablehlo.channel_handle<handle = 1, type = 3>,
      is_host_transfer = true} : (!stablehlo.token) -> (tensor<4xui8>, tensor<i32>, !stablehlo.token)
  %v = "stablehlo.send"(%b, %n, %u) {channel_handle = #stablehlo.channel_handle<handle = 2, type = 2>,
      is_host_transfer = true} : (tensor<4xui8>, tensor<i32>, !stablehlo.token) -> !stablehlo.token
  return %v : !stablehlo.token
}"""
WORDS = np.array([["", "größ"], ["a\0b", "🚢"]])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "same.mlir").write_text(SAME)
    (tmp_path / "echo.mlir").write_text(ECHO)


def ferry(line, status=0):
    done = subprocess.run([FERRY, *line.split()], capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("words", [WORDS, np.char.encode(WORDS), np.asfortranarray(WORDS.astype(">U9"))])
def test_a_program_sees_bytes_and_lengths_and_gives_strings_back(words):
    np.save("in.npy", words)
    np.savez("in.npz", text=words)
    ferry("run same.mlir -i in.npy -o out.npz")
    np.testing.assert_array_equal(np.load("out.npz")["arr_1"], [[0, 6], [3, 4]])
    ferry("run same.mlir -i in.npz --strings -o out.npy")
    np.testing.assert_array_equal(np.char.decode(np.load("out.npy")), WORDS)
    assert ferry("run same.mlir -i in.npz --strings") == 'result 0: string[2,2] = ["", "größ", "a\\000b", "🚢"]\n'


def test_a_string_that_is_too_long_is_an_error():
    np.save("in.npy", np.array([["a", "b"], ["größer", "c"]]))
    assert "string 2 has 8 bytes, but there is room for 6" in ferry("run same.mlir -i in.npy", status=1)
    np.save("feed.npy", np.array(["ferry"]))
    assert "has 5 bytes, but there is room for 4" in ferry("run echo.mlir --feed 1=feed.npy", status=1)


def test_a_channel_is_fed_one_string_at_a_time_and_collects_them():
    np.save("feed.npy", np.array(["ship", "boat"]))
    assert ferry("run echo.mlir --feed 1=feed.npy --strings") == 'channel 2: string[] = "ship"\n'
    ferry("run echo.mlir --feed 1=feed.npy --strings --collect 2=sent.npy")
    assert np.load("sent.npy").tolist() == [b"ship"]
    assert "cannot hold strings" in ferry("run echo.mlir --strings --collect 2=sent.safetensors", status=1)
