load("//tools/build:layers.bzl", "layer")

layer()

cc_library(
    name = "core",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//runtime/async",
        "//runtime/os",
        "//runtime/os:abi",
        "@system//:absl",
    ],
)
