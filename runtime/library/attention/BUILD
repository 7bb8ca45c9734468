load("//runtime/library/common:variants.bzl", "isa_variants")
load("//tools/build:layers.bzl", "layer")

layer()

isa_variants(
    name = "attention",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    deps = ["//runtime/library/common"],
)
