#!/usr/bin/env bash
# Every YAML block of the guides is a query file that `wasmill check` accepts, with no warning.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# What the queries name.
cp dist/reference-rust.wasm "$scratch/functions.wasm"
cp dist/guests/probe.wasm "$scratch/hooks.wasm"
printf 'id,campaign\n1,spring\n' >"$scratch/ads.csv"

for page in from-spark troubleshooting; do
    awk -v prefix="$scratch/$page-line-" '
        /^```/ { file = "" }
        file { print >file }
        /^```yaml$/ { file = prefix NR ".yaml" }' "docs/$page.md"
    for query in "$scratch/$page"-line-*.yaml; do
        echo "check $(basename "$query")"
        "$WASMILL" check "$query" 2>&1 >/dev/null | diff /dev/null -
    done
done
