load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library")

layer()

compiler_library(
    name = "cuda",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//compiler/buffers",
        "//compiler/codegen",
        "//compiler/cuda/emit",
        "//compiler/cuda/libraries",
        "//compiler/cuda/schedule",
        "//compiler/cuda/target",
        "//compiler/report",
        "//mlir/hlo/analysis",
        "//mlir/io",
        "//proto:executable",
    ],
)
