load("//tools/build:cross.bzl", "LIBC_ONLY_COPTS")

package(default_visibility = ["//visibility:public"])

exports_files(["run_options.h"])

cc_library(
    name = "model",
    hdrs = ["model.h"],
    deps = [
        "//runtime:abi",
        "//runtime:thread_pool",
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
        "//runtime:process_limits",
        "//runtime:seed",
        "//runtime:thread_pool",
        "//runtime/cpu:features",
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
