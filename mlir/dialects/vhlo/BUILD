load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library", "tablegen")

layer()

tablegen(
    name = "generated",
    src = "dialect.td",
    outs = {
        "attributes.cc.inc": "-gen-attrdef-defs",
        "attributes.h.inc": "-gen-attrdef-decls",
        "dialect.cc.inc": "-gen-dialect-defs",
        "dialect.h.inc": "-gen-dialect-decls",
        "ops.cc.inc": "-gen-op-defs",
        "ops.h.inc": "-gen-op-decls",
        "types.cc.inc": "-gen-typedef-defs",
        "types.h.inc": "-gen-typedef-decls",
    },
)

compiler_library(
    name = "schema",
    srcs = [
        "codes.cc",
        "properties.cc",
        "schema.cc",
        "version.cc",
    ],
    hdrs = [
        "codes.h",
        "schema.h",
        "version.h",
    ],
    deps = ["//mlir/dialects/stablehlo:attributes"],
)

compiler_library(
    name = "read",
    srcs = [
        "cursor.h",
        "decoder.cc",
        "decoder.h",
        "read.cc",
    ],
    hdrs = [
        "extent.h",
        "read.h",
    ],
    deps = [":schema"],
)

compiler_library(
    name = "write",
    srcs = [
        "dialect.cc",
        "dialect.h",
        "encoder.cc",
        "encoder.h",
        "write.cc",
    ],
    hdrs = ["write.h"],
    deps = [
        ":generated",
        ":schema",
    ],
)
