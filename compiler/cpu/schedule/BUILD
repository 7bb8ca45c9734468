load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library")

layer()

compiler_library(
    name = "schedule",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//compiler/codegen",
        "//compiler/cpu/loops",
        "//compiler/cpu/matmul",
        "//compiler/cpu/target",
        "//compiler/kernel",
        "//mlir/fusion",
        "//mlir/hlo/analysis",
    ],
)
