load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library")

layer()

compiler_library(
    name = "codegen",
    srcs = glob(
        ["*.cc"],
        exclude = [
            "statements.cc",
            "target_machine.cc",
            "values.cc",
        ],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "statements.h",
            "target_machine.h",
            "values.h",
        ],
    ),
    deps = [
        "//compiler/buffers",
        "//compiler/kernel",
        "//compiler/report",
        "//compiler/scalar",
        "//mlir/hlo/ir",
        "//mlir/io",
        "//mlir/lowering/core",
        "//proto:executable",
        "//runtime/library:plan",
        "//runtime/os:abi",
    ],
)

compiler_library(
    name = "emit",
    srcs = [
        "statements.cc",
        "target_machine.cc",
        "values.cc",
    ],
    hdrs = [
        "statements.h",
        "target_machine.h",
        "values.h",
    ],
    pch = "//tools/build:llvm_pch",
    deps = ["//compiler/kernel"],
)
