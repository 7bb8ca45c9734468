load("//tools/build:layers.bzl", "layer")

layer()

cc_library(
    name = "platforms",
    srcs = ["platforms.cc"],
    hdrs = ["platforms.h"],
    deps = [
        "//runtime/cpu",
        "//runtime/cuda",
        "//runtime/executable",
        "//runtime/library",
    ],
)

cc_test(
    name = "runtime_test",
    size = "small",
    srcs = [
        "executable_file_test.cc",
        "runtime_test.cc",
        "thread_pool_test.cc",
    ],
    copts = ["-O0"],
    deps = [
        "//runtime/cpu",
        "//runtime/executable",
        "//runtime/executable:file",
        "//runtime/os:thread_pool",
        "//tests/support",
        "@system//:xxhash",
    ],
)
