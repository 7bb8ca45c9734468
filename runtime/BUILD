package(default_visibility = ["//visibility:public"])

cc_library(
    name = "abi",
    hdrs = ["abi.h"],
)
