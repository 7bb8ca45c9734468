load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library")

layer()

compiler_library(
    name = "report",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//compiler/buffers",
        "//mlir/fusion",
        "//mlir/hlo/analysis",
        "//mlir/hlo/ir",
        "//mlir/io",
        "//proto:executable",
        "@system//:absl",
    ],
)
