load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library", "tablegen")

layer()

tablegen(
    name = "generated",
    src = "ops.td",
    outs = {
        "dialect.cc.inc": "-gen-dialect-defs -dialect=hlo",
        "dialect.h.inc": "-gen-dialect-decls -dialect=hlo",
        "enums.cc.inc": "-gen-enum-defs",
        "enums.h.inc": "-gen-enum-decls",
        "ops.cc.inc": "-gen-op-defs",
        "ops.h.inc": "-gen-op-decls",
    },
)

compiler_library(
    name = "ir",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [":generated"],
)
