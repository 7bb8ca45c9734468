load("//tools/build:rules.bzl", "compiler_library")

package(default_visibility = ["//mlir:users"])

compiler_library(
    name = "fusion",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//mlir:function_pass",
        "//mlir/hlo",
        "//mlir/optimize",
    ],
)
