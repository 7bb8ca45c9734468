load("//runtime/cuda:ptx.bzl", "ptx_library")

package(
    default_testonly = True,
    default_visibility = ["//visibility:public"],
)

cc_library(
    name = "expect",
    srcs = ["tsan_suppressions.cc"],
    hdrs = ["expect.h"],
    deps = [
        "@system//:absl",
        "@system//:gtest_main",
    ],
    alwayslink = True,
)

ptx_library(
    name = "test_kernels",
    src = "test_kernels.cc",
    symbol = "kTestKernels",
)

cc_library(
    name = "testing",
    srcs = [
        "separate_memory_device.cc",
        "test_program.cc",
    ],
    hdrs = [
        "gpu_commands.h",
        "separate_memory_device.h",
        "test_program.h",
    ],
    copts = ["-O1"],
    deps = [
        ":test_kernels",
        "//proto:executable",
        "//runtime",
        "//runtime/cpu",
    ],
)
