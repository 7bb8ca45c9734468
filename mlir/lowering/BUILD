load("//tools/build:rules.bzl", "compiler_library")

package(default_visibility = ["//mlir:users"])

compiler_library(
    name = "lowering",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//mlir:function_pass",
        "//mlir/chlo",
        "//mlir/hlo",
        "//mlir/hlo:precision",
        "//mlir/io",
        "//mlir/optimize",
        "//mlir/partition:sharding",
        "//mlir/sdy",
        "//mlir/stablehlo",
        "@system//:flatbuffers",
    ],
)
