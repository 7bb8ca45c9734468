load("//tools/build:cross.bzl", "LIBC_ONLY_COPTS")
load("//tools/build:layers.bzl", "layer")

layer()

cc_library(
    name = "abi",
    hdrs = [
        "abi.h",
        "padding.h",
    ],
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
    copts = LIBC_ONLY_COPTS + ["-Os"],  # every generated library holds it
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
    name = "os",
    srcs = ["host_limits.cc"],
    hdrs = [
        "host_limits.h",
        "status.h",
    ],
    deps = [
        ":process_limits",
        "@system//:absl",
    ],
)

cc_library(
    name = "older_systems",
    srcs = ["older_systems.cc"],
    alwayslink = True,
)
