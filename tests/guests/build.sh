#!/usr/bin/env bash
# Usage: tests/guests/build.sh LANG...
#
# Writes the reference functions to dist/reference-LANG.wasm. For rust, it also writes the other test
# guests to dist/guests/NAME.wasm.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [ $# -eq 0 ]; then
    echo "usage: $0 LANG... (rust, python, js, go or c)" >&2
    exit 2
fi

build_rust() (
    . tests/guests/rust-env.sh
    cargo build --release --locked --manifest-path tests/guests/Cargo.toml
    built=$CARGO_TARGET_DIR/$CARGO_BUILD_TARGET/release
    cp "$built/reference.wasm" dist/reference-rust.wasm
    cargo build --release --locked --manifest-path examples/lakehouse/Cargo.toml
    cp "$built/probe.wasm" "$built/liar.wasm" "$built/lakehouse.wasm" dist/guests/
)

mkdir -p dist/guests
for language in "$@"; do
    if [ "$language" = rust ]; then
        build_rust
    elif [ -x "tests/guests/$language/build.sh" ]; then
        "tests/guests/$language/build.sh"
    else
        echo "there are no guests in $language; choose from rust, python, js, go and c" >&2
        exit 2
    fi
done
