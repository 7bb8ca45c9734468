cc_binary(
    name = "libhandlers.so",
    testonly = True,
    srcs = ["handlers.cc"],
    copts = [
        "-O0",
        "-fvisibility=default",
    ],
    linkshared = True,
    local_defines = ["REGISTERS_ITSELF"],
    visibility = ["//integrations/c:__pkg__"],
    deps = ["@wheels//:ffi"],
)
