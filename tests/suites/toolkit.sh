#!/usr/bin/env bash
# What `build`, `test` and `inspect` say when something is wrong. It uses C, which compiles fastest.
set -euo pipefail
. tests/guests/toolchains.sh
toolchain c
wasmill=$(realpath "$WASMILL")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# Usage: says STATUS TEXT COMMAND...
says() {
    local status=0 output
    output=$("${@:3}" 2>&1) || status=$?
    [[ $status = "$1" && $output = *"$2"* ]] && return
    printf '%s\n' "wanted status $1 and: $2" "got status $status and: $output" >&2
    exit 1
}

# Runs the scenario with one change.
changed() {
    sed "$1" test.yaml >changed.yaml
    "$wasmill" test changed.yaml
}

for pair in rust:rustup python:"pip install componentize-py" js:"npm install" go:"install go" c:"apt-get install clang"; do
    "$wasmill" new "in-${pair%%:*}" --lang "${pair%%:*}" --kind stateful 2>/dev/null
    says 2 "${pair#*:}" env -u WASI_SDK_PATH PATH= "$wasmill" build "in-${pair%%:*}"
done
says 2 'wasmill new' "$wasmill" build .

cd in-c
says 2 'make it with `wasmill build`' "$wasmill" test
says 0 'Built' "$wasmill" build
says 0 'spree: value of (total DOUBLE, latest TIMESTAMP)' "$wasmill" inspect
says 0 '"kind": "transformWithState"' "$wasmill" inspect . --json
says 1 'step 3: output differs (- expected, + actual; 0 more match)
        - {card: "a", total: 40.0}
        + {card: "a", total: 42.5}' changed 's/output: \[{card: a, total: 42.5/output: [{card: a, total: 40/'
says 1 'step 1: timers differs' changed 's/expiry: "2026/expiry: "2027/'
says 1 'step 2: state.spree differs' changed 's/latest: "2026/latest: "2027/'
says 1 'no error has "boom"' changed 's/output: \[\]/errors: [boom]/'
says 2 'did you mean `output`' changed 's/output:/outptu:/'
says 2 'did you mean `spree`' changed 's/spree:/spere:/'
says 2 'did you mean `spending`' changed 's/function: spending/function: spendign/'
says 2 'give its key columns' changed '/key:/d'
says 2 'time cannot go back' changed 's/+5 minutes/"2020-01-01"/'

printf '\0asm\1\0\0\0' >core.wasm
says 2 'core' "$wasmill" inspect core.wasm
LC_ALL=C sed 's/@1\.0\.0/@1.9.0/g' module.wasm >newer.wasm
says 2 '1.9.0' "$wasmill" inspect newer.wasm

echo 'this is not C' >>main.c
says 2 'main.c:' "$wasmill" build
says 0 'main.c is newer than' "$wasmill" test
echo "ok the toolkit's messages"
