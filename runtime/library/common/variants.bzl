"""Compiles sources once for each instruction set of isa.h."""

_AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mbmi2"]

_X86_VARIANTS = {
    "avx2": _AVX2,
    "avx512": _AVX2 + ["-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"],
}

# Vectors are explicit, and the routines call nothing outside libc.
_COPTS = ["-ffp-contract=fast", "-fno-math-errno", "-fno-exceptions", "-fno-vectorize", "-fno-slp-vectorize"]

def isa_variants(name, srcs, deps):
    """A cc_library with every variant of `srcs` that the target's architecture has.

    Args:
      name: the library.
      srcs: sources and private headers, which see their instruction set in FERRY_ISA.
      deps: what they depend on.
    """
    for isa, flags in (_X86_VARIANTS | {"baseline": []}).items():
        native.cc_library(
            name = name + "_" + isa,
            srcs = srcs,
            copts = _COPTS + flags + ["-DFERRY_ISA=" + isa],
            target_compatible_with = ["@platforms//cpu:x86_64"] if flags else [],
            deps = deps,
        )
    native.cc_library(
        name = name,
        deps = [name + "_baseline"] + select({
            "@platforms//cpu:x86_64": [name + "_" + isa for isa in _X86_VARIANTS],
            "//conditions:default": [],
        }),
    )
