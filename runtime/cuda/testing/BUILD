load(":stand_ins.bzl", "aliases")

package(default_testonly = True)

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
        "simulator.cc",
        "warp_instructions.cc",
    ],
    hdrs = [
        "address_space.h",
        "machine.h",
        "ptx_parser.h",
        "simulator.h",
    ],
    deps = ["//runtime:thread_pool"],
)

cc_binary(
    name = "libcuda.so.1",
    srcs = [
        "cublaslt.cc",
        "cudnn.cc",
        "cufft.cc",
        "cusolver.cc",
        "driver.cc",
        "library.h",
        "nccl.cc",
        "streams.cc",
        "streams.h",
    ],
    copts = [
        "-O1",
        "-fvisibility=default",
    ],
    linkopts = ["-Wl,--version-script=$(location exports.lds)"],
    linkshared = True,
    deps = [
        "exports.lds",
        ":simulator",
        "//runtime/cuda:host_linalg",
        "//runtime/cuda:nccl",
        "@cuda//:headers",
    ],
)

# Put this package's output folder on LD_LIBRARY_PATH.
aliases(
    name = "testing",
    src = "libcuda.so.1",
    names = [
        "libcublas.so.13",
        "libcublasLt.so.13",
        "libcudnn.so.9",
        "libcufft.so.12",
        "libcusolver.so.12",
        "libnccl.so.2",
    ],
    visibility = ["//visibility:public"],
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
