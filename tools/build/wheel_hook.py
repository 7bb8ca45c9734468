"""Hatchling's hook that builds the wheel's native files: bin/ferry, bin/ferry-opt and lib/ferry."""

import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

LIBRARY = "tools/libferry.so"
LAUNCHERS = {"ferry": "tools/ferry-launcher", "ferry-opt": "tools/ferry-opt-launcher"}
STATIC_PACKAGES = ["libabsl-dev", "libcli11-dev", "libprotobuf-dev", "llvm-22-dev"]
MANYLINUX = "manylinux_2_34"  # ./dev test has auditwheel confirm it
# What such a system has.
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z)\.so")


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def copy_stripped(source: Path, target: Path) -> Path:
    run("/usr/lib/llvm-22/bin/llvm-strip", source, "-o", target)
    target.chmod(0o755)
    return target


def bundle(library: Path, folder: Path) -> None:
    """Copies a library and those that it needs. They get new names, so that no other package loads them as its own."""
    found = re.findall(r"(\S+) => (\S+)", run("ldd", library))
    needed = {name: Path(path).resolve() for name, path in found if not SYSTEM_LIBRARIES.match(name)}
    renamed = {name: name.replace(".so", "-ferry.so") for name in needed}
    replacements = [word for pair in renamed.items() for word in ("--replace-needed", *pair)]
    for name, source in ({library.name: library} | needed).items():
        copy = copy_stripped(source, folder / renamed.get(name, name))
        run("patchelf", *replacements, copy)
        run("patchelf", "--set-soname", copy.name, "--set-rpath", "$ORIGIN", copy)

    # Debian lists a file under /lib or /usr/lib, so it is looked up by its name.
    owners = run("dpkg-query", "--search", *(f"*/{path.name}" for path in needed.values()))
    (folder / "licenses").mkdir()
    for package in {*STATIC_PACKAGES, *re.findall(r"^[^:]+", owners, re.MULTILINE)}:
        shutil.copyfile(f"/usr/share/doc/{package}/copyright", folder / "licenses" / package)
    shutil.copyfile(Path.home() / ".cache/ferry/wheels/cudnn/LICENSE.txt", folder / "licenses/cudnn-frontend")


class NativeFiles(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        run(root / "dev", "bazel", "build", LIBRARY, *LAUNCHERS.values())
        self._stage = tempfile.TemporaryDirectory()
        libraries, commands = Path(self._stage.name, "lib"), Path(self._stage.name, "bin")
        libraries.mkdir()
        commands.mkdir()
        bundle(root / "bazel-bin" / LIBRARY, libraries)
        for name, launcher in LAUNCHERS.items():
            copy = copy_stripped(root / "bazel-bin" / launcher, commands / name)
            run("patchelf", "--set-rpath", "$ORIGIN/../lib/ferry", copy)

        # As data and not as scripts, the launchers lie where they find the library in the wheel too, for auditwheel.
        build_data["shared_data"][str(commands)] = "bin"
        build_data["shared_data"][str(libraries)] = "lib/ferry"
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{MANYLINUX}_{platform.machine()}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._stage.cleanup()
