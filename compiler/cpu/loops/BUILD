load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library")

layer()

compiler_library(
    name = "loops",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//compiler/cpu/target",
        "//compiler/kernel",
    ],
)
