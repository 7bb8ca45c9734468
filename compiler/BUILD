load("//tools/build:rules.bzl", "compiler_library", "compiler_test")

package(default_visibility = ["//mlir:users"])

compiler_library(
    name = "compiler",
    srcs = [
        "compiler.cc",
        "stored_program.cc",
    ],
    hdrs = [
        "compiler.h",
        "stored_program.h",
    ],
    deps = [
        ":report",
        "//compiler/cpu:backend",
        "//compiler/cuda:backend",
        "//mlir:phases",
        "//mlir/io",
        "//mlir/lowering",
        "//mlir/sdy",
        "//proto:executable",
        "//proto:options",
        "//runtime:executable_file",
    ],
)

cc_library(
    name = "load",
    srcs = ["load.cc"],
    hdrs = ["load.h"],
    copts = ["-O1"],
    deps = [
        ":compiler",
        "//compiler/cache",
        "//mlir/io:convert",
    ],
)

compiler_library(
    name = "buffer_assignment",
    srcs = [
        "arena.cc",
        "buffer_assignment.cc",
        "liveness.cc",
    ],
    hdrs = [
        "arena.h",
        "buffer_assignment.h",
        "liveness.h",
    ],
    deps = [
        "//mlir/fusion",
        "//runtime:abi",
    ],
)

compiler_library(
    name = "build_nest",
    srcs = [
        "build_nest.cc",
        "elements.cc",
    ],
    hdrs = [
        "build_nest.h",
        "elements.h",
    ],
    deps = [
        "//compiler/kernel",
        "//compiler/scalar",
    ],
)

compiler_library(
    name = "describe",
    srcs = ["describe.cc"],
    hdrs = ["describe.h"],
    deps = [
        ":buffer_assignment",
        "//mlir/hlo",
        "//mlir/lowering",
        "//proto:executable",
    ],
)

compiler_library(
    name = "structure",
    srcs = ["structure.cc"],
    hdrs = ["structure.h"],
)

compiler_library(
    name = "dump",
    srcs = ["dump.cc"],
    hdrs = ["dump.h"],
    deps = ["@system//:absl"],
)

compiler_test(
    name = "buffer_assignment_test",
    size = "small",
    srcs = ["buffer_assignment_test.cc"],
    deps = [
        ":buffer_assignment",
        "//mlir:phases",
        "//mlir/io",
        "//mlir/lowering",
    ],
)

compiler_library(
    name = "report",
    srcs = [
        "cost.cc",
        "graph.cc",
        "steps.cc",
    ],
    hdrs = [
        "cost.h",
        "graph.h",
        "report.h",
        "steps.h",
    ],
    deps = [
        ":buffer_assignment",
        "@system//:absl",
    ],
)
