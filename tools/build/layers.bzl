"""The order of Ferry's folders. None may depend on a later one, so there are no cycles."""

_LAYERS = [
    "proto",
    "tests/support",

    # The runtime, which never sees MLIR.
    "runtime/os",
    "runtime/async",
    "runtime/core",
    "runtime/io",
    "runtime/ffi",
    "runtime/executable",
    "runtime/library/common",
    "runtime/library/attention",
    "runtime/library/fft",
    "runtime/library/linalg",
    "runtime/library/sort",
    "runtime/library",
    "runtime/cpu",
    "runtime/standalone",
    "runtime/distributed",
    "runtime/cuda/driver",
    "runtime/cuda",
    "tests/cuda/simulator",
    "tests/cuda/stand_ins",
    "runtime/cuda/testing",
    "runtime/testing",
    "runtime",
    "device_context",
    "tests/cuda",

    # Dialects and passes.
    "mlir/dialects/stablehlo",
    "mlir/dialects/chlo",
    "mlir/dialects/vhlo",
    "mlir/dialects/sdy",
    "mlir/hlo/ir",
    "mlir/hlo/build",
    "mlir/hlo/analysis",
    "mlir/io",
    "mlir/pass",
    "mlir/optimize/core",
    "mlir/optimize",
    "mlir/lowering/core",
    "mlir/lowering/math",
    "mlir/lowering/ops",
    "mlir/lowering/custom_calls",
    "mlir/lowering/sizes",
    "mlir/lowering",
    "mlir/differentiate",
    "mlir/partition",
    "mlir/attention",
    "mlir/fusion",
    "mlir/weights",
    "mlir",

    # The compiler.
    "compiler/kernel",
    "compiler/scalar",
    "compiler/buffers",
    "compiler/report",
    "compiler/codegen",
    "compiler/cpu/target",
    "compiler/cpu/loops",
    "compiler/cpu/matmul",
    "compiler/cpu/schedule",
    "compiler/cpu/emit",
    "compiler/cpu",
    "compiler/cuda/target",
    "compiler/cuda/schedule",
    "compiler/cuda/libraries",
    "compiler/cuda/emit",
    "compiler/cuda",
    "compiler",
    "compiler/aot",
    "compiler/cache",
    "compiler/eager",

    # What users call.
    "integrations/c",
    "integrations/c/eager",
    "integrations/pjrt/arrays",
    "integrations/pjrt",
    "tools/cli",
    "tools",
]

def layer(name = "users", testonly = False):
    """Shows this package's targets to all others, but for the layers before it.

    Args:
      name: the package group.
      testonly: whether only tests may use them.
    """
    here = native.package_name()
    if here not in _LAYERS:
        fail("give %s its place in tools/build/layers.bzl" % here)

    # buildifier: disable=native-package
    native.package(default_testonly = testonly, default_visibility = [name])
    native.package_group(name = name, packages = ["public"] + ["-//" + each for each in _LAYERS[:_LAYERS.index(here)]])
