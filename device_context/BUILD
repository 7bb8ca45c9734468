load("//runtime/cuda/testing:stand_ins.bzl", "SIMULATED_GPU")
load("//tools/build:layers.bzl", "layer")

layer()

cc_library(
    name = "device_context",
    srcs = [
        "channel_queue.cc",
        "device_context.cc",
        "general_device_context.cc",
        "rendezvous.cc",
        "xla_host_device_context.cc",
    ],
    hdrs = [
        "channel_queue.h",
        "device_context.h",
        "general_device_context.h",
        "rendezvous.h",
        "xla_host_device_context.h",
    ],
    deps = ["//runtime/executable"],
)

cc_test(
    name = "contract_test",
    size = "medium",
    srcs = [
        "device_contract_test.cc",
        "device_test.h",
        "rendezvous_test.cc",
    ],
    copts = ["-O1"],
    data = ["//runtime/cuda/testing"],
    env = SIMULATED_GPU,
    deps = [
        ":device_context",
        "//runtime/cpu",
        "//runtime/cuda",
        "//runtime/testing",
        "//tests/support",
    ],
)
