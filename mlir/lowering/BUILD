load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library")

layer()

compiler_library(
    name = "lowering",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//mlir/dialects/sdy",
        "//mlir/dialects/stablehlo",
        "//mlir/io",
        "//mlir/lowering/core",
        "//mlir/lowering/custom_calls",
        "//mlir/lowering/math",
        "//mlir/lowering/ops",
        "//mlir/lowering/sizes",
        "//mlir/optimize",
        "//mlir/pass",
    ],
)
