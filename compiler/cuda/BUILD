load("//tools/build:rules.bzl", "compiler_library")

package(default_visibility = ["//mlir:users"])

cc_library(
    name = "tuning",
    hdrs = ["tuning.h"],
)

compiler_library(
    name = "ptx",
    srcs = [
        "ptx.cc",
        "target.cc",
    ],
    hdrs = [
        "ptx.h",
        "target.h",
    ],
    pch = "//compiler/emit:pch",
    deps = ["@system//:absl"],
)

compiler_library(
    name = "writer",
    srcs = [
        "emitter.cc",
        "emitter.h",
        "writer.cc",
    ],
    hdrs = ["writer.h"],
    pch = "//compiler/emit:pch",
    deps = [
        ":tuning",
        "//compiler/emit",
        "//compiler/kernel",
    ],
)

compiler_library(
    name = "schedule",
    srcs = [
        "argsort.cc",
        "points.cc",
        "reduce.cc",
        "scan.cc",
        "scatter.cc",
        "schedule.cc",
        "team.cc",
    ],
    hdrs = [
        "argsort.h",
        "schedule.h",
        "team.h",
    ],
    deps = [":writer"],
)

compiler_library(
    name = "lower",
    srcs = [
        "lower_op.cc",
        "nests.cc",
        "nests.h",
        "resident.cc",
        "row_loop.cc",
    ],
    hdrs = [
        "lower_op.h",
        "resident.h",
        "row_loop.h",
    ],
    deps = [
        ":schedule",
        "//compiler:buffer_assignment",
        "//compiler:build_nest",
    ],
)

compiler_library(
    name = "library_calls",
    srcs = [
        "convolution.cc",
        "library_calls.cc",
        "matmul.cc",
        "product.cc",
        "product.h",
    ],
    hdrs = ["library_calls.h"],
    deps = [
        ":tuning",
        "//compiler:report",
        "//mlir/hlo:precision",
        "//mlir/optimize",
        "//proto:cuda",
    ],
)

compiler_library(
    name = "backend",
    srcs = [
        "backend.cc",
        "commands.cc",
        "commands.h",
    ],
    hdrs = ["backend.h"],
    deps = [
        ":library_calls",
        ":lower",
        ":ptx",
        "//compiler:describe",
        "//compiler:dump",
        "//compiler:structure",
        "//mlir/io",
    ],
)
