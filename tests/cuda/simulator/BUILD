load("//tools/build:layers.bzl", "layer")

layer(testonly = True)

cc_library(
    name = "simulator",
    srcs = [
        "address_space.cc",
        "decoder.cc",
        "decoder.h",
        "float_instructions.cc",
        "integer_instructions.cc",
        "memory_instructions.cc",
        "ptx_parser.cc",
        "races.cc",
        "simulator.cc",
        "warp_instructions.cc",
    ],
    hdrs = [
        "address_space.h",
        "machine.h",
        "ptx_parser.h",
        "races.h",
        "simulator.h",
    ],
    deps = ["//runtime/os:thread_pool"],
)

cc_test(
    name = "simulator_test",
    size = "small",
    srcs = ["simulator_test.cc"],
    copts = ["-O0"],
    deps = [
        ":simulator",
        "@system//:gtest_main",
    ],
)
