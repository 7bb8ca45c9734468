"""Builds the code that goes into generated libraries, for this machine's architecture and for the other one."""

load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")
load("@local_config_platform//:constraints.bzl", "HOST_CONSTRAINTS")

_FOREIGN = "x86_64" if "@platforms//cpu:aarch64" in HOST_CONSTRAINTS else "aarch64"

# Keeps code from calling libstdc++ and libgcc.
LIBC_ONLY_COPTS = ["-fno-exceptions"] + select({
    "@platforms//cpu:aarch64": ["-mno-outline-atomics"],
    "//conditions:default": [],
})

def foreign_toolchain(name):
    """Declares the platform of the other architecture, and a toolchain with which Clang compiles for it.

    Args:
      name: the platform; the toolchain is NAME_toolchain.
    """
    constraints = ["@platforms//os:linux", "@platforms//cpu:" + _FOREIGN]
    triple = _FOREIGN + "-linux-gnu"
    native.platform(name = name, constraint_values = constraints)
    native.filegroup(name = name + "_files")
    cc_toolchain_config(
        name = name + "_config",
        abi_libc_version = "local",
        abi_version = "local",
        compile_flags = ["--target=" + triple, "-fno-omit-frame-pointer"],
        compiler = "clang",
        cpu = _FOREIGN,
        cxx_builtin_include_directories = ["/usr"],
        cxx_flags = ["-std=c++20"],
        host_system_name = "local",
        target_libc = "local",
        target_system_name = triple,
        tool_paths = {
            # Only the compiler is run.
            tool: "/usr/lib/llvm-22/bin/clang"
            for tool in ["ar", "cpp", "gcc", "ld", "llvm-cov", "nm", "objcopy", "objdump", "strip"]
        },
        toolchain_identifier = triple,
    )
    native.cc_toolchain(
        name = name + "_cc",
        toolchain_config = name + "_config",
        **{kind + "_files": name + "_files" for kind in ["all", "compiler", "dwp", "linker", "objcopy", "strip"]}
    )
    native.toolchain(
        name = name + "_toolchain",
        target_compatible_with = constraints,
        toolchain = name + "_cc",
        toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
    )

_PLATFORMS = "//command_line_option:platforms"
_COPT = "//command_line_option:copt"

# For this machine it usually changes nothing, so that libraries hold the very objects that the runtime has.
def _for_architecture(settings, attr):
    return {
        _COPT: [flag for flag in settings[_COPT] if not flag.startswith("-fsanitize")],
        _PLATFORMS: [Label("//tools/build:foreign")] if attr.architecture == _FOREIGN else settings[_PLATFORMS],
    }

def _relocatable_object(ctx):
    linking = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps]).linking_context
    libraries = [library for item in linking.linker_inputs.to_list() for library in item.libraries]
    objects = [file for library in libraries for file in library.pic_objects]
    out = ctx.actions.declare_file(ctx.label.name + ".o")
    ctx.actions.run(
        executable = "/usr/lib/llvm-22/bin/ld.lld",
        arguments = ["--relocatable", "--unique", "--strip-debug", "-o", out.path] + [file.path for file in objects],
        inputs = objects,
        outputs = [out],
        mnemonic = "LinkRelocatable",
    )
    return [DefaultInfo(files = depset([out]))]

relocatable_object = rule(
    _relocatable_object,
    attrs = {
        "architecture": attr.string(values = ["aarch64", "x86_64"]),
        "deps": attr.label_list(
            cfg = transition(implementation = _for_architecture, inputs = [_COPT, _PLATFORMS], outputs = [_COPT, _PLATFORMS]),
            providers = [CcInfo],
        ),
    },
    doc = "All the code of `deps` as one object, in which each function keeps a section of its own.",
)
