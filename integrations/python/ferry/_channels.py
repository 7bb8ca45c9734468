"""Named channels between a running program and its host.

The program holds plain StableHLO sends and recvs, and no reference to Python. The plugin hands each transfer to the
innermost `channels` block of the thread that runs it (integrations/pjrt/named_channels.h).
"""

import contextlib
import ctypes
import functools
import zlib
from collections.abc import Callable, Generator, Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from ferry import _jax
from ferry._files import plugin_function
from ferry._lent import view_of
from ferry._strings import Strings

jax.export.register_namedtuple_serialization(Strings, serialized_name="ferry.Strings")

Source = Iterable[Any] | Callable[[], Any]
Sink = Callable[[Any], object] | list[Any]

# JAX's callbacks use the numbers below.
_FIRST_NUMBER = 1 << 16
# A program holds only arrays, so the channel's number, a hash of the structure, says how they form a pytree.
_structures: dict[tuple[str, int], Any] = {}

_Exchange = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)


def _number(name: str, structure: Any) -> int:
    if not isinstance(name, str) or not name.isprintable() or not name or name.lstrip("+-").isdigit() or "=" in name:
        raise ValueError(f"a channel's name is printable text that is not a number and has no '=', unlike {name!r}")
    number = _FIRST_NUMBER + zlib.crc32(f"{name} {structure}".encode()) // 4
    while _structures.setdefault((name, number), structure) != structure:
        number += 1
    return number


def _check_types(name: str, arrays: Iterable[Any]) -> None:
    if any(jax.dtypes.issubdtype(x.dtype, jax.dtypes.extended) for x in arrays):
        raise TypeError(f"the channel {name!r} cannot carry a random key; use jax.random.key_data and wrap_key_data")


def send(name: str, x: Any) -> None:
    """Sends an array, or a pytree of them, to the host. Sends and recvs happen in the program's order.

    Under `vmap` the whole batch is sent at once, along the first axis. Under `grad` the primal value is sent.
    """
    leaves, structure = jax.tree.flatten(x)
    arrays = [jnp.asarray(leaf) for leaf in leaves]
    _check_types(name, arrays)
    _jax.send_p.bind(*arrays, name=name, number=_number(name, structure))


def recv(name: str, like: Any) -> Any:
    """Receives the host's next value. `like` is an array, a `jax.ShapeDtypeStruct`, or a pytree of them.

    Under `vmap` one value is received for the whole batch. Under `grad` it is a constant.
    """
    leaves, structure = jax.tree.flatten(like)
    models = [jax.typeof(leaf) for leaf in leaves]
    _check_types(name, models)
    arrays = tuple(jax.core.ShapedArray(x.shape, jax.dtypes.canonicalize_dtype(x.dtype)) for x in models)
    return jax.tree.unflatten(structure, _jax.recv_p.bind(name=name, number=_number(name, structure), arrays=arrays))


def _fill(name: str, view: NDArray[Any], value: Any) -> None:
    array = np.asarray(value)
    converts = array.dtype != view.dtype
    # A float may be rounded, as in a call of a jitted function, but nothing else may be lost.
    if array.shape != view.shape or (converts and _kind(array.dtype) > _kind(view.dtype)):
        raise ValueError(
            f"the channel {name!r} was fed {array.dtype}{list(array.shape)}, "
            f"but the program receives {view.dtype}{list(view.shape)}"
        )
    view[...] = array
    if converts and view.dtype.kind in "iu" and (view != array).any():
        raise ValueError(f"the channel {name!r} was fed a number outside the range of {view.dtype}")


@functools.cache
def _kind(dtype: np.dtype[Any]) -> int:
    kinds: tuple[Any, ...] = (jnp.bool_, jnp.integer, jnp.floating, jnp.complexfloating)
    return next((rank for rank, kind in enumerate(kinds) if jnp.issubdtype(dtype, kind)), len(kinds))


def _as_function(name: str, source: Source) -> Callable[[], Any]:
    if callable(source):
        return source
    values = iter(source)

    def take() -> Any:
        for value in values:
            return value
        raise EOFError(f"the program asks for another value on the channel {name!r}, but its feed has ended")

    return take


class _Host:
    """Answers the transfers of one `channels` block."""

    def __init__(self, feed: Mapping[str, Source], collect: Mapping[str, Sink]) -> None:
        self._sources = {name: _as_function(name, source) for name, source in feed.items()}
        self._sinks = {name: sink if callable(sink) else sink.append for name, sink in collect.items()}
        # What ended the latest run that failed, and the message that the plugin got for it.
        self._failure: tuple[BaseException, str] | None = None
        # For each entry into the block, the function that the plugin points to, and the one before it.
        self._entries: list[tuple[object, ctypes.c_void_p]] = []

    def __enter__(self) -> None:
        server = self._serve()
        next(server)
        exchange = _Exchange(server.send)
        self._entries.append((exchange, _set_exchange(exchange)))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        _set_exchange(self._entries.pop()[1])
        if error is not None and self._failure is not None:
            cause, message = self._failure
            if error is not cause and message in str(error):
                raise cause from cause.__cause__

    def _prepare(self, transfer: bytes) -> Callable[[], object]:
        header, name = transfer.decode().split("\n", 1)
        direction, number, *values = header.split()
        views = [view_of(value) for value in values]
        # A program that was traced in another process has one array, or a tuple of them.
        structure = _structures.get((name, int(number)))
        if structure is None:
            structure = jax.tree.structure(0 if len(views) == 1 else (0,) * len(views))
        is_array = structure == jax.tree.structure(0)
        if name not in (self._sinks if direction == "send" else self._sources):
            option = "collect" if direction == "send" else "feed"
            raise LookupError(f"the channel {name!r} is not connected; name it in ferry.channels({option}=...)")

        if direction == "send":
            sink = self._sinks[name]
            if is_array:
                return lambda: sink(views[0].copy())
            return lambda: sink(structure.unflatten([view.copy() for view in views]))

        source = self._sources[name]
        if is_array:
            return lambda: _fill(name, views[0], source())

        def fill_all() -> None:
            for view, value in zip(views, structure.flatten_up_to(source()), strict=True):
                _fill(name, view, value)

        return fill_all

    def _serve(self) -> Generator[int, bytes, None]:
        """Takes a transfer's description and gives 0, or the address of an error message.

        It is a generator so that it resumes inside `try`. A pending Ctrl-C would be raised on entry to a function,
        where nothing can catch it and ctypes would drop it.
        """
        prepare = functools.lru_cache(maxsize=1024)(self._prepare)
        reply = 0
        while True:
            try:
                while True:
                    prepare((yield reply))()
                    reply = 0
            except GeneratorExit:
                raise
            except BaseException as error:
                message = ctypes.create_string_buffer(f"{type(error).__name__}: {error}".encode(errors="replace"))
                self._failure = error, message.value.decode()
                reply = ctypes.addressof(message)


def _set_exchange(exchange: Any) -> ctypes.c_void_p:
    """Gives the one before."""
    return ctypes.c_void_p(plugin_function("FerrySetChannelExchange", ctypes.c_void_p)(exchange))


def channels(
    *, feed: Mapping[str, Source] | None = None, collect: Mapping[str, Sink] | None = None
) -> contextlib.AbstractContextManager[None]:
    """Connects the channels of the programs that this thread calls inside the block.

    Handlers run on the calling thread, and the call returns when the program has ended. A handler's exception ends the
    program, and leaves the block as itself.

    Args:
        feed: for each name that the program receives on, an iterable of values, or a function that gives the next one.
        collect: for each name that it sends on, a function that takes each value, or a list to append them to. The
            values are NumPy arrays that the handler may keep.
    """
    return _Host(feed or {}, collect or {})
