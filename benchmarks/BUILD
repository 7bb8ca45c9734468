cc_binary(
    name = "host_transfer",
    srcs = ["host_transfer_benchmark.cc"],
    deps = [
        "//compiler",
        "//compiler/cpu:jit",
        "//device_context",
        "//runtime",
        "//runtime/cpu",
        "@system//:benchmark",
    ],
)
