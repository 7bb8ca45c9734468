"""Calls a shared library that `ferry compile` made (runtime/standalone/run_options.h)."""

import ctypes
import json
import os
import re
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ferry._load.arrays import Array, Channel, Handler, RunError, Spec, dtype_of, view


class _Transfer(ctypes.Structure):
    _fields_ = [("channel", ctypes.c_char_p), ("count", ctypes.c_size_t), ("values", ctypes.POINTER(ctypes.c_void_p))]


_Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.POINTER(_Transfer))


class _Channel(ctypes.Structure):
    _fields_ = [("name", ctypes.c_char_p), ("on_send", _Callback), ("on_recv", _Callback), ("data", ctypes.c_void_p)]


class _Options(ctypes.Structure):
    _fields_ = [
        ("scratch", ctypes.c_void_p * 2),
        ("threads", ctypes.c_int),
        ("pool", ctypes.c_void_p * 2),
        ("channels", ctypes.POINTER(_Channel)),
        ("channel_count", ctypes.c_size_t),
        ("cancel_seed_and_flush", ctypes.c_void_p * 3),
        ("sizes", ctypes.POINTER(ctypes.c_int64)),
        ("reserved", ctypes.c_void_p * 5),
    ]


def _specs(listed: list[dict[str, Any]]) -> list[Spec]:
    return [Spec(each["name"], dtype_of(each["type"]), tuple(each["shape"])) for each in listed]


def _addresses(arrays: list[Array]) -> ctypes.Array[ctypes.c_void_p]:
    return (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))


def _connect(channel: Channel, handler: Handler) -> _Channel:
    def call(_: int, transfer: Any) -> int:
        try:
            handler(
                [view(at, spec.dtype, spec.shape) for spec, at in zip(channel.values, transfer[0].values, strict=False)]
            )
        except BaseException:
            return 1
        return 0

    return _Channel(channel.name.encode(), **{"on_send" if channel.is_send else "on_recv": _Callback(call)})


def _shape(spec: Spec, sizes: Mapping[str, int]) -> list[int]:
    return [sizes[size] if isinstance(size, str) else size for size in spec.shape]


def _unload(library: ctypes.CDLL, descriptor: int) -> None:
    ctypes.CDLL(None).dlclose(ctypes.c_void_p(library._handle))
    # Another model of the same file keeps it loaded, and so keeps the path taken.
    try:
        still = ctypes.CDLL(f"/proc/self/fd/{descriptor}", mode=os.RTLD_NOLOAD)
        ctypes.CDLL(None).dlclose(ctypes.c_void_p(still._handle))
    except OSError:
        os.close(descriptor)


class Library:
    def __init__(self, path: Path, name: str | None, threads: int) -> None:
        name = name or re.sub(r"\W", "_", path.name.partition(".")[0].removeprefix("lib"), flags=re.ASCII)
        # The dynamic loader would answer a path that it has seen with the library that was there then. A descriptor
        # that stays open meanwhile gives each file a path of its own.
        descriptor = os.open(path, os.O_RDONLY)
        library = ctypes.CDLL(f"/proc/self/fd/{descriptor}")
        weakref.finalize(self, _unload, library, descriptor).atexit = False
        if not hasattr(library, f"{name}_signature"):
            raise RunError(f"{path} has no {name}_signature; give its `name`, or compile it again with this Ferry")
        self._run, self._error, describe = (library[f"{name}_{suffix}"] for suffix in ("run", "error", "signature"))
        self._error.restype = describe.restype = ctypes.c_char_p
        self._threads, signature = threads, json.loads(describe())
        self._bounds = {size["name"]: (size["min"], size["max"]) for size in signature["sizes"]}
        self.inputs, self.outputs = _specs(signature["inputs"]), _specs(signature["outputs"])
        self.channels = [Channel(x["name"], x["is_send"], _specs(x["values"])) for x in signature["channels"]]

    def _sizes_of(self, arguments: list[Array]) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for number, (spec, array) in enumerate(zip(self.inputs, arguments, strict=True)):
            pairs = list(zip(spec.shape, array.shape, strict=False))
            wanted = tuple(sizes.setdefault(size, own) if isinstance(size, str) else size for size, own in pairs)
            if len(wanted) != len(spec.shape) or wanted != array.shape:
                known = "".join(f", and {name} is {size}" for name, size in sizes.items())
                which = spec.name or f"input {number}"
                raise RunError(f"{which} has the shape {array.shape}, but the model takes {spec.shape}{known}")
        for name, (low, high) in self._bounds.items():
            if not low <= sizes.setdefault(name, high) <= high:
                raise RunError(f"{name} is {sizes[name]}, but it must be from {low} to {high}")
        return sizes

    def run(self, arguments: list[Array], handlers: Mapping[tuple[str, bool], Handler]) -> list[Array]:
        known = self._sizes_of(arguments)
        sizes = (ctypes.c_int64 * len(self._bounds))(*(known[name] for name in self._bounds))
        results = [np.empty(_shape(spec, known), spec.dtype) for spec in self.outputs]
        channels = [_connect(channel, handlers[channel.name, channel.is_send]) for channel in self.channels]
        options = _Options(
            threads=self._threads,
            channels=(_Channel * len(channels))(*channels),
            channel_count=len(channels),
            sizes=sizes,
        )
        if code := self._run(_addresses(arguments), _addresses(results), ctypes.byref(options)):
            raise RunError(self._error(code).decode())
        known.update(zip(self._bounds, sizes, strict=True))
        return [
            np.ndarray(_shape(spec, known), spec.dtype, result.reshape(-1).view(np.uint8))
            for spec, result in zip(self.outputs, results, strict=True)
        ]
