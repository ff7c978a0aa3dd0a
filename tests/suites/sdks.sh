#!/usr/bin/env bash
# Starts, builds, tests and runs a project in each language, and runs the Python and JavaScript examples.
set -euo pipefail
. tests/guests/toolchains.sh
toolchain python js go c

(. tests/guests/rust-env.sh && tests/guests/check_sdk.py "$WASMILL" rust)
for language in c js go python; do
    tests/guests/check_sdk.py "$WASMILL" $language
done

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
for example in phone-numbers user-agents; do
    cp -r "examples/$example" "$scratch"
    "$WASMILL" build "$scratch/$example"
    "$WASMILL" test "$scratch/$example"
    "$WASMILL" run "$scratch/$example/query.yaml" | LC_ALL=C sort | diff "examples/$example/expected.jsonl" -
    echo "ok examples/$example"
done
