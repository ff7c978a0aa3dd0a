#!/usr/bin/env bash
# Runs the Rust SDK's own tests, compiles the code in the docs, and runs each Rust example.
set -euo pipefail
. tests/guests/rust-env.sh

test_natively() {
    env -u CARGO_BUILD_TARGET cargo test --quiet --release --locked --manifest-path "$1/Cargo.toml"
}
test_natively guest-sdk/rust
test_natively tests/guests/rust-docs
cargo build --release --locked --manifest-path examples/Cargo.toml

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
for manifest in examples/*/Cargo.toml; do
    example=$(dirname "$manifest")
    # It needs servers, so tests/all/postgres runs it.
    [ "$example" != examples/lakehouse ] || continue
    copy=$scratch/$(basename "$example")
    cp -r "$example" "$copy"
    "$WASMILL" build "$example" -o "$copy/module.wasm"
    "$WASMILL" run "$copy/query.yaml" | LC_ALL=C sort | diff "$example/expected.jsonl" -
    echo "ok $example"
done
"$WASMILL" check "$scratch/card-fraud/demo.yaml" >/dev/null
