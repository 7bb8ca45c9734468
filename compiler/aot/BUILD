load("//tools/build:cross.bzl", "relocatable_object")
load("//tools/build:layers.bzl", "layer")

layer()

[
    relocatable_object(
        name = "support_" + architecture,
        architecture = architecture,
        deps = [
            "//runtime/library",
            "//runtime/standalone:exports",
        ],
    )
    for architecture in [
        "aarch64",
        "x86_64",
    ]
]

EMBEDDED = {
    "FERRY_OPTIONS_HEADER": "//runtime/standalone:run_options.h",
    "FERRY_SUPPORT_AARCH64": ":support_aarch64",
    "FERRY_SUPPORT_X86_64": ":support_x86_64",
}

cc_library(
    name = "embedded",
    srcs = ["embedded.cc"],
    hdrs = ["embedded.h"],
    additional_compiler_inputs = EMBEDDED.values(),
    copts = ["-D%s=\\\"$(location %s)\\\"" % item for item in EMBEDDED.items()],
)

cc_library(
    name = "linker",
    srcs = [
        "elf_file.cc",
        "object.cc",
        "shared_library.cc",
        "static_library.cc",
    ],
    hdrs = [
        "elf_file.h",
        "object.h",
        "shared_library.h",
        "static_library.h",
    ],
    copts = ["-O1"],
    deps = [
        "//runtime/cpu:loader",
        "//runtime/executable",
    ],
)

cc_library(
    name = "aot",
    srcs = [
        "header.cc",
        "library.cc",
    ],
    hdrs = [
        "header.h",
        "library.h",
    ],
    copts = ["-O1"],
    deps = [
        ":embedded",
        ":linker",
        "//proto:executable",
        "//runtime/executable",
        "//runtime/standalone:model",
        "@system//:json",
    ],
)

cc_test(
    name = "linker_test",
    size = "small",
    srcs = ["linker_test.cc"],
    copts = ["-O0"],
    deps = [
        ":linker",
        "@system//:gtest_main",
    ],
)
