#!/usr/bin/env bash
set -euo pipefail
"$1" | diff - <(printf '%s\n' 4 6 7 3.5 1.75)
