load("//tools/build:layers.bzl", "layer")

layer()

cc_library(
    name = "cuda",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    # Its time goes to the driver.
    copts = ["-O1"],
    deps = [
        "//proto:executable",
        "//runtime/cuda/driver",
        "//runtime/cuda/driver:cudnn_graphs",
        "//runtime/cuda/driver:host_linalg",
        "//runtime/cuda/driver:kernels",
        "//runtime/distributed:address",
        "//runtime/distributed:transport",
        "//runtime/executable",
    ],
)
