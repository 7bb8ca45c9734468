load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library")

layer()

compiler_library(
    name = "sizes",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//mlir/dialects/stablehlo",
        "//mlir/io",
        "//mlir/lowering/core",
        "//mlir/lowering/ops",
        "//mlir/optimize/core",
    ],
)
