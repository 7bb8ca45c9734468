load("//tools/build:rules.bzl", "compiler_library", "precompiled_header")

package(default_visibility = ["//compiler:__subpackages__"])

precompiled_header(
    name = "pch",
    header = "pch.h",
    deps = ["@llvm"],
)

compiler_library(
    name = "emit",
    srcs = ["values.cc"],
    hdrs = ["values.h"],
    pch = ":pch",
    deps = ["//compiler/kernel:expr"],
)
