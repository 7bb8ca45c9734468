load(":variants.bzl", "isa_variants")

cc_library(
    name = "routines",
    hdrs = [
        "isa.h",
        "routines.h",
    ],
    visibility = ["//visibility:public"],
    deps = ["//runtime:abi"],
)

isa_variants(
    name = "kernels",
    srcs = [
        "argsort.cc",
        "butterflies.h",
        "cholesky.cc",
        "dense.h",
        "eig.cc",
        "eigh.cc",
        "fft.cc",
        "join.h",
        "lines.h",
        "lu.cc",
        "numbers.h",
        "qr.cc",
        "quicksort.cc",
        "quicksort.h",
        "reflect.h",
        "schur.h",
        "secular.h",
        "simd.h",
        "strip.h",
        "svd.cc",
        "team.h",
        "triangular_solve.cc",
        "tridiagonal_solve.cc",
    ],
    deps = [":routines"],
)

cc_library(
    name = "library",
    srcs = ["library.cc"],
    hdrs = ["library.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":kernels",
        ":routines",
        "//runtime:abi",
    ],
)

cc_library(
    name = "plan",
    srcs = [
        "plan.cc",
        "plan_fft.cc",
    ],
    hdrs = ["plan.h"],
    visibility = ["//visibility:public"],
    deps = [":routines"],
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
        ":plan",
        ":routines",
        "@system//:gtest_main",
    ],
)
