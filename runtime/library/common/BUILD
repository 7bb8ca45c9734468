load("//tools/build:layers.bzl", "layer")

layer()

cc_library(
    name = "common",
    hdrs = glob(["*.h"]),
    deps = ["//runtime/os:abi"],
)
