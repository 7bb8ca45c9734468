cc_binary(
    name = "host_transfer",
    srcs = ["host_transfer_benchmark.cc"],
    deps = [
        "//compiler",
        "//device_context",
        "//runtime",
        "//runtime:platforms",
        "@system//:benchmark",
    ],
)
