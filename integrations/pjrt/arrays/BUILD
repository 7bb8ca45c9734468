load("//tools/build:layers.bzl", "layer")

layer()

cc_library(
    name = "arrays",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//runtime/core",
        "//runtime/os",
        "@system//:absl",
        "@wheels//:pjrt",
    ],
)
