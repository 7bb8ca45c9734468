load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library")

layer()

compiler_library(
    name = "buffers",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//mlir/fusion",
        "//mlir/hlo/analysis",
        "//mlir/hlo/ir",
        "//mlir/io",
    ],
)
