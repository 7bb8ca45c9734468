load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library")

layer()

compiler_library(
    name = "fusion",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//mlir/hlo/analysis",
        "//mlir/hlo/build",
        "//mlir/hlo/ir",
        "//mlir/lowering/core",
        "//mlir/optimize",
        "//mlir/optimize/core",
        "//mlir/partition",
        "//mlir/pass",
    ],
)
