load("//tools/build:layers.bzl", "layer")

layer()

cc_library(
    name = "async",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//runtime/os",
        "//runtime/os:thread_pool",
        "@system//:absl",
    ],
)
