#!/usr/bin/env bash
# Lints the Rust SDK, the test guests and the Rust examples, as they are built for the sandbox.
set -euo pipefail
. tests/guests/rust-env.sh

for workspace in guest-sdk tests/guests examples; do
    cargo fmt --all --check --manifest-path "$workspace/Cargo.toml"
    cargo clippy --release --locked --workspace --all-targets --manifest-path "$workspace/Cargo.toml" -- -D warnings
done
