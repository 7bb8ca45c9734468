load("//tools/build:rules.bzl", "compiler_library", "compiler_test")

package(default_visibility = ["//mlir:users"])

compiler_library(
    name = "io",
    srcs = [
        "boolean_text.cc",
        "diagnostics.cc",
        "jax_export.cc",
        "limits.cc",
        "old_syntax.cc",
        "old_syntax.h",
        "read.cc",
    ],
    hdrs = [
        "boolean_text.h",
        "diagnostics.h",
        "jax_export.h",
        "limits.h",
        "read.h",
    ],
    deps = [
        "//mlir:dialects",
        "//mlir/sdy",
        "//mlir/vhlo:read",
        "@system//:absl",
        "@system//:flatbuffers",
    ],
)

compiler_library(
    name = "convert",
    srcs = ["convert.cc"],
    hdrs = ["convert.h"],
    deps = [
        ":io",
        "//mlir/vhlo:write",
    ],
)

compiler_test(
    name = "io_test",
    size = "small",
    srcs = ["io_test.cc"],
    deps = [":convert"],
)
