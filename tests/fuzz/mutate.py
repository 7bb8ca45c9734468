"""Runs changed copies of valid programs through `ferry inspect`, which compiles them. None may end in a signal.

A change is made throughout a program, to a size, an element type or an op, so that many copies still verify.
"""

import argparse
import random
import re
import subprocess
import sys
from pathlib import Path

from seeds import CONFORMANCE, FERRY, texts

NUMBERS = [0, 0, 1, 1, 2, 3, 5, 64, -1, -2, 2**16 + 1, 2**31 - 1, 2**31, 2**32, 2**40, 2**62, 2**63 - 1, -(2**63)]
ELEMENTS = "i1 i2 i4 ui4 i8 ui8 i16 i32 ui32 i64 ui64 f4E2M1FN f6E3M2FN f8E4M3FN f8E8M0FNU f8E5M2FNUZ bf16 f16 tf32"
ELEMENTS += " f32 f64 index complex<f32> complex<f64> !quant.uniform<i8:f32,0.5:3> !quant.uniform<u4:bf16,2.0>"
ELEMENT = r"(?<=[x<])(?:complex<f\d+>|u?i\d+|b?f\d+)(?=>)"
OP = r"(?:stablehlo|chlo)\.[a-z_0-9]+"


def mutated(text, rng, ops):
    pattern, choices, everywhere = rng.choice(
        [
            (r"(?<=[<x])\d+(?=x)", NUMBERS[:8], True),
            (r"(?<=[<x])\d+(?=x)", ["?", *NUMBERS], rng.random() < 0.7),
            (r"(?:(?<=[ <\[:])|(?<=\dx))\d+(?=[x,>\]:\s])", NUMBERS, True),
            (r"(?<=[ <\[:])-?\d+(?=[,>\]:\s])", NUMBERS, False),
            (ELEMENT, ELEMENTS.split(), True),
            (ELEMENT, ELEMENTS.split(), True),
            (OP, ops, False),
            (r"%\w+", re.findall(r"%\w+", text), False),
        ]
    )
    if not (matches := list(re.finditer(pattern, text))):
        return text
    old, new = rng.choice(matches), str(rng.choice(choices))
    if everywhere:
        return re.sub(pattern, lambda match: new if match[0] == old[0] else match[0], text)
    return text[: old.start()] + new + text[old.end() :]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to keep the programs that fail")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=10_000)
    options = parser.parse_args()
    programs = [*texts(), *(file.read_text() for file in sorted(CONFORMANCE.glob("cases/jax_ops/*.mlir"))[::4])]
    programs = [text for text in programs if "hlo." in text and " hlo." not in text]
    ops = sorted({op for text in programs for op in re.findall(OP, text)})
    options.folder.mkdir(parents=True, exist_ok=True)
    compiled = failed = 0
    for seed in range(options.first, options.first + options.count):
        rng = random.Random(seed)
        text = rng.choice(programs)
        for _ in range(rng.choice([1, 1, 2, 3])):
            text = mutated(text, rng, ops)
        file = options.folder / f"{seed}.mlir"
        file.write_text(text)
        entry = "main" if "@main" in text else [*re.findall(r"func\.func[ a-z]*@(\w+)", text), "main"][0]
        limits = ["prlimit", "--cpu=5", f"--as={4 << 30}"]
        status = subprocess.run([*limits, FERRY, "inspect", file, "--entry", entry], capture_output=True).returncode
        compiled += status == 0
        if status in (0, 1):
            file.unlink()
        else:
            failed += 1
            print(f"{file} --entry {entry}: status {status}", flush=True)
    print(f"of {options.count} programs, {compiled} compiled and {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
