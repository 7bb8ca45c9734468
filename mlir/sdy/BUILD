load("//tools/build:rules.bzl", "compiler_library")

package(default_visibility = ["//mlir:users"])

compiler_library(
    name = "sdy",
    srcs = [
        "dialect.cc",
        "strip.cc",
    ],
    hdrs = ["sdy.h"],
)
