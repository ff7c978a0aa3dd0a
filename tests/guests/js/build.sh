#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")/../../.."
. tests/guests/toolchains.sh
toolchain js
"$WASMILL" build tests/guests/js --sdk guest-sdk/js --output dist/reference-js.wasm
