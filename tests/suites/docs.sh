#!/usr/bin/env bash
# Every YAML block of the guides is a query file that `wasmill check` accepts, with no warning, and
# the Kubernetes manifests use only flags that exist.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# What the queries name. The one table serves both by its path and by its name.
export WASMILL_WAREHOUSE=$scratch/lake WASMILL_SECRET_PG=unused
cp dist/reference-rust.wasm "$scratch/functions.wasm"
cp dist/guests/probe.wasm "$scratch/hooks.wasm"
printf 'id,campaign\n1,spring\n' >"$scratch/ads.csv"
cat >"$scratch/orders.yaml" <<'QUERY'
sources:
  ticks: {format: rate-micro-batch, options: {rowsPerBatch: 1}}
steps:
  - sql: SELECT value AS amount, 'DE' AS country FROM ticks
sink: {table: orders}
trigger: availableNow
checkpointLocation: orders-checkpoint
QUERY
"$WASMILL" run "$scratch/orders.yaml"

for page in from-spark troubleshooting; do
    awk -v prefix="$scratch/$page-line-" '
        /^```/ { file = "" }
        file { print >file }
        /^```yaml$/ { file = prefix NR ".yaml" }' "docs/$page.md"
    for query in "$scratch/$page"-line-*.yaml; do
        echo "check $(basename "$query")"
        # A folder stands in for the bucket.
        "$WASMILL" check "$query" --var "lake=$scratch/lake" 2>&1 >/dev/null | diff /dev/null -
    done
done

# Given `--help` last, a command still refuses an unknown flag before it.
for manifest in docs/deploy/kubernetes/{driver,workers}.yaml; do
    echo "check $manifest"
    mapfile -t arguments < <(sed -n '/ args:$/,/ env:$/s/^ *- //p' "$manifest" | sed 's|\$([A-Z]*)|s3://bucket/prefix|')
    [ ${#arguments[@]} -gt 1 ]
    "$WASMILL" "${arguments[@]}" --help >/dev/null
done
