load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library", "tablegen")

layer()

tablegen(
    name = "generated",
    src = "ops.td",
    outs = {
        "attributes.cc.inc": "-gen-attrdef-defs -attrdefs-dialect=chlo",
        "attributes.h.inc": "-gen-attrdef-decls -attrdefs-dialect=chlo",
        "dialect.cc.inc": "-gen-dialect-defs -dialect=chlo",
        "dialect.h.inc": "-gen-dialect-decls -dialect=chlo",
        "ops.cc.inc": "-gen-op-defs",
        "ops.h.inc": "-gen-op-decls",
    },
    includes = ["//mlir/dialects/stablehlo:base.td"],
)

compiler_library(
    name = "chlo",
    srcs = [
        "ops.cc",
        "verify.cc",
    ],
    hdrs = ["ops.h"],
    deps = [
        ":generated",
        "//mlir/dialects/stablehlo",
    ],
)
