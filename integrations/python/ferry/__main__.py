"""`python -m ferry MODEL COMMAND ARGUMENTS`: what the command turns to when its program is a framework's model."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from ferry import _export
from ferry._compile import CompileError, save_state, size_flags
from ferry._export.exported import save
from ferry._files import command_path


def run(path: str, command: str, arguments: list[str], folder: Path) -> int:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("-o", "--output", type=Path)
    parser.add_argument("--shape", action="append", default=[])
    given, _ = parser.parse_known_args(arguments)
    shapes = {int(n): [int(x) for x in sizes.split("x") if x] for n, sizes in (s.split("=") for s in given.shape)}
    model = _export.export(path, None, shapes)
    program, flags = model.write(folder)
    flags += [] if shapes else size_flags(model, {})
    arguments.remove(path)
    if command == "compile":
        status = subprocess.call([command_path(), command, program, *flags, *arguments])
        if status == 0:
            save_state(model, given.output)
        return status

    # The other commands take the whole model as a .ferry file.
    compiled = folder / "model.ferry"
    flags += [f"--shape={shape}" for shape in given.shape]
    if model.state and command in ("run", "bench"):
        arguments += ["--input", str(save(folder / "state.npz", model.state))]
    return subprocess.call([command_path(), "compile", program, "-o", compiled, *flags]) or subprocess.call(
        [command_path(), command, compiled, *arguments]
    )


if __name__ == "__main__":
    try:
        with tempfile.TemporaryDirectory() as scratch:
            sys.exit(run(sys.argv[1], sys.argv[2], sys.argv[3:], Path(scratch)))
    except (CompileError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(1)
