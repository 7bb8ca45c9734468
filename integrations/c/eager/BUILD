load("//tools/build:layers.bzl", "layer")

layer()

# The functions of ferry_eager.h, for //tools:libferry.so.
cc_library(
    name = "eager",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    copts = ["-O1"],
    deps = [
        "//compiler/cache:load",
        "//compiler/eager",
        "//integrations/c",
        "//integrations/c:common",
        "//mlir/io",
        "//runtime/io",
    ],
    alwayslink = True,
)

cc_test(
    name = "eager_test",
    size = "medium",
    srcs = ["eager_test.cc"],
    copts = ["-O0"],
    # LLVM comes last, because one of its archives has a main() too.
    # do not sort
    deps = [
        ":eager",
        "@system//:gtest_main",
        "@llvm",
    ],
)
