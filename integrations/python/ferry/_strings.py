"""Arrays of strings, as a program sees them."""

import builtins
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Strings(NamedTuple):
    """Padded bytes and their lengths. It is a pytree, so JAX passes it as an argument, a result or a channel's value.

    Attributes:
        bytes: uint8, with one more dimension than `lengths`. Zeros follow each string.
        lengths: int32, in bytes.
    """

    bytes: Any
    lengths: Any

    @staticmethod
    def of(strings: Any, width: int) -> "Strings":
        """From a str or bytes, or nested lists or an array of them. Text becomes UTF-8, and must fit."""
        given = np.asarray(strings, dtype=object)
        padded, lengths = np.zeros((*given.shape, width), np.uint8), np.zeros(given.shape, np.int32)
        for index, string in np.ndenumerate(given):
            own = string.encode() if isinstance(string, str) else string
            if not isinstance(own, builtins.bytes):
                raise TypeError(f"element {list(index)} is of type {type(own).__name__}, not str or bytes")
            if len(own) > width:
                raise ValueError(f"string {list(index)} has {len(own)} bytes, but there is room for {width}")
            padded[index][: len(own)], lengths[index] = np.frombuffer(own, np.uint8), len(own)
        return Strings(padded, lengths)

    def read(self, encoding: str | None = "utf-8") -> Any:
        """As nested lists of str, or without an encoding of bytes."""
        padded, lengths = np.asarray(self.bytes), np.asarray(self.lengths)
        if padded.dtype != np.uint8 or padded.ndim == 0 or padded.shape[:-1] != lengths.shape:
            raise ValueError(f"{padded.dtype}{list(padded.shape)} is not the bytes of {list(lengths.shape)} strings")
        strings: NDArray[Any] = np.empty(lengths.shape, object)
        for index, length in np.ndenumerate(lengths):
            if not 0 <= length <= padded.shape[-1]:
                raise ValueError(f"string {list(index)} has the length {length}, but room for {padded.shape[-1]} bytes")
            own = padded[index][:length].tobytes()
            strings[index] = own.decode(encoding) if encoding else own
        return strings.tolist()
