load("//tools/build:rules.bzl", "compiler_library")

package(default_visibility = ["//mlir:users"])

compiler_library(
    name = "sharding",
    srcs = ["sharding.cc"],
    hdrs = ["sharding.h"],
)

compiler_library(
    name = "partition",
    srcs = [
        "factors.cc",
        "factors.h",
        "partition.cc",
        "propagate.cc",
        "propagate.h",
        "reshard.cc",
        "reshard.h",
    ],
    hdrs = ["passes.h"],
    deps = [
        ":sharding",
        "//mlir/lowering",
    ],
)
