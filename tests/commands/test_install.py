"""`./dev install`, and projects outside the checkout that build against what it installs."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FITTED = "y = 3.000 x + 2.000, with loss 0.000\n"


def run(*command, status=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run("tools/build/install.sh", folder / "first place", cwd=ROOT)
    yield (folder / "first place").rename(folder / "moved")
    shutil.rmtree(folder)


def test_a_cmake_project_builds_and_is_clean_under_address_sanitizer(prefix, tmp_path):
    shutil.copytree(ROOT / "examples/host", tmp_path / "source")
    flags = "-fsanitize=address -Wall -Wextra -Wpedantic -Werror"
    environment = os.environ | {"CC": "clang-22", "CXX": "clang++-22", "CFLAGS": flags, "CXXFLAGS": flags}
    run("cmake", "-S", "source", "-B", ".", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path, env=environment)
    run("cmake", "--build", tmp_path)
    assert run("./train", "step.ferry", cwd=tmp_path) == FITTED
    assert run("./embed", cwd=tmp_path).split() == ["6", "24", "120", "720"]
    assert run("./classify", cwd=tmp_path).endswith("300 of 300 points are right.\n")


def test_a_generated_library_lives_beside_the_api(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.20)
        project(both C)
        find_package(Ferry 0.1 REQUIRED)
        ferry_add_library(step PROGRAM "{ROOT}/examples/host/step.mlir")
        add_executable(both both.c)
        target_link_libraries(both PRIVATE step Ferry::runtime)""")
    (tmp_path / "both.c").write_text("""
        #include <ferry.h>
        #include <step.h>
        int main(void) { return step_run(NULL, NULL, NULL) == 0 || ferry_api_version() != FERRY_API_VERSION; }""")
    run("cmake", ".", f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_C_COMPILER=clang-22", cwd=tmp_path)
    run("cmake", "--build", tmp_path)
    run(tmp_path / "both")


@pytest.mark.parametrize("library", ["ferry", "ferry_runtime"])
def test_pkg_config_gives_each_library(prefix, tmp_path, library):
    environment = os.environ | {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig", "LD_LIBRARY_PATH": prefix / "lib"}
    flags = run("pkg-config", "--cflags", "--libs", library, env=environment).split()
    run("clang-22", "-std=c99", ROOT / "examples/host/train.c", *flags, "-o", tmp_path / "train")

    def train(target, status=0):
        file = tmp_path / "step.ferry"
        run(prefix / "bin/ferry", "compile", ROOT / "examples/host/step.mlir", "-o", file, "--target", target)
        return run(tmp_path / "train", file, env=environment, status=status)

    assert train("x86_64-linux-gnu") == FITTED
    if library == "ferry":
        assert train("aarch64-linux-gnu") == FITTED
    else:
        assert "the code is for aarch64" in train("aarch64-linux-gnu", status=1)


def test_the_runtime_exports_the_api_alone_and_holds_no_compiler(prefix):
    header = (prefix / "include/ferry.h").read_text()
    runtime = prefix / "lib/libferry_runtime.so"
    exported = run("llvm-nm-22", "--dynamic", "--defined-only", "--just-symbol-name", runtime).split()
    exported.remove("XLA_FFI_GetApi")
    assert len(exported) == header.count("\nFERRY_API ") and all(f" {name}(" in header for name in exported)
    symbols = run("llvm-nm-22", "--demangle", runtime)
    assert "ferry::" in symbols and "llvm::" not in symbols and "mlir::" not in symbols


@pytest.mark.parametrize("library", ["ferry", "ferry_runtime"])
def test_a_host_may_have_other_versions_of_abseil_and_protobuf(prefix, library):
    dynamic = run("llvm-readelf-22", "--dynamic", "--dyn-symbols", prefix / f"lib/lib{library}.so")
    assert "libc.so" in dynamic and "absl" not in dynamic and "protobuf" not in dynamic
