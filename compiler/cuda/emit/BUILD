load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library")

layer()

compiler_library(
    name = "emit",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    pch = "//tools/build:llvm_pch",
    deps = [
        "//compiler/codegen:emit",
        "//compiler/cuda/target",
        "//compiler/kernel",
        "//runtime/cuda/driver:packages",
        "@system//:absl",
    ],
)
