cc_binary(
    name = "smooth",
    srcs = ["smooth.cc"],
    data = ["smooth.mlir"],
    deps = [
        "//compiler",
        "//device_context",
        "//runtime:platforms",
        "//runtime/io:file",
    ],
)

sh_test(
    name = "smooth_test",
    size = "small",
    srcs = ["smooth_test.sh"],
    args = ["$(location :smooth)"],
    data = [":smooth"],
)
