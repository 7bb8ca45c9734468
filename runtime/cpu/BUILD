load("//tools/build:layers.bzl", "layer")

layer()

cc_library(
    name = "features",
    hdrs = ["features.h"],
)

cc_library(
    name = "loader",
    srcs = [
        "code_symbols.cc",
        "code_symbols.h",
        "image.cc",
        "loader.cc",
        "relocations.cc",
    ],
    hdrs = [
        "image.h",
        "loader.h",
        "relocations.h",
    ],
    deps = [
        ":features",
        "//proto:executable",
        "//runtime/executable",
    ],
)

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
        ":loader",
        "//proto:executable",
        "//runtime/executable",
        "//runtime/os:thread_pool",
    ],
)

TEST_OBJECTS = [
    (architecture, part)
    for architecture in [
        "aarch64",
        "x86_64",
    ]
    for part in [
        "FIRST",
        "SECOND",
        "THIRD",
    ]
]

genrule(
    name = "test_objects",
    testonly = True,
    srcs = ["testdata/program.c"],
    outs = ["%s_%s.o" % object for object in TEST_OBJECTS],
    cmd = " && ".join([
        "$(CC) --target={0}-linux-gnu -D{1} -O1 -fPIC -c $< -o $(RULEDIR)/{0}_{1}.o".format(architecture, part)
        for architecture, part in TEST_OBJECTS
    ]),
    toolchains = ["@bazel_tools//tools/cpp:current_cc_toolchain"],
)

cc_test(
    name = "loader_test",
    size = "small",
    srcs = ["loader_test.cc"],
    copts = ["-O0"],
    data = [":test_objects"],
    deps = [
        ":loader",
        "//runtime/io:file",
        "//tests/support",
    ],
)
