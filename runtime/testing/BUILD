load("//runtime/cuda/driver:ptx.bzl", "ptx_library")
load("//tools/build:layers.bzl", "layer")

layer(testonly = True)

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
        "//runtime/cpu",
        "//runtime/executable",
    ],
)
