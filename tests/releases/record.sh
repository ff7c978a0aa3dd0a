#!/usr/bin/env bash
# Records what a release stores, for tests/all/releases.rs to open with every later one: the checkpoint
# of query.yaml in the middle of its input, and a server's data folder. Never record a version again.
#
# Usage: record.sh WASMILL. It writes VERSION.tar.xz beside itself.
set -euo pipefail
wasmill=$(realpath "$1")
here=$(realpath "$(dirname "$0")")
archive=$here/$("$wasmill" --version | cut -d' ' -f2).tar.xz
[ ! -e "$archive" ] || { echo "$archive is there already" >&2; exit 1; }
cd "$(mktemp -d)"
trap 'jobs -p | xargs -r kill; rm -rf "$PWD"' EXIT

# `events FROM TO` prints a row for each of those seconds.
events() {
  for second in $(seq "$1" "$2"); do
    echo "{\"ts\": $second, \"k\": \"k$((second * second % 7))\", \"amount\": $((second * 37 % 71))}"
  done
}
mkdir -p run/in run/later
cp "$here/query.yaml" run
# The component's panic messages would otherwise name the folders of whoever built it.
(
  output=$PWD/run/reference.wasm
  cd "$here/../.."
  . tests/guests/rust-env.sh
  export RUSTFLAGS="${RUSTFLAGS:-} --remap-path-prefix=$HOME=home --remap-path-prefix=$PWD=."
  for crates in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*; do
    RUSTFLAGS+=" --remap-path-prefix=$crates=crates"
  done
  cargo build --release --locked --manifest-path tests/guests/Cargo.toml --package reference
  cp "$CARGO_TARGET_DIR/$CARGO_BUILD_TARGET/release/reference.wasm" "$output"
)
events 101 130 >run/in/1.json
events 131 160 >run/in/2.json
{ events 161 190; events 1000 1000; } >run/later/3.json
touch -d @1 run/in/1.json && touch -d @2 run/in/2.json && touch -d @3 run/later/3.json
"$wasmill" run run/query.yaml

WASMILL_TOKEN=made-up "$wasmill" serve --listen 127.0.0.1:0 --data data 2>log &
until url=$(grep -o 'http://[0-9.:]*' log); do sleep 0.1; done
# `call METHOD PATH BODY`
call() {
  curl -fsS -X "$1" "$url/api/v1/$2" -H 'authorization: Bearer made-up' -H 'content-type: application/json' --data-binary "$3"
}
call PUT modules/ref @run/reference.wasm >/dev/null
call PUT secrets/LIMIT '{"value": "10"}' >/dev/null
call POST tokens '{"name": "reader", "role": "viewer"}' | grep -o '"token":"[^"]*' | cut -d'"' -f4 >token
# shellcheck disable=SC2016
call POST queries 'name: totals
modules: {ref: ref}
sources: {input: {format: http, schema: "k STRING, amount BIGINT", options: {maxOffsetsPerTrigger: "${secret:LIMIT}"}}}
steps: [{transformWithState: {function: ref.running_total, key: [k], outputMode: update}}]
sink: {table: totals, outputMode: update, keys: [key]}' >/dev/null
# A century, so that the rows are still there when a later release looks.
call PUT streams/input '{"retentionSeconds": 3155760000}' >/dev/null
call POST streams/input '[{"k": "a", "amount": 1}, {"k": "b", "amount": 20}]' >/dev/null
until call POST sql '{"sql": "SELECT key FROM totals"}' 2>/dev/null | grep -q '"b"'; do sleep 0.1; done
kill $! && wait

tar --create --xz --owner 0 --group 0 --file "$archive" run data token
