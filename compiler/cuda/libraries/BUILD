load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library")

layer()

compiler_library(
    name = "libraries",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//compiler/codegen",
        "//compiler/cuda/target",
        "//mlir/attention",
        "//mlir/fusion",
        "//mlir/hlo/build",
        "//mlir/hlo/ir",
        "//mlir/optimize",
        "//proto:cuda",
    ],
)
