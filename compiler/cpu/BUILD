load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library")

layer()

compiler_library(
    name = "cpu",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//compiler/buffers",
        "//compiler/codegen",
        "//compiler/cpu/emit",
        "//compiler/cpu/schedule",
        "//compiler/cpu/target",
        "//compiler/report",
        "//mlir/attention",
        "//mlir/fusion",
        "//mlir/hlo/analysis",
        "//mlir/hlo/ir",
        "//mlir/lowering/core",
        "//proto:executable",
        "//runtime/library:plan",
        "//runtime/os:abi",
        "//runtime/os:process_limits",
    ],
)
