package(default_visibility = ["//visibility:public"])

cc_library(
    name = "abi",
    hdrs = ["abi.h"],
)

cc_library(
    name = "thread_pool",
    srcs = [
        "notifier.cc",
        "thread_pool.cc",
    ],
    hdrs = [
        "float_mode.h",
        "notifier.h",
        "thread_pool.h",
    ],
    linkopts = ["-pthread"],
    deps = [":abi"],
)
