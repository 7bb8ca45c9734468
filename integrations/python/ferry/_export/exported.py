"""What each framework's exporter gives, in one form."""

import dataclasses
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


class CompileError(RuntimeError):
    """The exporter or the compiler refused a program or its options, or the output could not be written."""


@dataclasses.dataclass
class Exported:
    """A program that takes its inputs, then its state, and then its weights."""

    name: str
    program: bytes
    input_names: Sequence[str] = ()  # Of all three, unless the program has its own
    result_names: Sequence[str] = ()
    weights: Arrays = dataclasses.field(default_factory=dict)
    state: Arrays = dataclasses.field(default_factory=dict)  # The first values. Results of these names are the next
    sizes: Mapping[str, tuple[int, int]] = dataclasses.field(default_factory=dict)  # The bounds that the model states
    dims: Mapping[int, Sequence[int | str]] = dataclasses.field(default_factory=dict)

    def write(self, folder: Path) -> tuple[Path, list[str]]:
        """The program's file, and the flags of `ferry compile` that say the rest, but for the sizes."""
        program = folder / "exported"
        program.write_bytes(self.program)
        flags = [f"--input-name={name}" for name in self.input_names]
        flags += [f"--result-name={name}" for name in self.result_names]
        flags += [f"--dims={number}={','.join(map(str, dims))}" for number, dims in self.dims.items()]
        if self.weights:
            flags.append(f"--weights={save(folder / 'weights.npz', self.weights)}")
        return program, flags


def save(path: Path, arrays: Mapping[str, Any]) -> Path:
    """As `np.savez`, whose own arguments would take some names."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
    return path


def distinct(names: Sequence[str]) -> list[str]:
    """Numbers those that repeat."""
    return [name if name not in names[:i] else f"{name}_{i}" for i, name in enumerate(names)]
