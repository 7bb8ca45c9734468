load("//tools/build:rules.bzl", "cc_proto")

package(default_visibility = ["//visibility:public"])

cc_proto(
    name = "executable",
    src = "executable.proto",
)

cc_proto(
    name = "options",
    src = "options.proto",
)
