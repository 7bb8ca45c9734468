load("//tools/build:layers.bzl", "layer")

layer()

cc_library(
    name = "library",
    srcs = [
        "library.cc",
        "tasks.cc",
        "tasks.h",
    ],
    hdrs = ["library.h"],
    deps = [
        "//runtime/library/attention",
        "//runtime/library/common",
        "//runtime/library/fft",
        "//runtime/library/linalg",
        "//runtime/library/sort",
        "//runtime/os:abi",
    ],
)

cc_library(
    name = "plan",
    srcs = [
        "plan.cc",
        "plan_attention.cc",
        "plan_fft.cc",
    ],
    hdrs = ["plan.h"],
    deps = ["//runtime/library/common"],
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
        "//runtime/library/common",
        "@system//:gtest_main",
    ],
)
