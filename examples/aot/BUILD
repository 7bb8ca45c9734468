load("//integrations/bazel:ferry_library.bzl", "ferry_library")

ferry_library(
    name = "digit",
    program = "digit.mlir",
)

cc_binary(
    name = "read_digits",
    srcs = ["read_digits.c"],
    deps = [":digit"],
)

ferry_library(
    name = "controller",
    program = "controller.mlir",
)

cc_binary(
    name = "balance",
    srcs = ["balance.c"],
    deps = [":controller"],
)
