load("//tools/build:layers.bzl", "layer")
load(":ptx.bzl", "ptx_library")

layer()

exports_files(["device_code.h"])

ptx_library(
    name = "kernels",
    src = "kernels.cc",
    hdrs = ["kernels.h"],
    symbol = "kRuntimeKernels",
)

cc_library(
    name = "nccl",
    hdrs = ["nccl.h"],
    deps = ["@cuda//:headers"],
)

cc_library(
    name = "cudnn_graphs",
    hdrs = ["cudnn_graphs.h"],
    deps = [
        ":driver",
        "@wheels//:cudnn_frontend",
    ],
)

cc_library(
    name = "packages",
    srcs = ["packages.cc"],
    hdrs = ["packages.h"],
    copts = ["-O1"],
    linkopts = ["-ldl"],
    deps = ["@system//:absl"],
)

cc_library(
    name = "host_linalg",
    srcs = ["host_linalg.cc"],
    hdrs = ["host_linalg.h"],
    copts = ["-O1"],
    deps = [
        "//proto:cuda",
        "//runtime/library",
        "//runtime/library:plan",
        "//runtime/os:thread_pool",
        "@system//:absl",
    ],
)

cc_library(
    name = "driver",
    srcs = glob(
        ["*.cc"],
        exclude = [
            "host_linalg.cc",
            "kernels.cc",
            "packages.cc",
        ],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "cudnn_graphs.h",
            "device_code.h",
            "host_linalg.h",
            "kernels.h",
            "nccl.h",
            "packages.h",
        ],
    ),
    copts = ["-O1"],
    linkopts = ["-ldl"],
    deps = [
        ":nccl",
        ":packages",
        "//runtime/core",
        "//runtime/cpu",
        "//runtime/os",
        "@cuda//:headers",
        "@system//:absl",
    ],
)
