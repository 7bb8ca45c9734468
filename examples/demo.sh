#!/usr/bin/env bash
# Runs the examples. Usage: examples/demo.sh FERRY_BINARY
set -euo pipefail
binary=$(realpath "$(command -v "${1:?usage: examples/demo.sh FERRY_BINARY}")")
cd "$(dirname "$0")/.."

ferry() {
  echo "\$ ferry $*"
  "$binary" "$@"
  echo
}

echo "A convolutional network, trained and exported with JAX, reads these images:"
cat examples/digits/images.txt
digits=(examples/digits/model.mlir --input examples/digits/weights.npz --input examples/digits/images.npy)
ferry run "${digits[@]}"
ferry bench "${digits[@]}"

echo "One compiled loop sums a series for pi, and sends its estimates to the host as it runs:"
ferry run examples/streaming/pi.mlir

echo "The network again, as a library with its weights inside, that plain C calls:"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
ferry compile examples/aot/digit.mlir -o "$work/libdigit.a"
clang-22 -I"$work" examples/aot/read_digits.c "$work/libdigit.a" -lm -o "$work/read_digits"
"$work/read_digits" <examples/digits/images.txt
