load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library")

layer()

compiler_library(
    name = "target",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//mlir/fusion",
        "//runtime/cpu:features",
        "//runtime/library/common",
        "//runtime/os",
        "@system//:absl",
    ],
)
