#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")/../../.."
. tests/guests/toolchains.sh
toolchain go
"$WASMILL" build tests/guests/go --output dist/reference-go.wasm
