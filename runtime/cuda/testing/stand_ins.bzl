"""Lets one shared library stand in for the NVIDIA driver and its libraries."""

# For a test that has //runtime/cuda/testing among its data.
SIMULATED_GPU = {"LD_LIBRARY_PATH": "runtime/cuda/testing"}

def _aliases(ctx):
    files = []
    for name in ctx.attr.names:
        files.append(ctx.actions.declare_file(name))
        ctx.actions.symlink(output = files[-1], target_file = ctx.file.src)
    return [DefaultInfo(files = depset(files), runfiles = ctx.runfiles(files))]

aliases = rule(
    _aliases,
    doc = "Links to a file. The dynamic linker loads it once, whichever name is asked for.",
    attrs = {
        "names": attr.string_list(),
        "src": attr.label(allow_single_file = True),
    },
)
