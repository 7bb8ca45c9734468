load("//tools/build:rules.bzl", "compiler_library")

compiler_library(
    name = "program",
    srcs = ["program_fuzzer.cc"],
    deps = [
        "//mlir/io",
        "//mlir/io:convert",
    ],
    alwayslink = True,
)

cc_library(
    name = "tensor_file",
    srcs = ["tensor_file_fuzzer.cc"],
    deps = ["//runtime/io"],
    alwayslink = True,
)

# These link only with --config=fuzz. Every build compiles their sources.
[cc_binary(
    name = name + "_fuzzer",
    srcs = ["sanitizer_options.cc"],
    linkopts = ["-fsanitize=fuzzer"],
    tags = ["manual"],
    deps = [name],
) for name in [
    "program",
    "tensor_file",
]]
