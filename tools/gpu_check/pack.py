"""Packs all that checks a real GPU into dist/ferry-gpu-check.tar.xz. `./dev gpu-check` builds it and runs this."""

import argparse
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

NAME = "ferry-gpu-check"
MAX_BYTES = 60 << 20
TOOLKIT = Path.home() / ".cache/ferry/cuda"
# What any Linux has, and what must not take the place of its own.
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z)\.so")


def stage(root: Path, binaries: list[Path], outside: dict[str, Path]) -> None:
    (root / "bin").mkdir(parents=True)
    (root / "lib").mkdir()
    for binary in binaries:
        subprocess.run(["/usr/lib/llvm-22/bin/llvm-strip", binary, "-o", root / "bin" / binary.name], check=True)
        needed = subprocess.run(["ldd", binary], check=True, capture_output=True, text=True).stdout
        for name, path in re.findall(r"(\S+) => (\S+)", needed):
            if not SYSTEM_LIBRARIES.match(name):
                shutil.copyfile(path, root / "lib" / name)
    for name in ("bin/ptxas", "nvvm/libdevice/libdevice.10.bc"):
        (root / "cuda" / name).parent.mkdir(parents=True)
        shutil.copy(TOOLKIT / name, root / "cuda" / name)

    folders = {"benchmarks": Path("benchmarks"), "python": Path("integrations/python"), ".": Path(__file__).parent}
    for name, folder in (folders | outside).items():
        ignored = shutil.ignore_patterns("__pycache__", "pack.py")
        shutil.copytree(folder, root / name, ignore=ignored, dirs_exist_ok=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev gpu-check", description=__doc__)
    parser.add_argument("--binary", type=Path, action="append", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--conformance", type=Path, metavar="DIR", help="a suite to pack too: run.py and cases/")
    parser.add_argument("--bench", type=Path, metavar="DIR", help="likewise: compare_gpu.py and its workloads")
    options = parser.parse_args()
    outside = {}
    for name, file in (("conformance", "cases/index.json"), ("bench", "compare_gpu.py")):
        given = getattr(options, name)
        folder = given or Path("../shared", name)
        if (folder / file).exists():
            outside[name] = folder
        elif given:
            parser.error(f"{given} has no {file}")

    bundle = Path("dist", f"{NAME}.tar.xz")
    bundle.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        stage(Path(folder, NAME), options.binary, outside)
        with tarfile.open(bundle, "w:xz", preset=2) as archive:
            archive.add(Path(folder, NAME), NAME)
    size = bundle.stat().st_size
    print(f"{bundle}: {size / 2**20:.1f} MiB. On the GPU's machine: tar xf {bundle.name} && python3 {NAME}/check.py")
    if size > MAX_BYTES:
        print(f"error: the bundle must stay under {MAX_BYTES >> 20} MiB", file=sys.stderr)
    return int(size > MAX_BYTES)


if __name__ == "__main__":
    sys.exit(main())
