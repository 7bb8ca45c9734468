load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library")

layer()

compiler_library(
    name = "pass",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = ["//mlir/hlo/ir"],
)
