#!/usr/bin/env bash
# The cases recorded from Spark. The stateful ones run again on disk, with the parallelism changing.
set -euo pipefail
cases=tests/conformance/cases
check=(python3 tests/conformance/check.py --bin "$WASMILL" --module dist/reference-rust.wasm)

"${check[@]}" "$cases"
WASMILL_STATE_MEMORY=1 "${check[@]}" --vary-parallelism \
  "$cases"/{aggregates,windows,sessions,dedup,joins,chained,user-state}
