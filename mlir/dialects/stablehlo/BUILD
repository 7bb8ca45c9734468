load("//tools/build:layers.bzl", "layer")
load("//tools/build:rules.bzl", "compiler_library", "tablegen")

layer()

exports_files(["base.td"])

# The generated op definitions are compiled in pieces, so that no file takes long.
SHARDS = 6

tablegen(
    name = "generated_attributes",
    src = "attributes.td",
    outs = {
        "attributes.cc.inc": "-gen-attrdef-defs -attrdefs-dialect=stablehlo",
        "attributes.h.inc": "-gen-attrdef-decls -attrdefs-dialect=stablehlo",
        "dialect.cc.inc": "-gen-dialect-defs -dialect=stablehlo",
        "enums.cc.inc": "-gen-enum-defs",
        "enums.h.inc": "-gen-enum-decls",
        "types.cc.inc": "-gen-typedef-defs -typedefs-dialect=stablehlo",
        "types.h.inc": "-gen-typedef-decls -typedefs-dialect=stablehlo",
        "dialect.h.inc": "-gen-dialect-decls -dialect=stablehlo",
    },
    includes = ["base.td"],
)

tablegen(
    name = "generated_ops",
    src = "ops.td",
    outs = {
        "ops.cc.inc": "-gen-op-defs -op-shard-count=%d" % SHARDS,
        "ops.h.inc": "-gen-op-decls -op-shard-count=%d" % SHARDS,
    },
    includes = [
        "attributes.td",
        "base.td",
        "communication_ops.td",
    ],
)

[genrule(
    name = "shard_%d" % shard,
    srcs = ["shard.cc.in"],
    outs = ["shard_%d.cc" % shard],
    cmd = "sed s/@SHARD@/%d/ $< > $@" % shard,
) for shard in range(SHARDS)]

compiler_library(
    name = "attributes",
    srcs = [
        "attributes.cc",
        "syntax.cc",
        "type_kinds.cc",
    ],
    hdrs = [
        "attributes.h",
        "syntax.h",
        "type_kinds.h",
    ],
    deps = [":generated_attributes"],
)

compiler_library(
    name = "stablehlo",
    srcs = [
        "checker.cc",
        "compressed_factors.cc",
        "compressed_factors.h",
        "ops.cc",
    ] + glob(["verify_*.cc"]) + ["shard_%d.cc" % shard for shard in range(SHARDS)],
    hdrs = [
        "checker.h",
        "ops.h",
    ],
    deps = [
        ":attributes",
        ":generated_ops",
    ],
)
