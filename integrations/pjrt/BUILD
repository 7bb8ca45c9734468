load("//tools/build:rules.bzl", "cc_proto")

cc_proto(
    name = "xla",
    src = "xla.proto",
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
    visibility = ["//visibility:public"],
    deps = [
        ":xla",
        "//compiler",
        "//compiler/cache",
        "//device_context",
        "//mlir/vhlo:schema",
        "//runtime",
        "//runtime:executable_file",
        "//runtime:platforms",
        "//runtime/cuda",
        "//runtime/distributed:address",
        "//runtime/distributed:launch",
        "//runtime/distributed:tcp",
        "//runtime/io:file",
        "@pjrt//:headers",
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
    visibility = ["//visibility:public"],
    deps = [":pjrt"],
)
