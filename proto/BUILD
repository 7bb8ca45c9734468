load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "cc_proto")

layer()

cc_proto(
    name = "cuda",
    src = "cuda.proto",
)

cc_proto(
    name = "executable",
    src = "executable.proto",
    imports = ["cuda"],
)

cc_proto(
    name = "options",
    src = "options.proto",
    imports = [
        "cuda",
        "executable",
    ],
)

cc_proto(
    name = "manifest",
    src = "manifest.proto",
    imports = [
        "cuda",
        "executable",
        "options",
    ],
)
