"""Gives the plugin the handlers of XLA's FFI that JAX is told of, and calls Python for it (integrations/pjrt/ffi.h)."""

import atexit
import ctypes
import functools
import traceback
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax._src.lib import _jax, xla_client
from jax._src.mesh import empty_abstract_mesh, empty_concrete_mesh
from jax._src.sharding_impls import _internal_use_concrete_mesh

from ferry._files import plugin_function
from ferry._lent import view_of
from ferry._versions import inside_jax

_Finish = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p)
_Caller = ctypes.CFUNCTYPE(None, ctypes.py_object, ctypes.c_char_p, ctypes.c_char_p, _Finish, ctypes.c_void_p)
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _address(capsule: Any) -> ctypes.c_void_p:
    return ctypes.c_void_p(capsule and _capsule_pointer(capsule, _capsule_name(capsule)))


def _register_target(device: str, target: str | bytes, function: Any, api_version: int) -> None:
    stages = function if isinstance(function, dict) else {"execute" if api_version else "untyped": function}
    addresses = [_address(stages.get(key)) for key in ("instantiate", "prepare", "initialize", "execute", "untyped")]
    name = target if isinstance(target, bytes) else target.encode()
    plugin_function("FerryRegisterFfiHandler")(name, device.encode(), *addresses)


@functools.cache
def share(device: str) -> None:
    """XLA hears of each too, first, and so checks it and numbers the types."""
    platform = xla_client.xla_platform_names["gpu" if device == "cuda" else device]
    on_cpu = device == "cpu"
    xlas_targets = xla_client._custom_callback_handler.pop(platform, on_cpu and _jax.register_custom_call_target)
    xlas_types = xla_client._custom_type_id_handler.pop(platform, on_cpu and _jax.register_custom_type)

    def add_target(target: str, function: Any, platform: str, api_version: int = 0, traits: Any = 0) -> None:
        if xlas_targets:
            xlas_targets(target, function, platform, api_version, traits)
        _register_target(device, target, function, api_version)

    def add_type(name: str, capsules: Any) -> None:
        if xlas_types:
            xlas_types(name, capsules)
        plugin_function("FerryRegisterFfiType")(_address(capsules["type_id"]), _address(capsules.get("type_info")))

    # jaxlib's own, and any that XLA has taken already. It does not give back their `instantiate`.
    for target, function in xla_client.custom_call_targets(platform).items() if on_cpu else ():
        _register_target(device, target, function, isinstance(function, dict))
    xla_client.register_custom_type_handler(platform, add_type)
    xla_client.register_custom_call_handler(platform, add_target)


def outside_the_mesh(callback: Callable[..., Any], *operands: Any) -> Any:
    """A callback runs on the calling thread, and gets arrays that are on no mesh of that thread's."""
    with (
        inside_jax(),
        _internal_use_concrete_mesh(empty_concrete_mesh),
        jax.sharding.use_abstract_mesh(empty_abstract_mesh),
    ):
        return callback(*operands)


def _copy_of(description: str) -> Any:
    """The callback may keep it."""
    if description == "token":
        return None
    copy = view_of(description).copy()
    copy.flags.writeable = False
    return copy


def _call_python(function: Any, arguments: bytes, results: bytes, finish: Any, call: int) -> None:
    try:
        values = outside_the_mesh(function, *map(_copy_of, arguments.decode().split()))
        for result, value in zip(results.decode().split(), values, strict=True):
            if result != "token":
                view_of(result)[...] = np.asarray(value)
        finish(call, None)  # Ctrl-C may be raised as this returns, and ctypes would swallow it.
    except BaseException:
        finish(call, traceback.format_exc().rstrip().encode(errors="replace"))


_CALLER = _Caller(_call_python)


@functools.cache
def serve_python_callbacks() -> None:
    plugin_function("FerrySetPythonCaller")(_CALLER)
    atexit.register(plugin_function("FerrySetPythonCaller"), None)
