package(default_visibility = ["//visibility:public"])

cc_library(
    name = "transport",
    hdrs = ["transport.h"],
    deps = ["@system//:absl"],
)

cc_library(
    name = "launch",
    srcs = [
        "launch.cc",
        "local_links.cc",
        "local_links.h",
        "sum.cc",
        "sum.h",
    ],
    hdrs = ["launch.h"],
    deps = [
        ":transport",
        "//runtime",
        "//runtime:abi",
        "//runtime:process_limits",
        "//runtime:thread_pool",
    ],
)

# It is loaded only by a process that has peers.
cc_library(
    name = "gloo",
    srcs = ["gloo_transport.cc"],
    linkopts = ["-lgloo"],
    deps = [":transport"],
    alwayslink = True,
)

cc_test(
    name = "launch_test",
    size = "small",
    srcs = ["launch_test.cc"],
    copts = ["-O0"],
    deps = [
        ":launch",
        "//runtime/cpu",
        "//runtime/testing:expect",
    ],
)
