#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")/../../.."
. tests/guests/toolchains.sh
toolchain c
"$WASMILL" build tests/guests/c --sdk guest-sdk/c --output dist/reference-c.wasm
