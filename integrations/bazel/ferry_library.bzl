"""Turns a program into a C library. This file needs nothing else of Ferry's but the command."""

def ferry_library(name, program, entry = None, shapes = [], cpu = None, ferry = None, **kwargs):
    """A cc_library with the header NAME.h and the function NAME_run, for the target platform.

    Args:
      name: the library, a C identifier.
      program: StableHLO text, VHLO bytecode or a serialized jax.export.
      entry: the function to compile, if not main.
      shapes: for a program with dynamic shapes, those of its inputs, as in ["0=2x128"].
      cpu: an LLVM CPU such as "x86-64-v3". By default there is code for each level, whoever builds.
      ferry: the label of an installed `ferry` command. The default is the one that Ferry's repository builds.
      **kwargs: for the cc_library.
    """
    command = ferry or Label("//tools:ferry")
    options = ["--name", name] + (["--entry", entry] if entry else []) + (["--cpu", cpu] if cpu else [])
    options += [word for shape in shapes for word in ["--shape", shape]]
    native.genrule(
        name = name + "_compile",
        # As a tool, Ferry's own command would be built a second time.
        srcs = [program] + ([] if ferry else [command]),
        tools = [command] if ferry else [],
        outs = ["lib%s.a" % name, name + ".h"],
        cmd = "$(location {}) compile $(location {}) -o $(location lib{}.a) {} --target ".format(
            command,
            program,
            name,
            " ".join(["'%s'" % option.replace("'", "'\\''").replace("$", "$$") for option in options]),
        ) + select({
            "@platforms//cpu:aarch64": "aarch64-linux-gnu",
            "@platforms//cpu:x86_64": "x86_64-linux-gnu",
        }),
        testonly = kwargs.get("testonly"),
    )
    native.cc_library(
        name = name,
        srcs = ["lib%s.a" % name],
        hdrs = [name + ".h"],
        includes = ["."],
        linkopts = ["-lm", "-pthread"],
        **kwargs
    )
