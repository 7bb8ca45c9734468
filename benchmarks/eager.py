"""Times a cached eager op on 4 by 4 floats from C, beside the same op of PyTorch and TensorFlow from Python.

Each figure is the best of nine rounds, in nanoseconds.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.c_caller import FERRY, c_compiler

ROOT = Path(__file__).parents[1]
PRODUCT = "dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>"
OPS = {"add": ("stablehlo.add", ""), "matmul": ("stablehlo.dot_general", PRODUCT)}
PEER = """
import timeit, {module}
op, x = {module}.{op}, {module}.zeros((4, 4))
print(round(min(timeit.repeat("op(x, x)", globals=globals(), number=10000, repeat=9)) * 1e5))
"""


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for module in ("torch", "tensorflow"):
        parser.add_argument(f"--{module}", metavar="PYTHON", help=f"an interpreter that has {module}")
    peers = {module: python for module, python in vars(parser.parse_args()).items() if python}
    with tempfile.TemporaryDirectory() as folder:
        program, library = Path(folder) / "eager_op", FERRY.absolute().with_name("libferry.so")
        sources: list[str | Path] = [ROOT / "benchmarks/eager_op.c", library, f"-Wl,-rpath,{library.parent}"]
        output_of(*c_compiler(), "-O2", "-I", ROOT / "integrations/c", *sources, "-o", program)
        print(f"{'':8}{'ferry':>12}", *(f"{module:>12}" for module in peers), sep="")
        for op, arguments in OPS.items():
            times = [output_of(program, *arguments)]
            times += [output_of(python, "-c", PEER.format(module=module, op=op)) for module, python in peers.items()]
            print(f"{op:8}", *(f"{time:>12}" for time in times), sep="")
    return 0


if __name__ == "__main__":
    sys.exit(main())
