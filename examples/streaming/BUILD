cc_binary(
    name = "smooth",
    srcs = ["smooth.cc"],
    data = ["smooth.mlir"],
    deps = [
        "//compiler",
        "//compiler/cpu:jit",
        "//device_context",
        "//runtime/cpu",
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
