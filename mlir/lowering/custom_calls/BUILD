load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library")

layer()

compiler_library(
    name = "custom_calls",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//mlir/dialects/stablehlo",
        "//mlir/lowering/core",
        "//mlir/lowering/math",
        "//mlir/lowering/ops",
        "@system//:flatbuffers",
    ],
)
