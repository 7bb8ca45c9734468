load("//tools/build:rules.bzl", "compiler_library")

package(default_visibility = ["//mlir:users"])

cc_library(
    name = "store",
    srcs = ["store.cc"],
    hdrs = ["store.h"],
    copts = ["-O1"],
    deps = ["//runtime:executable_file"],
)

compiler_library(
    name = "cache",
    srcs = ["cache.cc"],
    hdrs = ["cache.h"],
    # The keys depend on it.
    linkopts = ["-Wl,--build-id"],
    deps = [
        ":store",
        "//compiler",
        "//compiler/cpu:target",
    ],
)
