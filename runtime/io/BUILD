package(default_visibility = ["//visibility:public"])

cc_library(
    name = "file",
    srcs = ["file.cc"],
    hdrs = ["file.h"],
    deps = ["//runtime"],
)

cc_library(
    name = "io",
    srcs = [
        "npy.cc",
        "npy.h",
        "npz.cc",
        "npz.h",
        "print.cc",
        "safetensors.cc",
        "safetensors.h",
        "tensor_file.cc",
    ],
    hdrs = [
        "print.h",
        "stored_array.h",
        "tensor_file.h",
    ],
    deps = [
        ":file",
        "//runtime",
        "@system//:json",
        "@system//:zip",
    ],
)

cc_test(
    name = "io_test",
    size = "small",
    srcs = ["io_test.cc"],
    copts = ["-O0"],
    deps = [
        ":file",
        ":io",
        "//runtime/testing:expect",
    ],
)
