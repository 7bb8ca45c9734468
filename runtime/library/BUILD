load(":variants.bzl", "isa_variants")

cc_library(
    name = "routines",
    srcs = ["isa.cc"],
    hdrs = [
        "isa.h",
        "routines.h",
    ],
    deps = ["//runtime:abi"],
)

isa_variants(
    name = "kernels",
    srcs = [
        "argsort.cc",
        "butterflies.h",
        "cholesky.cc",
        "fft.cc",
        "lines.h",
        "lu.cc",
        "numbers.h",
        "qr.cc",
        "quicksort.cc",
        "quicksort.h",
        "simd.h",
        "strip.h",
        "team.h",
        "triangular_solve.cc",
        "tridiagonal_solve.cc",
    ],
    deps = [":routines"],
)

# Eigen is slow to compile, so each number type has objects of its own, and the costly optimizations are off.
[
    cc_library(
        name = "spectral_" + name,
        srcs = glob(["spectral*"]) + [
            "numbers.h",
            "simd.h",
            "team.h",
        ],
        copts = [
            "-DFERRY_ISA=baseline",
            "-DFERRY_NUMBER=" + number,
            "-isystem/usr/include/eigen3",
            "-fcx-limited-range",
            "-fno-exceptions",
            "-fno-slp-vectorize",
            "-fno-unroll-loops",
            "-fno-vectorize",
        ],
        deps = [
            ":routines",
            "@system//:eigen",
        ],
    )
    for name, number in {
        "complex": "Complex<double>",
        "real": "double",
    }.items()
]

cc_library(
    name = "library",
    srcs = [
        "library.cc",
        "plan.cc",
        "plan_fft.cc",
    ],
    hdrs = [
        "library.h",
        "plan.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":kernels",
        ":routines",
        ":spectral_complex",
        ":spectral_real",
        "//runtime:abi",
    ],
)

cc_test(
    name = "library_test",
    size = "medium",
    srcs = [
        "argsort_test.cc",
        "factorization_test.cc",
        "fft_test.cc",
        "testing.cc",
        "testing.h",
        "triangular_test.cc",
    ],
    copts = ["-O1"],
    deps = [
        ":library",
        ":routines",
        "@system//:gtest_main",
    ],
)
