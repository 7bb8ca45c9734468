load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library")

layer()

compiler_library(
    name = "partition",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//mlir/dialects/sdy",
        "//mlir/lowering/core",
        "//mlir/optimize",
        "//mlir/pass",
    ],
)
