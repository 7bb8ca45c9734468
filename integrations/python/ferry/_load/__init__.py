"""Runs what `compile` made, with nothing but NumPy."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ferry._files import state_path
from ferry._load.arrays import Array, Channel, Handler, RunError, as_argument
from ferry._load.executable import Executable
from ferry._load.library import Library

__all__ = ["Model", "RunError", "load"]


def _handler(channel: Channel, function: Callable[..., Any], failures: list[BaseException]) -> Handler:
    def handle(values: list[Array]) -> None:
        try:
            if channel.is_send:
                function(*(value.copy() for value in values))
                return
            given = [function()] if len(values) == 1 else function()
            for value, spec, own in zip(values, channel.values, given, strict=True):
                value[...] = as_argument(own, spec._replace(name=f"a value for {channel.name}")).reshape(value.shape)
        except BaseException as error:
            failures.append(error)
            raise

    return handle


class Model:
    """A compiled program. Call it with NumPy arrays or DLPack tensors, in order or by name.

    Attributes:
        inputs, outputs: the name, dtype and shape of each, without the state.
        state: the current values of what the model mutates, by name. Each call replaces them.
        channels: a function for each channel, by its name. That of a send takes the arrays, and that of a recv gives
            them.
    """

    def __init__(self, code: Library | Executable, state: dict[str, Array]) -> None:
        self._code = code
        kept = {spec.name for spec in code.outputs}
        self.state = {x.name: state[x.name].view(x.dtype) for x in code.inputs if x.name in state and x.name in kept}
        self.inputs = [spec for spec in code.inputs if spec.name not in self.state]
        self.outputs = [spec for spec in code.outputs if spec.name not in self.state]
        self.channels: dict[str, Callable[..., Any]] = {}

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        """Returns a NumPy array, or a tuple of them if there are several results."""
        rest = [spec.name for spec in self.inputs[len(arguments) :]]
        if len(arguments) > len(self.inputs) or sorted(named) != sorted(rest):
            takes = ", ".join(spec.name or "an array" for spec in self.inputs) or "nothing"
            raise TypeError(f"the model takes {takes}, but got {len(arguments)} in order and {sorted(named)} by name")
        if missing := sorted({channel.name for channel in self._code.channels} - self.channels.keys()):
            raise RunError(f"`channels` needs a function for {', '.join(missing)}")
        given = iter([*arguments, *(named[name] for name in rest)])
        arrays = [
            as_argument(self.state[x.name] if x.name in self.state else next(given), x) for x in self._code.inputs
        ]
        failures: list[BaseException] = []
        handlers = {(x.name, x.is_send): _handler(x, self.channels[x.name], failures) for x in self._code.channels}
        try:
            results = list(zip(self._code.outputs, self._code.run(arrays, handlers), strict=True))
        except RunError:
            if failures:
                raise failures[0] from None
            raise
        self.state.update((spec.name, array) for spec, array in results if spec.name in self.state)
        own = tuple(array for spec, array in results if spec.name not in self.state)
        return own[0] if len(own) == 1 else own


def load(
    path: str | os.PathLike[str],
    *,
    name: str | None = None,
    weights: str | os.PathLike[str] | None = None,
    threads: int = 0,
    channels: Mapping[str, Callable[..., Any]] | None = None,
) -> Model:
    """Loads a shared library or a .ferry file on the CPU. Both hold native code, so load only what you trust.

    Args:
        name: the prefix of a library's symbols, if it is not NAME in libNAME.so.
        weights: a .safetensors file, for a .ferry file that was compiled with `--weights-at-load`.
        threads: by default FERRY_NUM_THREADS, else the CPUs that the process may use.
        channels: see `Model`.
    """
    path = Path(path)
    with path.open("rb") as file:
        is_library = file.read(4) == b"\x7fELF"
    if is_library and weights:
        raise RunError(f"{path} is a library, which holds its weights")
    code = Library(path, name, threads) if is_library else Executable(path, Path(weights) if weights else None, threads)
    model = Model(code, dict(np.load(state_path(path))) if state_path(path).exists() else {})
    model.channels.update(channels or {})
    return model
