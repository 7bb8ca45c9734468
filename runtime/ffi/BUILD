load("//tools/build:layers.bzl", "layer")

layer()

cc_library(
    name = "ffi",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//proto:executable",
        "//runtime/async",
        "//runtime/core",
        "//runtime/os",
        "@system//:absl",
        "@wheels//:ffi",
    ],
    alwayslink = True,
)
