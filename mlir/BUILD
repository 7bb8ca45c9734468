load("//tools/build:rules.bzl", "compiler_library", "precompiled_header")

package(default_visibility = [":users"])

# The runtime and the device contexts never see MLIR.
package_group(
    name = "users",
    packages = [
        "//benchmarks/...",
        "//compiler/...",
        "//examples/...",
        "//integrations/...",
        "//mlir/...",
        "//tests/...",
        "//tools/...",
    ],
)

precompiled_header(
    name = "pch",
    header = "pch.h",
    deps = ["@llvm"],
)

compiler_library(
    name = "function_pass",
    srcs = ["function_pass.cc"],
    hdrs = ["function_pass.h"],
    deps = ["//mlir/hlo"],
)

compiler_library(
    name = "dialects",
    srcs = ["dialects.cc"],
    hdrs = ["dialects.h"],
    deps = [
        "//mlir/chlo",
        "//mlir/hlo",
        "//mlir/sdy",
        "//mlir/stablehlo",
    ],
)

compiler_library(
    name = "phases",
    hdrs = ["phases.h"],
    deps = [
        "//mlir/fusion",
        "//mlir/lowering",
        "//mlir/optimize",
        "//mlir/partition",
    ],
)
