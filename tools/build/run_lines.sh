#!/usr/bin/env bash
# Usage: run_lines.sh FILE TOOL...
# Runs each `// RUN:` line of FILE, with %s standing for FILE and the tools on the path.
set -euo pipefail
file=$1
shift
for tool in "$@"; do PATH=$PWD/$(dirname "$tool"):$PATH; done
mapfile -t lines < <(sed -n 's|^// RUN: ||p' "$file")
((${#lines[@]})) || { echo "$file has no RUN line" >&2; exit 1; }
for line in "${lines[@]}"; do
  bash -o pipefail -c "${line//%s/$file}"
done
