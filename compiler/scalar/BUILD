load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library", "compiler_test")

layer()

compiler_library(
    name = "scalar",
    srcs = [
        "elementwise.cc",
        "exponential.cc",
        "functions.h",
        "integer.cc",
        "integer.h",
        "logarithm.cc",
        "narrow_float.cc",
        "periodic.cc",
        "polynomials.h",
        "real.cc",
        "real.h",
    ],
    hdrs = [
        "elementwise.h",
        "narrow_float.h",
    ],
    deps = [
        "//compiler/kernel:expr",
        "//mlir/hlo/ir",
    ],
)

compiler_test(
    name = "scalar_test",
    size = "small",
    srcs = [
        "elementwise_test.cc",
        "functions_test.cc",
    ],
    deps = [
        ":scalar",
        "//compiler/kernel",
    ],
)
