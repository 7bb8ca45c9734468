package(
    default_testonly = True,
    default_visibility = ["//visibility:public"],
)

cc_library(
    name = "expect",
    srcs = ["tsan_suppressions.cc"],
    hdrs = ["expect.h"],
    deps = [
        "@system//:absl",
        "@system//:gtest_main",
    ],
    alwayslink = True,
)

cc_library(
    name = "testing",
    srcs = [
        "separate_memory_device.cc",
        "test_program.cc",
    ],
    hdrs = [
        "separate_memory_device.h",
        "test_program.h",
    ],
    copts = ["-O1"],
    deps = [
        "//proto:executable",
        "//runtime",
        "//runtime/cpu",
    ],
)
