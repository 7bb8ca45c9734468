load("//tools/build:rules.bzl", "filecheck_tests")

filecheck_tests(
    name = "filecheck",
    srcs = glob(["**/*.mlir"]),
)
