load("//tools/build:rules.bzl", "compiler_library")

package(default_visibility = ["//mlir:users"])

compiler_library(
    name = "sdy",
    srcs = [
        "dialect.cc",
        "mesh.cc",
        "resolve.cc",
        "spell.cc",
        "spell.h",
    ],
    hdrs = [
        "mesh.h",
        "sdy.h",
    ],
    deps = [
        "//mlir/partition:sharding",
        "//mlir/stablehlo:attributes",
    ],
)
