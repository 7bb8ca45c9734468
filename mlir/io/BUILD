load("//tools/build:rules.bzl", "compiler_library")

package(default_visibility = ["//mlir:users"])

compiler_library(
    name = "io",
    srcs = [
        "diagnostics.cc",
        "limits.cc",
        "read.cc",
    ],
    hdrs = [
        "diagnostics.h",
        "limits.h",
        "read.h",
    ],
    deps = [
        "//mlir:dialects",
        "@system//:absl",
    ],
)
