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
