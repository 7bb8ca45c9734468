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
        "numbers.h",
        "quicksort.cc",
        "quicksort.h",
        "simd.h",
        "strip.h",
        "team.h",
        "triangular_solve.cc",
    ],
    deps = [":routines"],
)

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
        "//runtime:abi",
    ],
)

cc_test(
    name = "library_test",
    size = "small",
    srcs = [
        "argsort_test.cc",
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
