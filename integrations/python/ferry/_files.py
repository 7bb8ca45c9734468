"""Finds Ferry's native files, in an installation or in a built checkout."""

import ctypes
import functools
import importlib.util
import os
from pathlib import Path
from typing import Any

_LIBRARY = "lib/ferry/libferry.so"


@functools.cache
def _point_at_nvidias_packages() -> None:
    """The native code looks in its own environment, but Python may import from others too."""
    if (packages := importlib.util.find_spec("nvidia")) and packages.submodule_search_locations:
        os.environ.setdefault("FERRY_NVIDIA_PATH", os.pathsep.join(packages.submodule_search_locations))


def _find(variable: str, installed: str, built: str) -> Path:
    _point_at_nvidias_packages()
    if chosen := os.environ.get(variable):
        return Path(chosen).absolute()
    # Wherever an installer puts the package, the wheel's bin/ and lib/ are in a folder above it.
    for folder in Path(__file__).absolute().parents:
        if (folder / _LIBRARY).exists():
            return folder / installed
        if (folder / "tools/build/setup.sh").exists():
            if (folder / built).exists():
                return folder / built
            raise FileNotFoundError(f"{folder / built} is missing; run ./dev build")
    raise FileNotFoundError(f"no folder above {__file__} has {installed}; install ferry-compiler again")


def plugin_path() -> Path:
    """The PJRT plugin, for any framework that loads one."""
    return _find("FERRY_PJRT_PLUGIN", _LIBRARY, "bazel-bin/integrations/pjrt/libferry_pjrt.so")


def command_path() -> Path:
    """The `ferry` command that came with this package."""
    return _find("FERRY", "bin/ferry", "bazel-bin/tools/ferry")


def c_api_path() -> Path:
    """The library behind ferry.h."""
    return _find("FERRY_C_API", _LIBRARY, "bazel-bin/tools/libferry.so")


def state_path(compiled: Path) -> Path:
    """Where `compile` leaves the first values of what a model mutates."""
    return compiled.with_name(compiled.name + ".state.npz")


@functools.cache
def plugin_function(name: str, result: Any = None) -> Any:
    """One that the plugin exports. Its arguments are bytes, None, or objects of ctypes."""
    function = getattr(ctypes.CDLL(str(plugin_path())), name)
    function.restype = result
    return function
