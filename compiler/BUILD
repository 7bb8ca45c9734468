load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library", "compiler_test")

layer()

compiler_library(
    name = "compiler",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    deps = [
        "//compiler/buffers",
        "//compiler/codegen",
        "//compiler/cpu",
        "//compiler/cuda",
        "//compiler/cuda/libraries",
        "//compiler/report",
        "//mlir:phases",
        "//mlir/dialects/sdy",
        "//mlir/differentiate",
        "//mlir/io",
        "//mlir/lowering/core",
        "//proto:executable",
        "//proto:options",
        "//runtime/cpu",
        "//runtime/executable",
        "//runtime/executable:file",
        "//runtime/io",
        "//runtime/library",
        "@system//:absl",
    ],
)

compiler_test(
    name = "buffer_assignment_test",
    size = "small",
    srcs = ["buffer_assignment_test.cc"],
    deps = [":compiler"],
)
