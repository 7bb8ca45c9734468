exports_files(["ferry_library.bzl"])
