#!/usr/bin/env bash
# Every language's reference functions give Spark's answers, and can take over another's state.
set -euo pipefail
tests/guests/build.sh rust c js go python

for language in c js go python; do
    # Compiled beforehand, so that the first case's time limit is spent on the case.
    "$WASMILL" inspect "dist/reference-$language.wasm" >/dev/null
    echo -n "conformance in $language: "
    python3 tests/conformance/check.py --bin "$WASMILL" --module "dist/reference-$language.wasm" \
        tests/conformance/cases/{functions,user-state}
done

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/in"
cat >"$scratch/query.yaml" <<'QUERY'
modules: {ref: "${var:module}"}
sources:
  payments: {format: json, schema: "card STRING, amount BIGINT", options: {path: in}}
steps:
  - {name: totals, transformWithState: {function: ref.running_total, key: [card], outputMode: update}}
sink: {format: console, outputMode: update, options: {jsonLines: true}}
trigger: availableNow
checkpointLocation: checkpoint
QUERY
total=0
for language in python rust js go c; do
    echo '{"card": "a", "amount": 10}' >"$scratch/in/$language.json"
    total=$((total + 10))
    "$WASMILL" run "$scratch/query.yaml" --var "module=$PWD/dist/reference-$language.wasm" |
        diff <(echo "{\"key\":\"a\",\"total\":$total}") -
done
echo "ok one running total, kept by python, rust, js, go and c in turn"
