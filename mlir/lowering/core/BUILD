load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library")

layer()

compiler_library(
    name = "core",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//mlir/dialects/sdy",
        "//mlir/dialects/stablehlo",
        "//mlir/hlo/build",
        "//mlir/io",
        "//mlir/optimize",
    ],
)
