load("//tools/build:layers.bzl", "layer")
load(":stand_ins.bzl", "aliases")

layer(testonly = True)

# Put this package's output folder on LD_LIBRARY_PATH.
aliases(
    name = "testing",
    src = "//tests/cuda/stand_ins:libcuda.so.1",
    names = [
        "libcublas.so.13",
        "libcuda.so.1",
        "libcublasLt.so.13",
        "libcudnn.so.9",
        "libcufft.so.12",
        "libcusolver.so.12",
        "libnccl.so.2",
    ],
)
