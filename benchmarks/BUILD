load("//integrations/bazel:ferry_library.bzl", "ferry_library")

cc_binary(
    name = "host_transfer",
    srcs = ["host_transfer_benchmark.cc"],
    deps = [
        "//compiler",
        "//device_context",
        "//runtime:platforms",
        "//runtime/executable",
        "@system//:benchmark",
    ],
)

ferry_library(
    name = "tiny",
    program = "tiny.mlir",
)

cc_binary(
    name = "library_call",
    srcs = ["library_call_benchmark.cc"],
    deps = [
        ":tiny",
        "@system//:benchmark",
    ],
)

cc_binary(
    name = "c_api",
    srcs = ["c_api_benchmark.cc"],
    copts = ["-O1"],
    deps = [
        "//integrations/c",
        "@system//:benchmark",
    ],
)

cc_binary(
    name = "gpu_transfer",
    srcs = ["gpu_transfer_benchmark.cc"],
    deps = [
        "//device_context",
        "//runtime/cuda",
    ],
)
