load("//tools/build:layers.bzl", "layer")

layer()

cc_library(
    name = "headers",
    hdrs = [
        "ferry.h",
        "ferry.hpp",
        "ferry_eager.h",
        "ferry_eager.hpp",
    ],
    includes = ["."],
)

cc_library(
    name = "common",
    srcs = [
        "channels.cc",
        "device.cc",
        "dlpack.cc",
        "executable.cc",
        "execute.cc",
        "tensor.cc",
    ],
    hdrs = ["handles.h"],
    copts = ["-O1"],
    deps = [
        ":headers",
        "//device_context",
        "//runtime:platforms",
        "//runtime/distributed:launch",
        "//runtime/executable:file",
        "//runtime/executable:weights",
        "@dlpack",
    ],
    alwayslink = True,
)

# The C API with the compiler, for //tools:libferry.so.
cc_library(
    name = "c",
    srcs = ["compile.cc"],
    copts = ["-O1"],
    deps = [
        ":common",
        "//compiler/cache:load",
    ],
    alwayslink = True,
)

cc_library(
    name = "runtime",
    srcs = ["no_compiler.cc"],
    copts = ["-O1"],
    deps = [":common"],
    alwayslink = True,
)

cc_binary(
    name = "libferry_runtime.so",
    additional_linker_inputs = ["exports.lds"],
    linkopts = [
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,-soname,libferry_runtime.so",
        "-Wl,-z,defs",
    ],
    linkshared = True,
    deps = [
        ":runtime",
        "//runtime/os:older_systems",
    ],
)

cc_test(
    name = "api_test",
    size = "medium",
    srcs = ["api_test.cc"],
    copts = ["-O0"],
    data = [
        "testdata/call_as_send_and_recv.ferry",
        "//tests/ffi:libhandlers.so",
    ],
    linkopts = ["-Wl,--export-dynamic-symbol=XLA_FFI_GetApi"],
    # LLVM comes last, because one of its archives has a main() too.
    # do not sort
    deps = [
        ":c",
        "@dlpack",
        "@system//:gtest_main",
        "@llvm",
    ],
)
