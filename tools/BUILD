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

compiler_library(
    name = "ferry_lsp_main",
    srcs = ["ferry_lsp.cc"],
    deps = ["//mlir:dialects"],
)

cc_binary(
    name = "ferry-lsp",
    deps = [":ferry_lsp_main"],
)

cc_binary(
    name = "ferry",
    deps = ["//tools/cli"],
)
