load("//tools/build:rules.bzl", "compiler_library")

package(default_visibility = ["//mlir:users"])

compiler_library(
    name = "target",
    srcs = ["target.cc"],
    hdrs = ["target.h"],
    deps = [
        "//runtime/cpu:features",
        "//runtime/library:routines",
        "@system//:absl",
    ],
)

compiler_library(
    name = "schedule",
    srcs = [
        "byte_products.cc",
        "kernel_table.cc",
        "loops.cc",
        "lower_fusion.cc",
        "matmul.cc",
        "matmul_blocking.cc",
        "plan.cc",
        "schedule.cc",
        "staged_scatter.cc",
    ],
    hdrs = [
        "byte_products.h",
        "kernel_table.h",
        "loops.h",
        "lower_fusion.h",
        "matmul.h",
        "matmul_blocking.h",
        "plan.h",
        "schedule.h",
        "staged_scatter.h",
    ],
    deps = [
        ":target",
        "//compiler:buffer_assignment",
        "//compiler:build_nest",
        "//compiler:structure",
        "//compiler/kernel",
        "//mlir/fusion",
    ],
)

compiler_library(
    name = "emit",
    srcs = [
        "emit_kernel.cc",
        "emit_memory.cc",
        "emit_values.cc",
        "machine_code.cc",
    ],
    hdrs = [
        "emit_kernel.h",
        "emit_memory.h",
        "emit_values.h",
        "machine_code.h",
    ],
    pch = "//compiler/emit:pch",
    deps = [
        ":schedule",
        "//compiler/emit",
        "//compiler/scalar",
        "//runtime:abi",
    ],
)

compiler_library(
    name = "library_calls",
    srcs = ["library_calls.cc"],
    hdrs = ["library_calls.h"],
    deps = [
        "//mlir/hlo",
        "//runtime/library:plan",
    ],
)

compiler_library(
    name = "backend",
    srcs = [
        "backend.cc",
        "driver.cc",
        "forks.cc",
        "forks.h",
        "object_cache.cc",
        "object_cache.h",
        "parts.cc",
        "parts.h",
    ],
    hdrs = [
        "backend.h",
        "driver.h",
    ],
    deps = [
        ":emit",
        ":library_calls",
        "//compiler:buffer_assignment",
        "//compiler:describe",
        "//compiler:dump",
        "//compiler:report",
    ],
)
