"""Ahead-of-time compilation of a model."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from ferry import _export
from ferry._export.exported import CompileError, Exported, save
from ferry._files import command_path, state_path

__all__ = ["CompileError", "compile"]


def size_flags(exported: Exported, sizes: Mapping[str, tuple[int, int]]) -> list[str]:
    return [f"--size={name}={low}..{high}" for name, (low, high) in {**exported.sizes, **sizes}.items()]


def save_state(exported: Exported, output: Path) -> None:
    if exported.state:
        save(state_path(output), exported.state)


def compile(
    exported: Any,
    output: str | os.PathLike[str],
    *,
    emit: Literal["executable", "static", "shared"] | None = None,
    name: str | None = None,
    device: Literal["cpu", "cuda"] | None = None,
    target: str | None = None,
    cpu: str | None = None,
    arch: str | None = None,
    shapes: Mapping[int, Sequence[int]] | None = None,
    sizes: Mapping[str, tuple[int, int]] | None = None,
    inputs: Sequence[Any] | None = None,
    weights: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    quantize: Literal["int8", "int4"] | None = None,
    quantize_activations: bool = False,
    sample: Sequence[Any] | None = None,
    gradient: Sequence[int | str] = (),
) -> Path:
    """Does what `ferry compile` does, and returns the output's path. A library gets its C header beside it.

    Args:
        exported: what `jax.export.export` or `torch.export.export` gives, a `tf.function` or a Keras model; or the
            path of a .pt2 file, a .keras file, a SavedModel or anything that the command takes.
        output: the file to write.
        emit: by default a static library for `.a`, a shared one for `.so`, and else a `.ferry` file.
        name: the prefix of a library's symbols, and its header's name; by default NAME in libNAME.so.
        device: what will run it.
        target: a triple such as "aarch64-linux-gnu"; by default this machine.
        cpu: an LLVM CPU such as "x86-64-v3"; by default this machine's, and for a library one of each level too.
        arch: a GPU architecture such as "sm_90".
        shapes: fixes the shape of each input that has dynamic sizes, by its position.
        sizes: or the least and greatest value of each such size, by its name. They then stay dynamic.
        inputs: arrays or `tf.TensorSpec`s, for a `tf.function` or Keras model that does not know its inputs.
        weights: a .safetensors or .npz file, or arrays by name, to bind to the inputs of those names.
        quantize: keeps the weights of matrix products in blocks of such integers.
        quantize_activations: also rounds what they are multiplied with to 8 bits, in each run.
        sample: an array for each input. Prints how far quantizing moves the results for those.
        gradient: names or numbers of inputs or weights. Their gradients follow the first result, a scalar.
    """
    model = _export.export(exported, inputs, shapes or {})
    options = dict(output=Path(output), emit=emit, name=name, device=device, target=target, cpu=cpu, arch=arch)
    options |= dict(quantize=quantize)
    with tempfile.TemporaryDirectory() as folder:
        if weights is not None:
            options["weights"] = (
                save(Path(folder, "given.npz"), weights) if isinstance(weights, Mapping) else Path(weights)
            )
        if sample is not None:
            arrays = {f"arr_{i}": array for i, array in enumerate([*sample, *model.state.values()])}
            options["sample"] = save(Path(folder, "sample.npz"), arrays)
        program, flags = model.write(Path(folder))
        flags += [f"--{flag}={value}" for flag, value in options.items() if value is not None]
        flags += [f"--shape={number}={'x'.join(map(str, shape))}" for number, shape in (shapes or {}).items()]
        flags += size_flags(model, sizes or {}) if sizes or not shapes else []
        flags += ["--quantize-activations"] * quantize_activations
        flags += [f"--gradient={','.join(map(str, gradient))}"] * bool(gradient)
        command = [str(command_path()), "compile", str(program), *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace") as run:
            said = ""
            for line in run.stdout or ():
                if not line.startswith("progress: "):
                    said += line.replace(str(program), model.name)
                elif sys.stderr.isatty():
                    print(line, end="", file=sys.stderr)
    if run.returncode != 0:
        raise CompileError(said.strip())
    print(said, end="")
    save_state(model, Path(output))
    return Path(output)
