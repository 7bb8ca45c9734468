load("//tools/build:layers.bzl", "layer")

layer(testonly = True)

cc_binary(
    name = "libcuda.so.1",
    srcs = [
        "cublaslt.cc",
        "cudnn.cc",
        "cudnn.h",
        "cudnn_graph.cc",
        "cufft.cc",
        "cusolver.cc",
        "driver.cc",
        "library.h",
        "memory.cc",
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
        "//runtime/cuda/driver:host_linalg",
        "//runtime/cuda/driver:nccl",
        "//tests/cuda/simulator",
        "@cuda//:headers",
    ],
)
