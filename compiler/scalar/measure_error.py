"""Measures the largest error of each math function in compiled kernels, and prints the table of docs/numerics.md.

./dev python compiler/scalar/measure_error.py bazel-bin/tools/ferry
"""

import argparse
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
TYPES: dict[str, np.dtype[Any]] = {"f32": np.dtype(np.float32), "f64": np.dtype(np.float64)}


def erf(x: Array) -> Array:
    """By the series whose terms all have one sign."""
    x = np.clip(x, -6.5, 6.5)
    total, term, step = x.copy(), x.copy(), 2 * x * x
    for k in range(1, 130):
        term *= step / (2 * k + 1)
        total += term
    result: Array = total * np.exp(-x * x) / np.sqrt(np.arctan(np.longdouble(1)))
    return result


UNARY: dict[str, Callable[..., Array]] = {
    "stablehlo.exponential": np.exp,
    "stablehlo.exp2": np.exp2,
    "stablehlo.exponential_minus_one": np.expm1,
    "stablehlo.log": np.log,
    "stablehlo.log2": np.log2,
    "stablehlo.log_plus_one": np.log1p,
    "stablehlo.logistic": lambda x: 1 / (1 + np.exp(-x)),
    "stablehlo.tanh": np.tanh,
    "stablehlo.sine": np.sin,
    "stablehlo.cosine": np.cos,
    "stablehlo.tan": np.tan,
    "chlo.erf": erf,
    "stablehlo.cbrt": np.cbrt,
    "stablehlo.rsqrt": lambda x: 1 / np.sqrt(x),
}
BINARY: dict[str, Callable[..., Array]] = {
    "stablehlo.power": np.power,
    "stablehlo.atan2": np.arctan2,
    "stablehlo.remainder": np.fmod,
}
CONSTANT_EXPONENTS = [-2, -1.5, -0.5, 1.5, 3, 4]


def sample(random: np.random.Generator, dtype: np.dtype[Any], count: int) -> Array:
    """Equal parts of any bit pattern, everyday sizes, the neighbourhood of 1, and wherever exp is finite."""
    info, part = np.finfo(dtype), count // 4
    sign = random.choice([-1.0, 1.0], part)
    parts = [
        np.frombuffer(random.bytes(part * dtype.itemsize), dtype),
        sign * np.exp2(random.uniform(-5, 6, part)),
        sign + random.uniform(-1, 1, part) * np.exp2(random.uniform(-info.nmant, 0, part)),
        random.uniform(info.minexp - info.nmant - 1, info.maxexp + 1, part) * np.log(2),
        np.outer([1, -1], np.array([0, info.smallest_subnormal, info.tiny, 1, info.max, np.inf, np.nan])).ravel(),
    ]
    return random.permutation(np.concatenate(parts).astype(dtype))


def run(ferry: str, op: str, kind: str, operands: list[Array]) -> Array:
    """An operand of rank 0 becomes a constant."""
    tensor = f"tensor<{operands[0].size}x{kind}>"
    parameters = [f"%x{i}: {tensor}" for i, x in enumerate(operands) if x.ndim]
    constants = [f"%x{i} = stablehlo.constant dense<{x:e}> : {tensor}" for i, x in enumerate(operands) if not x.ndim]
    names, types = ", ".join(f"%x{i}" for i in range(len(operands))), ", ".join([tensor] * len(operands))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "main.mlir").write_text(f"""func.func @main({", ".join(parameters)}) -> {tensor} {{
          {" ".join(constants)}
          %y = "{op}"({names}) : ({types}) -> {tensor}
          return %y : {tensor}
        }}""")
        np.savez(f"{folder}/in.npz", *(x for x in operands if x.ndim))
        command = [ferry, "run", f"{folder}/main.mlir", "--input", f"{folder}/in.npz", "--output", f"{folder}/out.npy"]
        subprocess.run(command, check=True)
        result: Array = np.load(f"{folder}/out.npy")
    return result


def largest_error(actual: Array, exact: Array) -> float:
    """In ULP of the exact value. A wrong sign, NaN or infinity is infinitely wrong."""
    info, rounded = np.finfo(actual.dtype), exact.astype(actual.dtype)
    exponent = np.frexp(np.maximum(abs(exact), info.tiny))[1]
    error = np.where(
        np.isinf(rounded) & (actual == rounded), 0, np.ldexp(abs(actual - exact), info.nmant + 1 - exponent)
    )
    error = np.where(np.isnan(error) | (np.signbit(actual) != np.signbit(exact)), np.inf, error)
    return float(np.where(np.isnan(actual) & np.isnan(exact), 0, error).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ferry")
    parser.add_argument("--count", type=int, default=2_000_000, help="inputs for each function and type")
    options = parser.parse_args()
    random = np.random.default_rng(0)
    np.seterr(all="ignore")

    rows: dict[str, list[float]] = {}
    for kind, dtype in TYPES.items():
        x, y = (sample(random, dtype, options.count) for _ in range(2))
        cases = [(op, op, [x]) for op in UNARY] + [(op, op, [x, y]) for op in BINARY]
        # Exponents that spread the results over the type's range, where pow's error is the largest.
        spread = random.uniform(-1.2, 1.1, x.size) * np.finfo(dtype).maxexp / np.log2(abs(x))
        cases.append(("stablehlo.power", "stablehlo.power", [abs(x), spread.astype(dtype)]))
        cases += [(f"x ** {c}", "stablehlo.power", [x, np.array(c, dtype)]) for c in CONSTANT_EXPONENTS]
        for name, op, operands in cases:
            # libm's pow treats signalling NaNs apart, so they are made quiet.
            wide = [np.where(np.isnan(operand), np.nan, operand.astype(np.longdouble)) for operand in operands]
            error = largest_error(run(options.ferry, op, kind, operands), (UNARY | BINARY)[op](*wide))
            errors = rows.setdefault(name.removeprefix("stablehlo."), [0.0] * len(TYPES))
            column = list(TYPES).index(kind)
            errors[column] = max(errors[column], error)

    print(f"| Function | {' | '.join(TYPES)} |\n| --- | --- | --- |")
    for name, errors in rows.items():
        print(f"| `{name}` | {' | '.join(f'{error:.2f}' for error in errors)} |")


if __name__ == "__main__":
    main()
