load(":cross.bzl", "foreign_toolchain")
load(":rules.bzl", "precompiled_header")

exports_files(["run_lines.sh"])

foreign_toolchain(name = "foreign")

precompiled_header(
    name = "llvm_pch",
    header = "llvm_pch.h",
    visibility = ["//visibility:public"],
    deps = ["@llvm"],
)

precompiled_header(
    name = "mlir_pch",
    header = "mlir_pch.h",
    visibility = ["//visibility:public"],
    deps = ["@llvm"],
)
