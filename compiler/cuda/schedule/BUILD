load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library")

layer()

compiler_library(
    name = "schedule",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//compiler/buffers",
        "//compiler/codegen",
        "//compiler/cuda/target",
        "//compiler/kernel",
        "//compiler/scalar",
        "//mlir/fusion",
        "//mlir/hlo/analysis",
        "//mlir/hlo/ir",
    ],
)
