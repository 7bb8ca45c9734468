"""Runs a .ferry file through the C API (integrations/c/ferry.h)."""

import ctypes
import functools
import os
import weakref
from collections.abc import Mapping
from ctypes import POINTER, byref, c_bool, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from ferry._files import c_api_path
from ferry._load.arrays import Array, Channel, Handler, RunError, Spec, dtype_of, view

_CANCELLED = 1


class _TensorInfo(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("type", c_int32), ("dims", POINTER(c_int64)), ("rank", c_size_t)]


class _ChannelInfo(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("number", c_int64),
        ("is_send", c_bool),
        ("values", POINTER(POINTER(_TensorInfo))),
        ("count", c_size_t),
    ]


_Handler = ctypes.CFUNCTYPE(c_void_p, c_void_p, POINTER(c_void_p), c_size_t)


@functools.cache
def _function(name: str, result: Any) -> Any:
    function = ctypes.CDLL(str(c_api_path()))[f"ferry_{name}"]
    function.restype = result
    return function


def _call(name: str, *arguments: Any) -> None:
    if status := c_void_p(_function(name, c_void_p)(*arguments)):
        message = _function("status_message", c_char_p)(status).decode(errors="replace")
        _function("status_release", None)(status)
        raise RunError(message)


def _options(*fields: tuple[Any, Any]) -> Any:
    """The first fields of a struct of options, each with its type."""
    layout = [("size", c_size_t), *((f"field{i}", kind) for i, (kind, _) in enumerate(fields))]
    struct = type("Options", (ctypes.Structure,), {"_fields_": layout})
    return byref(struct(ctypes.sizeof(struct), *(value for _, value in fields)))


class _Handle(c_void_p):
    """Released with this object."""

    @classmethod
    def adopt(cls, kind: str, address: int | None) -> "_Handle":
        handle = cls(address)
        weakref.finalize(handle, _function(f"{kind}_release", None), c_void_p(address))
        return handle

    @classmethod
    def make(cls, kind: str, function: str, *arguments: Any) -> "_Handle":
        made = c_void_p()
        _call(function, *arguments, byref(made))
        return cls.adopt(kind, made.value)


def _spec(info: _TensorInfo) -> Spec:
    dtype = dtype_of(_function("type_name", c_char_p)(info.type).decode())
    return Spec(info.name.decode(errors="replace"), dtype, tuple(info.dims[: info.rank]))


def _elements(tensor: c_void_p, dtype: np.dtype[Any]) -> Array:
    data = c_void_p()
    _call("tensor_data", tensor, byref(data))
    shape = _function("tensor_dims", POINTER(c_int64))(tensor)[: _function("tensor_rank", c_size_t)(tensor)]
    return view(data.value, dtype, shape, tensor)


def _wrap(array: Array, code: int) -> _Handle:
    dims, data = (c_int64 * array.ndim)(*array.shape), c_void_p(array.ctypes.data)
    return _Handle.make(
        "tensor", "tensor_wrap", None, code, dims, c_size_t(array.ndim), data, c_size_t(array.nbytes), None, None
    )


def _callback(channel: Channel, handler: Handler) -> Any:
    def call(_: int, tensors: Any, __: int) -> Any:
        try:
            handler([_elements(c_void_p(at), spec.dtype) for spec, at in zip(channel.values, tensors, strict=False)])
        except BaseException:
            return _function("status_create", c_void_p)(_CANCELLED, b"its Python function failed")
        return None

    return _Handler(call)


class Executable:
    def __init__(self, path: Path, weights: Path | None, threads: int) -> None:
        device = _Handle.make("device", "device_open", b"cpu", _options((c_int32, threads)))
        options = _options((c_bool, False), (c_char_p, weights and os.fsencode(weights)))
        self._handle = _Handle.make("executable", "load_file_with_options", device, os.fsencode(path), options)
        parameters = self._list("parameter", _TensorInfo)
        self._types = [info.type for info in parameters]
        self.inputs = [_spec(info) for info in parameters]
        self.outputs = [_spec(info) for info in self._list("result", _TensorInfo)]
        self.channels = [
            Channel(x.name.decode() or str(x.number), x.is_send, [_spec(value[0]) for value in x.values[: x.count]])
            for x in self._list("channel", _ChannelInfo)
        ]

    def _list(self, role: str, kind: Any) -> list[Any]:
        count = _function(f"executable_{role}_count", c_size_t)(self._handle)
        pointer: Any = POINTER(kind)
        return [_function(f"executable_{role}", pointer)(self._handle, c_size_t(i))[0] for i in range(count)]

    def run(self, arguments: list[Array], handlers: Mapping[tuple[str, bool], Handler]) -> list[Array]:
        channels = _Handle.make("channels", "channels_create", self._handle) if self.channels else None
        callbacks = {(x.name, x.is_send): _callback(x, handlers[x.name, x.is_send]) for x in self.channels}
        for (name, is_send), callback in callbacks.items():
            _call("channels_on_send" if is_send else "channels_on_recv", channels, name.encode(), callback, None)
        tensors = [_wrap(array, code) for array, code in zip(arguments, self._types, strict=True)]
        given, results = (c_void_p * len(tensors))(*tensors), (c_void_p * len(self.outputs))()
        options = channels and _options((c_void_p, channels))
        _call("execute", self._handle, given, c_size_t(len(given)), results, c_size_t(len(results)), options)
        owned = [_Handle.adopt("tensor", result) for result in results]
        return [_elements(tensor, spec.dtype) for tensor, spec in zip(owned, self.outputs, strict=True)]
