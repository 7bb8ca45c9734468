"""Shows how the CPU time and peak memory of `ferry run` grow with a program, and what a large constant costs.

./dev python benchmarks/compile_scaling.py [--ops 10000 100000] [--constant-mb 1024] [--only KIND]...
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

FERRY = os.environ.get("FERRY", str(Path(__file__).parents[1] / "bazel-bin/tools/ferry"))
SIZE = 32
TYPES = f"!m = tensor<{SIZE}x{SIZE}xf32>\n!v = tensor<{SIZE}xf32>\n!f = tensor<f32>\n!i = tensor<i32>\n"

# Each is repeated, from the matrix %IN to %OUT. The names that start with an underscore are its own, and so is NUMBER.
STEPS = {
    "elementwise": """
        %_a = stablehlo.multiply %IN, %x : !m
        %_c = stablehlo.constant dense<NUMBER.5> : !m
        %_b = stablehlo.add %_a, %_c : !m
        %OUT = stablehlo.maximum %_b, %IN : !m""",
    "layers": """
        %_a = stablehlo.dot_general %IN, %x, contracting_dims = [1] x [0] : (!m, !m) -> !m
        %_b = stablehlo.tanh %_a : !m
        %_s = stablehlo.reduce(%_b init: %zero) applies stablehlo.add across dimensions = [1] : (!m, !f) -> !v
        %_t = stablehlo.broadcast_in_dim %_s, dims = [0] : (!v) -> !m
        %OUT = stablehlo.subtract %_b, %_t : !m""",
    "updates": """
        %_i = stablehlo.constant dense<NUMBER> : !i
        %_j = stablehlo.remainder %_i, %n : !i
        %_a = stablehlo.dynamic_slice %IN, %_j, %_j, sizes = [4, 4] : (!m, !i, !i) -> tensor<4x4xf32>
        %_b = stablehlo.negate %_a : tensor<4x4xf32>
        %OUT = stablehlo.dynamic_update_slice %IN, %_b, %n, %_j : (!m, tensor<4x4xf32>, !i, !i) -> !m""",
    "loops": """
        %_l, %OUT = stablehlo.while(%i = %n, %y = %IN) : !i, !m cond {
          %go = stablehlo.compare GT, %i, %one : (!i, !i) -> tensor<i1>
          stablehlo.return %go : tensor<i1>
        } do {
          %j = stablehlo.subtract %i, %one : !i
          %z = stablehlo.add %y, %x : !m
          stablehlo.return %j, %z : !i, !m
        }""",
}


def chain(step: str, ops: int) -> str:
    count = ops // (step.count("= stablehlo.") + step.count("stablehlo.return"))
    body = "".join(
        step.replace("%_", f"%t{i}_").replace("IN", f"v{i}").replace("OUT", f"v{i + 1}").replace("NUMBER", str(i))
        for i in range(count)
    )
    return f"""{TYPES}func.func @main(%v0: !m, %x: !m, %n: !i) -> !m {{
        %zero = stablehlo.constant dense<0.0> : !f
        %one = stablehlo.constant dense<1> : !i {body}
        return %v{count} : !m
    }}"""


def write_constant(path: Path, megabytes: int) -> None:
    """A product with a transposed constant, which tempts a compiler to fold it."""
    rows = megabytes * 2**20 // (4 * SIZE)
    megabyte = np.random.default_rng(0).random(2**18, np.float32).tobytes().hex()
    weights, transposed = f"tensor<{rows}x{SIZE}xf32>", f"tensor<{SIZE}x{rows}xf32>"
    with path.open("w") as file:
        file.write(f'{TYPES}func.func @main(%v0: !m, %x: !m, %n: !i) -> !v {{ %w = stablehlo.constant dense<"0x')
        file.writelines(megabyte for _ in range(megabytes))
        file.write(f"""\"> : {weights}
            %t = stablehlo.transpose %w, dims = [1, 0] : ({weights}) -> {transposed}
            %p = stablehlo.dot_general %x, %t, contracting_dims = [1] x [0] : (!m, {transposed}) -> {transposed}
            %zero = stablehlo.constant dense<0.0> : !f
            %s = stablehlo.reduce(%p init: %zero) applies stablehlo.add across dimensions = [1]
                : ({transposed}, !f) -> !v
            return %s : !v
        }}""")


def measure(label: str, program: Path) -> None:
    inputs = program.with_name("inputs.npz")
    np.savez(inputs, *np.zeros((2, SIZE, SIZE), np.float32), np.int32(3))
    process = subprocess.Popen([FERRY, "run", str(program), "--input", str(inputs)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{label} failed")
    print(f"{label:32}{usage.ru_utime + usage.ru_stime:8.2f} s{usage.ru_maxrss / 1024:8.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--constant-mb", type=int, default=1024)
    parser.add_argument("--only", choices=[*STEPS, "constant"], action="append")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        text, artifact = Path(folder, "program.mlir"), Path(folder, "program.vhlo")
        for kind in options.only or [*STEPS, "constant"]:
            if kind == "constant":
                write_constant(text, options.constant_mb)
                subprocess.run([FERRY, "convert", str(text), "-o", str(artifact)], check=True)
                measure(f"{options.constant_mb} MB constant, as text", text)
                measure(f"{options.constant_mb} MB constant, as VHLO", artifact)
                continue
            for ops in options.ops:
                text.write_text(chain(STEPS[kind], ops))
                measure(f"{kind}, {ops} ops", text)


if __name__ == "__main__":
    main()
