load("//tools/build:layers.bzl", "layer")

layer()

cc_library(
    name = "mains",
    hdrs = ["mains.h"],
)

cc_library(
    name = "command_line",
    srcs = ["command_line.cc"],
    hdrs = ["command.h"],
    # CLI11 runs once, and takes three times as long to compile with optimization.
    copts = ["-O0"],
    deps = [
        "@system//:absl",
        "@system//:cli11",
    ],
)

cc_library(
    name = "cli",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "command.h",
            "command_line.cc",
            "mains.h",
        ],
    ),
    copts = ["-O1"],
    deps = [
        ":command_line",
        ":mains",
        "//compiler",
        "//compiler/aot",
        "//compiler/cache:load",
        "//compiler/cuda/emit",
        "//compiler/report",
        "//device_context",
        "//mlir/io:convert",
        "//runtime:platforms",
        "//runtime/cuda",
        "//runtime/distributed:launch",
        "//runtime/executable",
        "//runtime/executable:file",
        "//runtime/io",
        "//runtime/io:file",
        "//runtime/library:plan",
        "//runtime/os:seed",
        "//runtime/os:thread_pool",
        "@llvm",
    ],
)
