"""Fits the polynomials of the inline math functions by the Remez exchange, and prints polynomials.h.

./dev python compiler/scalar/fit_polynomials.py > compiler/scalar/polynomials.h && ./dev format
"""

import decimal
import itertools
import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

decimal.getcontext().prec = 80
GRID_POINTS = 1000
Function = Callable[[Decimal], Decimal]


def series(first: Decimal, ratio: Callable[[int], Decimal]) -> Decimal:
    """The sum of the terms t[0] = first, t[k] = t[k - 1] * ratio(k)."""
    total, term, k = first, first, 0
    while abs(term) > Decimal("1e-70"):
        k += 1
        term *= ratio(k)
        total += term
    return total


# Even functions of x take z = x * x.
def sin_over_x(z: Decimal) -> Decimal:
    return series(Decimal(1), lambda k: -z / (2 * k * (2 * k + 1)))


def cos(z: Decimal) -> Decimal:
    return series(Decimal(1), lambda k: -z / (2 * k * (2 * k - 1)))


def tan_over_x(z: Decimal) -> Decimal:
    return sin_over_x(z) / cos(z)


def atan_over_x(z: Decimal) -> Decimal:
    return series(Decimal(1), lambda k: -z * (2 * k - 1) / (2 * k + 1))


PI = 2 * Decimal(3).sqrt() * atan_over_x(Decimal(1) / 3)


def erf_over_x(z: Decimal) -> Decimal:
    return series(2 / PI.sqrt(), lambda k: -z * (2 * k - 1) / (k * (2 * k + 1)))


def erfc(x: Decimal) -> Decimal:
    return 1 - x * erf_over_x(x * x)


@dataclass
class Fit:
    """The P with `sizes[type]` coefficients that minimizes the largest |weight * (P - target)| from `low` to `high`."""

    name: str
    meaning: str
    target: Function
    weight: Function
    low: float
    high: float | dict[str, float]
    sizes: dict[str, int]


def after_one(name: str, meaning: str, f: Function, high: float, **sizes: int) -> Fit:
    """f(z) = 1 + z P(z), with the least relative error."""
    return Fit(name, meaning, lambda z: (f(z) - 1) / z, lambda z: z / f(z), 0, high, sizes)


def exp_rest(x: Decimal) -> Decimal:
    return (x.exp() - 1 - x) / x**2


HALF_LN2 = 0.3467
QUARTER_PI_SQUARED = 0.8**2  # with room for a quotient that was rounded the wrong way
MANTISSA = (-0.2929, 0.4143)  # m - 1, for m from sqrt(1/2) to sqrt(2)
ATANH_SQUARED = 0.1716**2  # of (m - 1) / (m + 1)

FITS = [
    Fit(
        "kExp",
        "exp(x) = 1 + x + x^2 P(x)",
        exp_rest,
        lambda x: x**2 / x.exp(),
        -HALF_LN2,
        HALF_LN2,
        {"f32": 5, "f64": 10},
    ),
    Fit(
        "kExpm1",
        "expm1(x) = x + x^2 P(x)",
        exp_rest,
        lambda x: x**2 / abs(x.exp() - 1),
        -HALF_LN2,
        HALF_LN2,
        {"f32": 6, "f64": 11},
    ),
    after_one("kTanh", "tanh(x) = x + x^3 P(x^2)", lambda z: tan_over_x(-z), (0.75 * HALF_LN2) ** 2, f32=3, f64=7),
    Fit(
        "kLog1p",
        "log1p(x) = x + x^2 P(x)",
        lambda x: ((1 + x).ln() - x) / x**2,
        lambda x: x**2 / abs((1 + x).ln()),
        *MANTISSA,
        {"f32": 9},
    ),
    after_one("kAtanh", "atanh(x) = x + x^3 P(x^2)", lambda z: atan_over_x(-z), ATANH_SQUARED, f32=4, f64=7),
    Fit(
        "kAtanhRest",
        "atanh(x) = x + x^3 / 3 + x^5 P(x^2)",
        lambda z: (atan_over_x(-z) - 1 - z / 3) / z**2,
        lambda z: z**2,
        0,
        ATANH_SQUARED,
        {"f64": 7},
    ),
    Fit(
        "kCbrt",
        "cbrt(1 + x) = P(x), roughly",
        lambda x: (1 + x) ** (Decimal(1) / 3),
        lambda x: Decimal(1),
        *MANTISSA,
        {"f32": 4, "f64": 7},
    ),
    after_one("kSin", "sin(x) = x + x^3 P(x^2)", sin_over_x, QUARTER_PI_SQUARED, f32=3, f64=6),
    after_one("kCos", "cos(x) = 1 + x^2 P(x^2)", cos, QUARTER_PI_SQUARED, f32=4, f64=7),
    after_one("kTan", "tan(x) = x + x^3 P(x^2)", tan_over_x, QUARTER_PI_SQUARED, f32=7, f64=15),
    after_one("kAtan", "atan(x) = x + x^3 P(x^2)", atan_over_x, 0.25, f32=5, f64=12),
    Fit(
        "kErf",
        "erf(x) = x + x P(x^2)",
        lambda z: erf_over_x(z) - 1,
        lambda z: 1 / erf_over_x(z),
        0,
        1,
        {"f32": 7, "f64": 12},
    ),
    Fit(
        "kLogErfc",
        "erf(1 + x) = 1 - exp(P(x))",
        lambda x: erfc(1 + x).ln(),
        lambda x: erfc(1 + x),
        0,
        {"f32": 3, "f64": 5},
        {"f32": 7, "f64": 18},
    ),
]


def solve(rows: list[list[Decimal]]) -> list[Decimal]:
    """Gauss-Jordan elimination; the last column is the right-hand side."""
    for i in range(len(rows)):
        rows[i:] = sorted(rows[i:], key=lambda row: -abs(row[i]))
        pivot = [value / rows[i][i] for value in rows[i]]
        rows = [[a - row[i] * b for a, b in zip(row, pivot, strict=True)] for row in rows]
        rows[i] = pivot
    return [row[-1] for row in rows]


def remez(basis: list[list[Decimal]], values: list[Decimal]) -> list[Decimal]:
    """The c that minimizes the largest |basis[i] . c - values[i]|."""
    count = len(basis[0]) + 1
    reference = [(3 * k + 1) * len(values) // (3 * count) for k in range(count)]
    while True:
        *c, level = solve([[*basis[i], Decimal((-1) ** k), values[i]] for k, i in enumerate(reference)])
        errors = [sum(map(Decimal.__mul__, row, c), -value) for row, value in zip(basis, values, strict=True)]
        size = [abs(error) for error in errors]
        if max(size) <= abs(level) * Decimal("1.001"):
            return c
        large = (i for i in range(len(values)) if size[i] >= abs(level) * Decimal("0.999999"))
        runs = itertools.groupby(large, key=[error > 0 for error in errors].__getitem__)
        reference = [max(run, key=size.__getitem__) for _, run in runs]
        while len(reference) > count:
            reference.pop(0 if size[reference[0]] < size[reference[-1]] else -1)


def coefficients(fit: Fit, kind: str) -> tuple[list[float], float]:
    """Rounds one coefficient at a time and fits the higher ones again, so that they make up for it."""
    low, high = fit.low, fit.high[kind] if isinstance(fit.high, dict) else fit.high
    angles = (math.pi * (i + 0.5) / GRID_POINTS for i in range(GRID_POINTS))
    grid = [Decimal(low + (high - low) * (1 - math.cos(angle)) / 2) for angle in angles]
    basis = [[w * x**k for k in range(fit.sizes[kind])] for x, w in zip(grid, map(fit.weight, grid), strict=True)]
    rest = [row[0] * fit.target(x) for x, row in zip(grid, basis, strict=True)]
    result: list[float] = []
    for k in range(fit.sizes[kind]):
        # Taking the sign of x^k out leaves a system whose best error alternates.
        signs = [-1 if row[k] < 0 else 1 for row in basis]
        rows = [[sign * value for value in row[k:]] for sign, row in zip(signs, basis, strict=True)]
        value = float(remez(rows, [sign * r for sign, r in zip(signs, rest, strict=True)])[0])
        result.append(struct.unpack("f", struct.pack("f", value))[0] if kind == "f32" else value)
        rest = [r - Decimal(result[k]) * row[k] for r, row in zip(rest, basis, strict=True)]
    return result, math.log2(max(map(abs, rest)))


HEADER = """// Minimax polynomials of the math functions. Made by fit_polynomials.py, which gives their intervals.

#ifndef FERRY_COMPILER_SCALAR_POLYNOMIALS_H_
#define FERRY_COMPILER_SCALAR_POLYNOMIALS_H_

#include "compiler/scalar/real.h"

namespace ferry::scalar {
"""


def main() -> None:
    print(HEADER)
    for fit in FITS:
        fitted = {kind: coefficients(fit, kind) for kind in fit.sizes}
        print(f"// {fit.meaning}, to {' and '.join(f'2^{error:.1f}' for _, error in fitted.values())}.")
        print(f"inline constexpr Polynomial {fit.name} = {{")
        for kind, (values, _) in fitted.items():
            print(f".{kind} = {{{', '.join(f'{v:.9g}f' if kind == 'f32' else repr(v) for v in values)}}},")
        print("};\n")
    print("}  // namespace ferry::scalar\n\n#endif  // FERRY_COMPILER_SCALAR_POLYNOMIALS_H_")


if __name__ == "__main__":
    main()
