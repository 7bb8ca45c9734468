load("//tools/build:cross.bzl", "LIBC_ONLY_COPTS")
load("//tools/build:layers.bzl", "layer")

layer()

exports_files(["run_options.h"])

cc_library(
    name = "model",
    hdrs = ["model.h"],
    deps = [
        "//runtime/os:abi",
        "//runtime/os:thread_pool",
    ],
)

cc_library(
    name = "standalone",
    srcs = [
        "resources.cc",
        "run.cc",
    ],
    hdrs = [
        "resources.h",
        "run.h",
        "run_options.h",
    ],
    copts = LIBC_ONLY_COPTS,
    deps = [
        ":model",
        "//runtime/cpu:features",
        "//runtime/os:process_limits",
        "//runtime/os:seed",
        "//runtime/os:thread_pool",
    ],
)

cc_library(
    name = "exports",
    srcs = ["exports.cc"],
    copts = LIBC_ONLY_COPTS,
    deps = [":standalone"],
)

cc_test(
    name = "run_test",
    size = "small",
    srcs = ["run_test.cc"],
    copts = ["-O0"],
    deps = [
        ":standalone",
        "@system//:gtest_main",
    ],
)
