#!/usr/bin/env bash
# Drives the web UI in Chromium against $WASMILL: its embedded UI, or the build in $WASMILL_UI_DIR.
# Arguments go to Playwright.
set -euo pipefail

WASMILL=$(realpath "${WASMILL:?set it to the wasmill binary}")
export WASMILL
if [ -n "${WASMILL_UI_DIR:-}" ]; then
    WASMILL_UI_DIR=$(realpath "$WASMILL_UI_DIR")
fi
cd "$(dirname "$0")/../.."

if [ -z "${CHROMIUM:-}" ] && ! command -v chromium >/dev/null && ! command -v chromium-browser >/dev/null; then
    if [ "$(id -u)" -ne 0 ] || ! command -v apt-get >/dev/null; then
        echo "the web UI's tests need Chromium: install it, or set CHROMIUM to its path" >&2
        exit 1
    fi
    export DEBIAN_FRONTEND=noninteractive
    apt-get -o Acquire::Retries=3 update -qq
    apt-get -o Acquire::Retries=3 -o DPkg::Lock::Timeout=600 install -y -qq --no-install-recommends \
        chromium fonts-dejavu-core >/dev/null
fi
if [ ! -f dist/reference-rust.wasm ] || [ ! -f dist/guests/probe.wasm ]; then
    tests/guests/build.sh rust
fi

cd web-ui
./install.sh
npm test -- "$@"
