"""Build rules: TableGen, protoc, precompiled headers and FileCheck tests."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "use_cpp_toolchain")
load(":toolchain.bzl", "cxx_command")

# Code on MLIR and LLVM spends its time in those libraries, so a higher level would only cost build time.
_COMPILER_COPTS = ["-O1"]

def tablegen(name, src, outs, includes = []):
    """Runs mlir-tblgen and offers the results as textual headers.

    Args:
      name: the cc_library to depend on.
      src: the .td file.
      outs: generated file -> mlir-tblgen's flags for it.
      includes: other .td files of the project that `src` includes.
    """
    for out, flags in outs.items():
        native.genrule(
            name = out.replace(".", "_"),
            srcs = [src] + includes,
            outs = [out],
            tools = ["@llvm//:bin/mlir-tblgen"],
            cmd = "$(location @llvm//:bin/mlir-tblgen) %s -I/usr/lib/llvm-22/include -I. $(location %s) -o $@" % (flags, src),
        )
    native.cc_library(name = name, textual_hdrs = outs.keys())

def cc_proto(name, src, imports = []):
    """Compiles one .proto file to a cc_library.

    Args:
      name: the library.
      src: the .proto file.
      imports: cc_proto targets of this package that `src` imports; each is named after its file.
    """
    stem = src.removesuffix(".proto")
    native.genrule(
        name = name + "_gen",
        srcs = [src] + [target + ".proto" for target in imports],
        outs = [stem + ".pb.cc", stem + ".pb.h"],
        tools = ["@system//:bin/protoc"],
        cmd = "$(location @system//:bin/protoc) -I. --cpp_out=$(GENDIR) $(location %s)" % src,
    )
    native.cc_library(
        name = name,
        srcs = [stem + ".pb.cc"],
        hdrs = [stem + ".pb.h"],
        deps = imports + ["@system//:protobuf"],
    )

def _precompiled_header(ctx):
    compilation = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps]).compilation_context
    toolchain, flags = cxx_command(ctx, compilation)
    out = ctx.actions.declare_file(ctx.label.name + ".pch")

    # The header comes through stdin, or the result would record the sandbox's path.
    ctx.actions.run_shell(
        command = '"$@" < ' + ctx.file.header.path,
        arguments = [toolchain.compiler_executable] + flags + _COMPILER_COPTS +
                    ["-x", "c++-header", "-c", "-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp", "-", "-o", out.path],
        inputs = depset([ctx.file.header], transitive = [compilation.headers, toolchain.all_files]),
        outputs = [out],
        mnemonic = "CppPch",
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([out]))]

precompiled_header = rule(
    _precompiled_header,
    attrs = {
        "deps": attr.label_list(providers = [CcInfo]),
        "header": attr.label(allow_single_file = True),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)

def compiler_library(name, pch = "//tools/build:mlir_pch", deps = [], **kwargs):
    """A cc_library on MLIR or LLVM, compiled with a precompiled header."""
    native.cc_library(
        name = name,
        additional_compiler_inputs = [pch],
        copts = _COMPILER_COPTS + ["-include-pch", "$(location %s)" % pch],
        deps = deps + ["@llvm"],
        **kwargs
    )

def compiler_test(name, srcs, deps, pch = "//tools/build:mlir_pch", **kwargs):
    """A GoogleTest binary whose sources are compiled like a compiler_library."""
    compiler_library(
        name = name + "_lib",
        testonly = True,
        srcs = srcs,
        pch = pch,
        deps = deps + ["@system//:gtest_main"],
        alwayslink = True,
    )
    native.cc_test(name = name, deps = [name + "_lib"], **kwargs)

def filecheck_tests(name, srcs):
    """One test for each .mlir file; it runs the file's `// RUN:` lines with ferry-opt and FileCheck on the path.

    Args:
      name: the suite.
      srcs: the .mlir files.
    """
    tools = ["//tools:ferry-opt", "@llvm//:bin/FileCheck"]
    for src in srcs:
        native.sh_test(
            name = src + ".test",
            size = "small",
            srcs = ["//tools/build:run_lines.sh"],
            args = ["$(location %s)" % file for file in [src] + tools],
            data = [src] + tools,
        )
    native.test_suite(name = name, tests = [src + ".test" for src in srcs])
