load("//runtime/cuda/testing:stand_ins.bzl", "SIMULATED_GPU")
load(":ptx.bzl", "ptx_library")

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
    visibility = [":__subpackages__"],
    deps = ["@cuda//:headers"],
)

cc_library(
    name = "host_linalg",
    srcs = ["host_linalg.cc"],
    hdrs = ["host_linalg.h"],
    copts = ["-O1"],
    visibility = [":__subpackages__"],
    deps = [
        "//proto:cuda",
        "//runtime:thread_pool",
        "//runtime/library",
        "//runtime/library:plan",
        "@system//:absl",
    ],
)

cc_library(
    name = "cuda",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "*_test.*",
            "cuda_platform.h",
            "device_code.h",
            "driver.h",
            "host_linalg.*",
            "kernels.*",
            "nccl.h",
            "nccl_transport.h",
            "shared_library.h",
        ],
    ),
    hdrs = [
        "cuda_platform.h",
        "driver.h",
        "nccl_transport.h",
        "shared_library.h",
    ],
    # Its time goes to the driver.
    copts = ["-O1"],
    linkopts = ["-ldl"],
    visibility = ["//visibility:public"],
    deps = [
        ":host_linalg",
        ":kernels",
        ":nccl",
        "//proto:executable",
        "//runtime",
        "//runtime/cpu",
        "//runtime/distributed:address",
        "//runtime/distributed:transport",
        "@cuda//:headers",
    ],
)

cc_test(
    name = "cuda_test",
    size = "medium",
    srcs = ["cuda_test.cc"],
    copts = ["-O0"],
    data = ["//runtime/cuda/testing"],
    env = SIMULATED_GPU,
    deps = [
        ":cuda",
        ":host_linalg",
        "//device_context",
        "//runtime/testing",
        "//runtime/testing:expect",
    ],
)
