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
        ],
    ),
    copts = ["-O1"],
    visibility = ["//tools:__pkg__"],
    deps = [
        ":command_line",
        "//compiler",
        "//compiler:load",
        "//compiler:report",
        "//compiler/aot",
        "//device_context",
        "//mlir/io:convert",
        "//runtime",
        "//runtime:platforms",
        "//runtime:seed",
        "//runtime:thread_pool",
        "//runtime/distributed:launch",
        "//runtime/io",
        "//runtime/io:file",
        "//runtime/library:plan",
        "//tools:mains",
        "@llvm",
    ],
)
