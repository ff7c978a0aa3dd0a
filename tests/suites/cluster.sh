#!/usr/bin/env bash
# The cases recorded from Spark, on a driver with three workers. The stateful ones run again on disk,
# with the checkpoint moving between the cluster and one machine.
set -euo pipefail
TMPDIR=$(mktemp -d)
export TMPDIR WASMILL_CLUSTER_TOKEN=made-up
trap 'jobs -p | xargs -r kill; wait; rm -rf "$TMPDIR"' EXIT

# Sets `workers` to the addresses of three new ones.
start_workers() {
  local log addresses=()
  for _ in 1 2 3; do
    log=$(mktemp)
    "$WASMILL" worker --listen 127.0.0.1:0 --allow-path "$TMPDIR" 2>"$log" &
    until grep -q '^listening on .*[0-9]$' "$log"; do
      kill -0 $! || { cat "$log" >&2; exit 1; }
      sleep 0.1
    done
    addresses+=("$(sed -n 's/^listening on //p' "$log")")
  done
  workers=$(IFS=,; echo "${addresses[*]}")
}

cases=tests/conformance/cases
check=(python3 tests/conformance/check.py --bin "$WASMILL" --module dist/reference-rust.wasm)

start_workers
"${check[@]}" --workers "$workers" "$cases"
export WASMILL_STATE_MEMORY=1
start_workers
"${check[@]}" --workers "$workers" --vary-parallelism \
  "$cases"/{aggregates,windows,sessions,dedup,joins,chained,user-state}
