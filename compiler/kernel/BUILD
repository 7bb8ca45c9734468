load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library", "compiler_test")

layer()

compiler_library(
    name = "expr",
    srcs = [
        "expr.cc",
        "fold.cc",
        "index.cc",
    ],
    hdrs = [
        "expr.h",
        "fold.h",
        "terms.h",
    ],
)

compiler_library(
    name = "kernel",
    srcs = [
        "kernel.cc",
        "limits.cc",
        "nest.cc",
        "print.cc",
        "rewrite.cc",
        "transforms.cc",
    ],
    hdrs = [
        "kernel.h",
        "limits.h",
        "named_kernel.h",
        "nest.h",
        "rewrite.h",
        "transforms.h",
    ],
    deps = [
        ":expr",
        "//runtime/os:abi",
    ],
)

compiler_test(
    name = "index_test",
    size = "small",
    srcs = ["index_test.cc"],
    deps = [":kernel"],
)
