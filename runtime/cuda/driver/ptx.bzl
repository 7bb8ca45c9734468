"""Compiles freestanding C++ to PTX, and embeds that in a library."""

def ptx_library(name, src, symbol, hdrs = [], **kwargs):
    """A cc_library that defines `extern const char ferry::cuda::SYMBOL[]`. ptxas checks the PTX.

    Args:
      name: the library.
      src: device code, on device_code.h.
      symbol: the name of the array.
      hdrs: other headers that `src` includes.
      **kwargs: for both rules.
    """
    native.genrule(
        name = name + "_gen",
        srcs = [src, "//runtime/cuda/driver:device_code.h"] + hdrs,
        outs = [name + "_ptx.cc"],
        tools = ["@cuda//:bin/ptxas", "@llvm//:bin/clang"],
        cmd = """
          $(location @llvm//:bin/clang) --target=nvptx64-nvidia-cuda -march=sm_80 -Xclang -target-feature -Xclang +ptx80 \\
            -std=c++20 -ffreestanding -nostdlibinc -fno-exceptions -O2 -Wall -Werror -I. -S $(location {src}) -o $@.ptx
          $(location @cuda//:bin/ptxas) -arch=sm_80 $@.ptx -o /dev/null
          (echo 'namespace ferry::cuda {{ extern const char {symbol}[] = R"ptx('; cat $@.ptx; echo ')ptx"; }}') >$@
          rm $@.ptx
        """.format(src = src, symbol = symbol),
        **kwargs
    )
    native.cc_library(name = name, srcs = [name + "_ptx.cc"], hdrs = hdrs, **kwargs)
