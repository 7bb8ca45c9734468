"""The CUDA device as a user meets it, on the simulated GPU, and the script that checks a real one."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
SIMULATOR = ROOT / "bazel-bin/runtime/cuda/testing"

PRODUCT = """func.func @main() -> tensor<256x256xf32> {
  %0 = stablehlo.iota dim = 0 : tensor<256x256xf32>
  %1 = stablehlo.optimization_barrier %0 : tensor<256x256xf32>
  %2 = stablehlo.dot %1, %1 : (tensor<256x256xf32>, tensor<256x256xf32>) -> tensor<256x256xf32>
  return %2 : tensor<256x256xf32>
}"""

ENDLESS = """func.func @main(%start: tensor<SIZExi32>) -> tensor<SIZExi32> {
  %0 = stablehlo.while(%x = %start) : tensor<SIZExi32>
  cond {
    %first = stablehlo.slice %x [0:1] : (tensor<SIZExi32>) -> tensor<1xi32>
    %scalar = stablehlo.reshape %first : (tensor<1xi32>) -> tensor<i32>
    %is_set = stablehlo.convert %scalar : (tensor<i32>) -> tensor<i1>
    stablehlo.return %is_set : tensor<i1>
  } do {
    %square = stablehlo.multiply %x, %x : tensor<SIZExi32>
    stablehlo.return %square : tensor<SIZExi32>
  }
  return %0 : tensor<SIZExi32>
}"""


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def ferry(arguments, status=0, **variables):
    environment = os.environ | {"LD_LIBRARY_PATH": f"{Path.cwd()}:{SIMULATOR}"} | variables
    command = [ROOT / "bazel-bin/tools/ferry", *arguments.split()]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def test_devices_says_what_it_found_or_why_it_found_nothing():
    assert "\ncuda:0  Simulated GPU, sm_90, " in ferry("devices")
    hidden = "no cuda device: the NVIDIA driver finds no GPU with CUDA_VISIBLE_DEVICES=''"
    assert hidden in ferry("devices", CUDA_VISIBLE_DEVICES="")
    Path("product.mlir").write_text(PRODUCT)
    assert hidden in ferry("run product.mlir --device cuda", 1, CUDA_VISIBLE_DEVICES="")
    assert "there is no device cuda:1" in ferry("run product.mlir --device cuda:1", 1)
    # An empty file hides any that the machine has.
    Path("libcuda.so.1").touch()
    assert "no cuda device: the NVIDIA driver is not installed" in ferry("devices")


def test_a_library_is_needed_only_by_the_programs_that_call_it():
    Path("product.mlir").write_text(PRODUCT)
    Path("libcudnn.so.9").touch()
    ferry("run product.mlir --device cuda --output out.npy")
    np.testing.assert_allclose(np.load("out.npy")[:, 0], np.arange(256) * (255 * 128), rtol=1e-6)
    for version in (12, 13):
        Path(f"libcublasLt.so.{version}").touch()
    assert "cuBLASLt is not installed" in ferry("run product.mlir --device cuda", 1)


def test_libraries_come_from_pips_folder_in_the_version_that_the_driver_serves():
    for name in ("cu13/lib/libcufft.so.12", "cufft/lib/libcufft.so.11"):
        Path("nvidia", name).parent.mkdir(parents=True)
        shutil.copy(SIMULATOR / "libcuda.so.1", Path("nvidia", name))
    for name in ("cu13/bin/ptxas", "cu13/nvvm/libdevice/libdevice.10.bc"):
        Path("nvidia", name).parent.mkdir(parents=True)
        Path("nvidia", name).touch()
    Path("libcuda.so.1").symlink_to(SIMULATOR / "libcuda.so.1")
    Path("libnccl.so.2").touch()
    packages = Path.cwd() / "nvidia"
    variables = {"LD_LIBRARY_PATH": ".", "FERRY_NVIDIA_PATH": str(packages), "CUDA_HOME": "", "CUDA_PATH": ""}
    listed = ferry("devices", **variables)
    for line in ("cuFFT is {}/cu13/lib/libcufft.so.12", "ptxas is {}/cu13/bin/ptxas", "libdevice is {}/cu13/nvvm"):
        assert line.format(packages) in listed
    assert re.search(r"NCCL is not installed .*ferry-compiler\[cuda13\]", listed)
    assert f"cuFFT is {packages}/cufft/lib/libcufft.so.11" in ferry(
        "devices", FERRY_SIMULATED_CUDA="12080", **variables
    )


@pytest.mark.parametrize("variables", [{"FERRY_SIMULATED_POOLS": "0"}, {"FERRY_SIMULATED_SM": "92"}])
def test_a_gpu_without_pools_or_unknown_to_ferry_runs_programs(variables):
    Path("product.mlir").write_text(PRODUCT)
    ferry("run product.mlir --device cuda --output out.npy", **variables)
    np.testing.assert_allclose(np.load("out.npy")[:, 0], np.arange(256) * (255 * 128), rtol=1e-6)


@pytest.mark.parametrize("size", [1, 60_000])
def test_a_timeout_ends_a_loop_on_the_device(size):
    Path("endless.mlir").write_text(ENDLESS.replace("SIZE", str(size)))
    np.save("one.npy", np.ones(size, np.int32))
    assert "deadline" in ferry("run endless.mlir --device cuda --input one.npy --timeout 0.2", 1)


def test_the_gpu_check_outlives_its_workers_and_reports_each_failure():
    shutil.copy(ROOT / "tools/gpu_check/check.py", ".")
    Path("conformance/cases").mkdir(parents=True)
    Path("conformance/cases/index.json").write_text('{"good": 0, "crash": 0, "wrong": 0, "last": 0}')
    Path("worker.py").write_text("""import json, sys
for name in sys.argv[2:]:
    if name == "crash":
        sys.exit("boom")
    print(json.dumps({"name": name, "failure": "wrong result" * (name == "wrong")}), flush=True)
""")

    def check(*arguments):
        done = subprocess.run([sys.executable, "check.py", "--step", "conformance", *arguments])
        return done.returncode, Path("gpu-check.md").read_text()

    status, report = check()
    assert status == 1
    for text in ("- crash: exit 1: boom", "- wrong: wrong result", "2 of 4 passed, and 2 failed"):
        assert text in report
    assert check("--only", "good|last")[0] == 0
    assert check("--only", "good", "--seconds", "0")[0] == 1
    assert check("--only", "good", "--step", "speed")[0] == 1
    Path("bench").mkdir()
    Path("bench/compare_gpu.py").write_text("import sys; print('a row'); sys.exit('slow' in sys.argv)")
    status, report = check("--only", "good", "--step", "speed")
    assert status == 0 and report.index("a row") < report.index("1 of 1 passed")
    assert check("--only", "good", "--step", "speed", "--workload", "slow")[0] == 1
