load("//tools/build:layers.bzl", "layer")

layer()

cc_library(
    name = "descriptor",
    hdrs = ["descriptor.h"],
)

cc_library(
    name = "file",
    srcs = [
        "destination.cc",
        "file.cc",
    ],
    hdrs = [
        "destination.h",
        "file.h",
    ],
    deps = [
        ":descriptor",
        "//runtime/core",
    ],
)

cc_library(
    name = "io",
    srcs = [
        "collector.cc",
        "gradient_check.cc",
        "growing_file.cc",
        "names.cc",
        "npy.cc",
        "npy.h",
        "npz.cc",
        "npz.h",
        "npz_layout.cc",
        "print.cc",
        "safetensors.cc",
        "safetensors.h",
        "stored_array.cc",
        "strings.cc",
        "tensor_file.cc",
    ],
    hdrs = [
        "collector.h",
        "gradient_check.h",
        "growing_file.h",
        "layout.h",
        "names.h",
        "print.h",
        "stored_array.h",
        "strings.h",
        "tensor_file.h",
    ],
    deps = [
        ":file",
        "//runtime/core",
        "@system//:json",
        "@system//:zip",
        "@system//:zlib",
    ],
)

cc_test(
    name = "io_test",
    size = "small",
    srcs = ["io_test.cc"],
    copts = ["-O0"],
    deps = [
        ":file",
        ":io",
        "//tests/support",
    ],
)

cc_test(
    name = "collector_test",
    size = "small",
    srcs = ["collector_test.cc"],
    copts = ["-O0"],
    deps = [
        ":file",
        ":io",
        "//tests/support",
    ],
)
