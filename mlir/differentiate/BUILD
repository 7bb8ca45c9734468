load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library")

layer()

compiler_library(
    name = "differentiate",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//mlir/dialects/chlo",
        "//mlir/dialects/stablehlo",
        "//mlir/hlo/analysis",
        "//mlir/io",
        "//mlir/lowering",
        "//mlir/lowering/core",
        "//mlir/lowering/custom_calls",
        "//mlir/lowering/math",
        "//mlir/lowering/ops",
        "//mlir/optimize",
        "//mlir/optimize/core",
        "//mlir/pass",
    ],
)
