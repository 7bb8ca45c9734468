load("//tools/build:cross.bzl", "LIBC_ONLY_COPTS")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "abi",
    hdrs = ["abi.h"],
)

cc_library(
    name = "thread_pool",
    srcs = [
        "notifier.cc",
        "thread_pool.cc",
    ],
    hdrs = [
        "float_mode.h",
        "notifier.h",
        "thread_pool.h",
    ],
    copts = LIBC_ONLY_COPTS,
    linkopts = ["-pthread"],
    deps = [":abi"],
)

cc_library(
    name = "process_limits",
    srcs = ["process_limits.cc"],
    hdrs = ["process_limits.h"],
    copts = LIBC_ONLY_COPTS,
)

cc_library(
    name = "seed",
    srcs = ["seed.cc"],
    hdrs = ["seed.h"],
    copts = LIBC_ONLY_COPTS,
)

cc_library(
    name = "runtime",
    srcs = [
        "cancellation.cc",
        "device.cc",
        "element_type.cc",
        "event.cc",
        "executable.cc",
        "host_allocator.cc",
        "host_limits.cc",
        "shape.cc",
        "signature.cc",
    ],
    hdrs = [
        "allocator.h",
        "async_value.h",
        "cancellation.h",
        "device.h",
        "element_type.h",
        "event.h",
        "executable.h",
        "host_allocator.h",
        "host_channels.h",
        "host_limits.h",
        "shape.h",
        "signature.h",
        "status.h",
        "stream.h",
        "tensor.h",
    ],
    deps = [
        ":abi",
        ":process_limits",
        ":seed",
        ":thread_pool",
        "//proto:executable",
        "@system//:absl",
    ],
)

cc_library(
    name = "executable_file",
    srcs = [
        "executable_file.cc",
        "shared_ranges.cc",
        "shared_ranges.h",
    ],
    hdrs = ["executable_file.h"],
    deps = [
        ":runtime",
        "//proto:manifest",
        "//runtime/io:file",
        "@system//:xxhash",
    ],
)

cc_library(
    name = "platforms",
    srcs = ["platforms.cc"],
    hdrs = ["platforms.h"],
    deps = [
        ":runtime",
        "//runtime/cpu",
        "//runtime/cuda",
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
        ":executable_file",
        ":runtime",
        ":thread_pool",
        "//runtime/cpu",
        "//runtime/testing:expect",
        "@system//:xxhash",
    ],
)
