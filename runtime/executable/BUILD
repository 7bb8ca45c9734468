load("//tools/build:layers.bzl", "layer")

layer()

cc_library(
    name = "executable",
    srcs = glob(
        ["*.cc"],
        exclude = [
            "executable_file.cc",
            "shared_ranges.cc",
            "weights.cc",
        ],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "executable_file.h",
            "shared_ranges.h",
            "weights.h",
        ],
    ),
    deps = [
        "//proto:executable",
        "//runtime/async",
        "//runtime/core",
        "//runtime/ffi",
        "//runtime/os",
        "//runtime/os:abi",
        "//runtime/os:seed",
        "@system//:absl",
    ],
)

cc_library(
    name = "file",
    srcs = [
        "executable_file.cc",
        "shared_ranges.cc",
        "shared_ranges.h",
    ],
    hdrs = ["executable_file.h"],
    deps = [
        ":executable",
        "//proto:manifest",
        "//runtime/io:file",
        "@system//:xxhash",
    ],
)

cc_library(
    name = "weights",
    srcs = ["weights.cc"],
    hdrs = ["weights.h"],
    deps = [
        ":executable",
        "//runtime/io",
    ],
)
