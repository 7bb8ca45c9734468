load("//runtime/cuda/testing:stand_ins.bzl", "SIMULATED_GPU")
load("//tools/build:layers.bzl", "layer")

layer()

cc_test(
    name = "cuda_test",
    size = "medium",
    srcs = ["cuda_test.cc"],
    copts = ["-O0"],
    data = ["//runtime/cuda/testing"],
    env = SIMULATED_GPU,
    deps = [
        "//device_context",
        "//runtime/cuda",
        "//runtime/cuda/driver:host_linalg",
        "//runtime/testing",
        "//tests/support",
    ],
)
