"""Ahead-of-time compilation of an exported function."""

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import jax

from ferry._files import command_path


class CompileError(RuntimeError):
    """The compiler refused a program or its options, or could not write the output."""


def compile(
    exported: jax.export.Exported,
    output: str | os.PathLike[str],
    *,
    emit: Literal["executable", "static", "shared"] | None = None,
    name: str | None = None,
    device: Literal["cpu", "cuda"] | None = None,
    target: str | None = None,
    cpu: str | None = None,
    arch: str | None = None,
    shapes: Mapping[int, Sequence[int]] | None = None,
) -> Path:
    """Does what `ferry compile` does, and returns the output's path. A library gets its C header beside it.

    Args:
        exported: from `jax.export.export`, for any platform.
        output: the file to write.
        emit: by default a static library for `.a`, a shared one for `.so`, and else a `.ferry` file.
        name: the prefix of a library's symbols, and its header's name; by default NAME in libNAME.so.
        device: what will run it.
        target: a triple such as "aarch64-linux-gnu"; by default this machine.
        cpu: an LLVM CPU such as "x86-64-v3".
        arch: a GPU architecture such as "sm_90".
        shapes: for an export with symbolic dimensions, the shape of each parameter that has any, by its position.
    """
    if not isinstance(exported, jax.export.Exported):
        raise TypeError(f"ferry.compile takes what jax.export.export(function)(*arguments) gives, not {exported!r}")
    options = dict(output=Path(output), emit=emit, name=name, device=device, target=target, cpu=cpu, arch=arch)
    flags = [f"--{flag}={value}" for flag, value in options.items() if value is not None]
    flags += [f"--shape={number}={'x'.join(map(str, shape))}" for number, shape in (shapes or {}).items()]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "exported")
        program.write_bytes(exported.serialize())
        done = subprocess.run([command_path(), "compile", program, *flags], capture_output=True, errors="replace")
    if done.returncode != 0:
        raise CompileError(done.stderr.replace(str(program), exported.fun_name).strip())
    return Path(output)
