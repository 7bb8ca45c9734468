"""clang-tidy as an aspect: one cached action for each source file."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "use_cpp_toolchain")
load(":toolchain.bzl", "cxx_command")

def _clang_tidy(target, ctx):
    if CcInfo not in target or not hasattr(ctx.rule.files, "srcs"):
        return []
    compilation = target[CcInfo].compilation_context
    _, flags = cxx_command(ctx, compilation)
    extra_inputs = getattr(ctx.rule.files, "additional_compiler_inputs", [])
    inputs = getattr(ctx.rule.attr, "additional_compiler_inputs", [])
    flags = flags + [word for flag in ctx.rule.attr.copts for word in ctx.tokenize(ctx.expand_location(flag, inputs))]
    flags = flags + ["-D" + define for define in ctx.rule.attr.local_defines]
    stamps = []
    for src in ctx.rule.files.srcs:
        if src.is_source and src.extension == "cc":
            stamp = ctx.actions.declare_file("%s.%s.tidy" % (target.label.name, src.basename))
            ctx.actions.run_shell(
                command = '"$@" && touch ' + stamp.path,
                arguments = [ctx.file._tidy.path, "--quiet", "--config-file=" + ctx.file._config.path, src.path, "--"] + flags,
                inputs = depset([src, ctx.file._config, ctx.file._tidy] + extra_inputs, transitive = [compilation.headers]),
                outputs = [stamp],
                mnemonic = "ClangTidy",
            )
            stamps.append(stamp)
    return [OutputGroupInfo(tidy = depset(stamps))]

clang_tidy = aspect(
    _clang_tidy,
    attrs = {
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
        "_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
        "_tidy": attr.label(default = "@llvm//:bin/clang-tidy", allow_single_file = True),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)
