load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library")

layer()

compiler_library(
    name = "ops",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//mlir/dialects/chlo",
        "//mlir/dialects/sdy",
        "//mlir/dialects/stablehlo",
        "//mlir/hlo/ir",
        "//mlir/lowering/core",
        "//mlir/lowering/math",
    ],
)
