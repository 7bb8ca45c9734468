"""Arrays on their way into and out of compiled code."""

import ctypes
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# Takes the arrays that the program sends, or fills those that it receives. They are the program's own memory.
Handler = Callable[[list[Array]], None]


class RunError(RuntimeError):
    """A compiled model could not be loaded, or its run failed."""


class Spec(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]  # A size that changes has its name in a library, and its bound in a .ferry file


class Channel(NamedTuple):
    name: str
    is_send: bool
    values: list[Spec]


def _dtype(name: str) -> np.dtype[Any]:
    if name not in np.sctypeDict:
        import ml_dtypes  # noqa: F401 (importing it teaches NumPy the other names)
    return np.dtype(name)


def dtype_of(mlir_name: str) -> np.dtype[Any]:
    names = {"i1": "bool", "complex<f32>": "complex64", "complex<f64>": "complex128"}
    kinds = {"i": "int", "ui": "uint", "f": "float", "bf": "bfloat"}
    parts = re.fullmatch(r"([a-z]+)(\d+)(.*)", mlir_name)
    if mlir_name in names or not parts:
        return _dtype(names.get(mlir_name, mlir_name))
    return _dtype(f"{kinds[parts[1]]}{parts[2]}_{parts[3].lower()}".rstrip("_"))


def view(address: int | None, dtype: np.dtype[Any], shape: Sequence[Any], owner: object = None) -> Array:
    """Dense memory that is not NumPy's. The array keeps `owner` alive."""
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address or 1)
    memory.owner = owner  # type: ignore[attr-defined]
    return np.ndarray(shape, dtype, memoryview(memory))


class _DLTensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    ]


_pointer_of = ctypes.PYFUNCTYPE(ctypes.POINTER(_DLTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _from_dlpack(value: Any) -> Array:
    """`np.from_dlpack` refuses bfloat16."""
    capsule = (value.detach() if getattr(value, "requires_grad", False) else value).__dlpack__()
    tensor = _pointer_of(capsule, b"dltensor").contents
    kind = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}.get(tensor.code)
    if tensor.device_type != 1 or not kind:
        raise TypeError("a DLPack tensor must be on the CPU, and of integers, booleans or floats of 16 bits or more")
    dtype, shape = _dtype("bool" if kind == "bool" else f"{kind}{tensor.bits}"), tensor.shape[: tensor.rank]
    dense = view(tensor.data + tensor.byte_offset, dtype, shape, capsule)
    if not tensor.strides:
        return dense
    strides = [stride * dtype.itemsize for stride in tensor.strides[: tensor.rank]]
    return np.lib.stride_tricks.as_strided(dense.view(f"V{dtype.itemsize}"), strides=strides).view(dtype)


def as_argument(value: Any, spec: Spec) -> Array:
    """Python's numbers and lists take the parameter's type. An array is never converted."""
    if isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
    elif hasattr(value, "__dlpack__"):
        array = _from_dlpack(value)
    else:
        array = np.asarray(value).astype(spec.dtype, casting="same_kind")
    if array.dtype != spec.dtype:
        raise TypeError(f"{spec.name or 'an input'} is {array.dtype}, but the model takes {spec.dtype}")
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()
