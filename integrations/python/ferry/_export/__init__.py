"""Gets StableHLO from the frameworks' own exporters. Each framework is imported only when a model is from it."""

import contextlib
import os
import sys
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ferry._export.exported import CompileError, Exported


@contextlib.contextmanager
def _needing(extra: str) -> Generator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise CompileError(f'this model needs {error.name}; pip install "ferry-compiler[{extra}]"') from error


def _is_a(model: object, module: str, kind: str) -> bool:
    return module in sys.modules and isinstance(model, getattr(sys.modules[module], kind))


def export(model: Any, inputs: Sequence[Any] | None, shapes: Mapping[int, Sequence[int]]) -> Exported:
    path = Path(model) if isinstance(model, str | os.PathLike) else None
    if path and not path.exists():
        raise FileNotFoundError(f"there is no file {path}")
    if _is_a(model, "jax.export", "Exported"):
        return Exported(model.fun_name, model.serialize())
    if _is_a(model, "torch.export", "ExportedProgram") or (path and path.suffix == ".pt2"):
        with _needing("torch"):
            from ferry._export import from_torch
        return from_torch.export(from_torch.load(path) if path else model)
    if path and path.is_file() and path.suffix != ".keras":
        return Exported(str(path), path.read_bytes())
    if path or _is_a(model, "keras", "Model") or hasattr(model, "get_concrete_function"):
        with _needing("tensorflow"):
            from ferry._export import from_tensorflow
        return from_tensorflow.export(path or model, inputs, shapes)
    raise TypeError(
        "ferry.compile takes what jax.export.export(function)(*arguments) or torch.export.export(module, arguments)"
        f" gives, a tf.function, a Keras model, or the path of a model's file; not {type(model).__name__}"
    )
