load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "cc_proto")

layer()

cc_proto(
    name = "xla",
    src = "xla.proto",
)

cc_proto(
    name = "xplane",
    src = "xplane.proto",
)

cc_library(
    name = "pjrt",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["*_test.cc"],
    ),
    deps = [
        ":xla",
        ":xplane",
        "//compiler",
        "//compiler/cache",
        "//compiler/cache:load",
        "//device_context",
        "//integrations/pjrt/arrays",
        "//mlir/dialects/vhlo:schema",
        "//runtime:platforms",
        "//runtime/cuda",
        "//runtime/distributed:address",
        "//runtime/distributed:launch",
        "//runtime/distributed:tcp",
        "//runtime/executable",
        "//runtime/executable:file",
        "//runtime/ffi",
        "//runtime/io:file",
        "@wheels//:pjrt",
    ],
    alwayslink = True,
)

cc_binary(
    name = "libferry_pjrt.so",
    additional_linker_inputs = ["exports.lds"],
    linkopts = [
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,-z,defs",
    ],
    linkshared = True,
    deps = [":pjrt"],
)
