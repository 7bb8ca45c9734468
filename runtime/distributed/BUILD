load("//tools/build:layers.bzl", "layer")

layer()

cc_library(
    name = "transport",
    hdrs = ["transport.h"],
    deps = ["@system//:absl"],
)

cc_library(
    name = "launch",
    srcs = [
        "launch.cc",
        "local_links.cc",
        "local_links.h",
        "sum.cc",
        "sum.h",
    ],
    hdrs = ["launch.h"],
    deps = [
        ":transport",
        "//runtime/executable",
        "//runtime/os:abi",
        "//runtime/os:process_limits",
        "//runtime/os:thread_pool",
    ],
)

cc_library(
    name = "address",
    srcs = ["address.cc"],
    hdrs = ["address.h"],
    deps = [
        ":transport",
        "//runtime/executable",
        "//runtime/io:descriptor",
    ],
)

cc_library(
    name = "tcp",
    srcs = [
        "tcp_mesh.cc",
        "tcp_mesh.h",
        "tcp_transport.cc",
    ],
    hdrs = ["tcp_transport.h"],
    deps = [
        ":address",
        ":transport",
        "//runtime/executable",
        "//runtime/io:descriptor",
    ],
)

cc_test(
    name = "tcp_test",
    size = "small",
    srcs = ["tcp_test.cc"],
    copts = ["-O0"],
    deps = [
        ":address",
        ":tcp",
        "//runtime/io:descriptor",
        "//tests/support",
    ],
)

cc_test(
    name = "launch_test",
    size = "small",
    srcs = ["launch_test.cc"],
    copts = ["-O0"],
    deps = [
        ":launch",
        "//runtime/cpu",
        "//tests/support",
    ],
)
