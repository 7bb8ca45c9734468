load(":cross.bzl", "foreign_toolchain")

exports_files(["run_lines.sh"])

foreign_toolchain(name = "foreign")
