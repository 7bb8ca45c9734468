workspace(name = "ferry")

load("//third_party:system.bzl", "cuda", "dlpack", "system_libraries", "system_llvm", "wheel_headers")

# Bazel 7 downloads these three unless they are named here. Ferry uses the native rules only.
local_repository(
    name = "rules_cc",
    path = "third_party/stubs/rules_cc",
)

local_repository(
    name = "bazel_skylib",
    path = "third_party/stubs/bazel_skylib",
)

local_repository(
    name = "rules_python",
    path = "third_party/stubs/rules_python",
)

system_llvm(
    name = "llvm",
    root = "/usr/lib/llvm-22",
)

system_libraries(name = "system")

cuda(name = "cuda")

wheel_headers(name = "wheels")

dlpack(name = "dlpack")

register_toolchains("//tools/build:foreign_toolchain")
