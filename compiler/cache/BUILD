load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library")

layer()

cc_library(
    name = "store",
    srcs = ["store.cc"],
    hdrs = ["store.h"],
    copts = ["-O1"],
    deps = ["//runtime/executable:file"],
)

compiler_library(
    name = "cache",
    srcs = ["cache.cc"],
    hdrs = ["cache.h"],
    # The keys depend on it.
    linkopts = ["-Wl,--build-id"],
    deps = [
        ":store",
        "//compiler",
        "//compiler/cpu/target",
    ],
)

cc_library(
    name = "load",
    srcs = ["load.cc"],
    hdrs = ["load.h"],
    copts = ["-O1"],
    deps = [
        ":cache",
        "//compiler",
        "//mlir/io:convert",
    ],
)
