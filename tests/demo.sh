#!/usr/bin/env bash
# `make demo`: a server in dist/demo that runs two queries on generated payments, until Ctrl-C.
# WASMILL is the binary. WASMILL_LISTEN moves the server from 127.0.0.1:4040.
set -euo pipefail

WASMILL=$(realpath "${WASMILL:?set it to the wasmill binary}")
cd "$(dirname "$0")/.."
unset WASMILL_TOKEN
demo=dist/demo
project=$demo/project

echo "Building examples/card-fraud"
mkdir -p "$project"
(
    . tests/guests/rust-env.sh
    cargo build --quiet --release --locked --manifest-path examples/card-fraud/Cargo.toml
    cp "$CARGO_TARGET_DIR/$CARGO_BUILD_TARGET/release/card_fraud.wasm" "$project/card-fraud.wasm"
)
sed 's/module\.wasm/card-fraud.wasm/' examples/card-fraud/demo.yaml >"$project/card-fraud.yaml"
cat >"$project/revenue.yaml" <<'YAML'
# Revenue by country in ten-second windows, over generated orders.
name: revenue
sources:
  ticks:
    format: rate
    options: {rowsPerSecond: 1000}
steps:
  - name: orders
    sql: |
      SELECT timestamp AS ts,
             element_at(array('BR', 'DE', 'IN', 'JP', 'US'), pmod(hash(value), 5) + 1) AS country,
             pmod(hash(value, 1), 200) + 1 AS amount
      FROM ticks
  - name: timed
    withWatermark: {column: ts, delay: 5 seconds}
  - name: totals
    sql: |
      SELECT window.start AS start, country, count(*) AS orders, sum(amount) AS revenue
      FROM timed
      GROUP BY window(ts, '10 seconds'), country
sink: {format: memory, outputMode: update}
trigger: {processingTime: 1 second}
YAML

: >"$demo/server.log"
"$WASMILL" serve --listen "${WASMILL_LISTEN:-127.0.0.1:4040}" --data "$demo" 2>"$demo/server.log" &
server=$!
trap 'kill "$server" 2>/dev/null && wait "$server" || true' EXIT
trap 'exit 0' INT TERM
until WASMILL_SERVER=$(grep -o 'listening on .*' "$demo/server.log" | cut -d' ' -f3); do
    kill -0 "$server" 2>/dev/null || { cat "$demo/server.log" >&2; exit 1; }
    sleep 0.1
done
export WASMILL_SERVER

for query in card-fraud revenue; do
    # Otherwise the rate source would catch up on all the time since the last demo.
    "$WASMILL" delete "$query" --purge 2>/dev/null || true
    "$WASMILL" deploy "$project/$query.yaml" --wait
done
echo
echo "wasmill is running at $WASMILL_SERVER (Ctrl-C stops it)"
wait "$server"
