load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library")

layer()

compiler_library(
    name = "phases",
    hdrs = ["phases.h"],
    deps = [
        "//mlir/differentiate",
        "//mlir/fusion",
        "//mlir/lowering",
        "//mlir/optimize",
        "//mlir/partition",
        "//mlir/weights",
    ],
)
