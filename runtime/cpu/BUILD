package(default_visibility = ["//visibility:public"])

cc_library(
    name = "cpu",
    srcs = [
        "cpu_device.cc",
        "cpu_stream.cc",
    ],
    hdrs = [
        "cpu_device.h",
        "cpu_stream.h",
    ],
    deps = [
        "//proto:executable",
        "//runtime",
        "//runtime:thread_pool",
    ],
)
