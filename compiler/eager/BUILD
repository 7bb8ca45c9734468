load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library")

layer()

compiler_library(
    name = "eager",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//compiler",
        "//mlir/dialects/stablehlo",
        "//mlir/io",
        "//mlir/lowering/core",
        "//runtime/core",
    ],
)
