#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")/../../.."
. tests/guests/toolchains.sh
toolchain python
"$WASMILL" build tests/guests/python --sdk guest-sdk/python --output dist/reference-python.wasm
