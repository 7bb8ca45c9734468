load("//tools/build:rules.bzl", "compiler_library")

package(default_visibility = ["//visibility:public"])

compiler_library(
    name = "ferry_opt_main",
    srcs = ["ferry_opt.cc"],
    deps = [
        "//mlir:dialects",
        "//mlir:phases",
    ],
)

cc_binary(
    name = "ferry-opt",
    deps = [":ferry_opt_main"],
)

cc_binary(
    name = "ferry",
    deps = ["//tools/cli"],
)
