#!/usr/bin/env bash
# Usage: install.sh PREFIX, from the top of a checkout that is built. Nothing that it installs names PREFIX, so the
# folder can be moved.
set -euo pipefail
prefix=$1
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' pyproject.toml)

# put MODE FOLDER FILE...: `install` unlinks the old files first, so programs that are running keep theirs.
put() { install -D -m "$1" -t "$prefix/$2" "${@:3}"; }
# fill TEMPLATE TARGET [LIBRARY]
fill() { sed "s/@VERSION@/$version/; s/@LIBRARY@/${3:-}/" "$1" | install -D -m 644 /dev/stdin "$prefix/$2"; }

put 755 bin bazel-bin/tools/{ferry,ferry-opt,ferry-lsp}
put 755 lib bazel-bin/tools/libferry.so bazel-bin/integrations/c/libferry_runtime.so
put 644 include integrations/c/ferry{,_eager}.{h,hpp}
put 644 lib/cmake/Ferry integrations/cmake/*.cmake
put 644 share/doc/ferry LICENSE
fill integrations/cmake/FerryConfigVersion.cmake.in lib/cmake/Ferry/FerryConfigVersion.cmake
for library in ferry ferry_runtime; do
  fill integrations/c/ferry.pc.in "lib/pkgconfig/$library.pc" "$library"
done
echo "Installed Ferry $version in $prefix"
