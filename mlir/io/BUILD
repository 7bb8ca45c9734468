load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library", "compiler_test")

layer()

compiler_library(
    name = "io",
    srcs = [
        "boolean_text.cc",
        "diagnostics.cc",
        "dialects.cc",
        "jax_export.cc",
        "limits.cc",
        "old_syntax.cc",
        "old_syntax.h",
        "read.cc",
        "shape_ops.cc",
        "shape_ops.h",
    ],
    hdrs = [
        "boolean_text.h",
        "diagnostics.h",
        "dialects.h",
        "jax_export.h",
        "limits.h",
        "read.h",
    ],
    deps = [
        "//mlir/dialects/chlo",
        "//mlir/dialects/sdy",
        "//mlir/dialects/stablehlo",
        "//mlir/dialects/vhlo:read",
        "//mlir/hlo/ir",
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
        "//mlir/dialects/vhlo:write",
    ],
)

compiler_test(
    name = "io_test",
    size = "small",
    srcs = ["io_test.cc"],
    deps = [":convert"],
)
