load("//tools/build:rules.bzl", "compiler_library", "tablegen")

package(default_visibility = ["//mlir:users"])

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
    name = "hlo",
    srcs = [
        "builder.cc",
        "linalg.cc",
        "ops.cc",
        "verify.cc",
    ],
    hdrs = [
        "builder.h",
        "ops.h",
    ],
    deps = [":generated"],
)

cc_library(
    name = "precision",
    hdrs = ["precision.h"],
)
