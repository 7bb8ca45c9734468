load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library")

layer()

compiler_library(
    name = "ferry_opt_main",
    srcs = ["ferry_opt.cc"],
    deps = [
        "//compiler/cpu",
        "//compiler/cuda/libraries",
        "//mlir:phases",
        "//mlir/io",
        "//mlir/io:convert",
        "//tools/cli:mains",
    ],
)

compiler_library(
    name = "ferry_lsp_main",
    srcs = ["ferry_lsp.cc"],
    deps = ["//mlir/io"],
)

cc_binary(
    name = "ferry-lsp",
    deps = [":ferry_lsp_main"],
)

# The one shared library with the compiler: the C API, the PJRT plugin and both commands.
cc_binary(
    name = "libferry.so",
    additional_linker_inputs = ["exports.lds"],
    linkopts = [
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,-soname,libferry.so",
        "-Wl,-u,FerryMain,-u,FerryOptMain",
        "-Wl,-z,defs",
    ],
    linkshared = True,
    deps = [
        ":ferry_opt_main",
        "//integrations/c/eager",
        "//integrations/pjrt",
        "//runtime/os:older_systems",
        "//tools/cli",
    ],
)

cc_import(
    name = "shared_commands",
    shared_library = ":libferry.so",
)

# Each command by itself, and as a launcher of that library.
[
    cc_binary(
        name = command + suffix,
        srcs = ["launcher.cc"],
        linkopts = ["-Wl,--export-dynamic-symbol=XLA_FFI_GetApi"],
        local_defines = ["FERRY_MAIN=" + main],
        deps = [
            "//tools/cli:mains",
            code,
        ],
    )
    for command, main, library in [
        ("ferry", "FerryMain", "//tools/cli"),
        ("ferry-opt", "FerryOptMain", ":ferry_opt_main"),
    ]
    for suffix, code in [
        ("", library),
        ("-launcher", ":shared_commands"),
    ]
]
