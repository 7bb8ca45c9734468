load("//tools/build:layers.bzl", "layer")

layer(testonly = True)

cc_library(
    name = "support",
    srcs = ["tsan_suppressions.cc"],
    hdrs = ["expect.h"],
    deps = [
        "@system//:absl",
        "@system//:gtest_main",
    ],
    alwayslink = True,
)
