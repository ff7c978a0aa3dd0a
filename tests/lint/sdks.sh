#!/usr/bin/env bash
# Lints the Python, JavaScript, Go and C SDKs, with their templates, test guests and examples.
set -euo pipefail
. tests/guests/toolchains.sh
toolchain python python-lint js-lint go c
top=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Each template is a `main`, so each is copied under its kind's name.
gather() {
    mkdir -p "$scratch/$1"
    for source in host/toolkit/templates/kinds/*/main."$1"; do
        cp "$source" "$scratch/$1/kind_$(basename "$(dirname "$source")").$1"
    done
    cp "tests/guests/behaviour/behaviour.$1" "$scratch/$1"
}

gather py
componentize-py --quiet --wit-path wit --world guest bindings "$scratch/bindings"
MYPYPATH=$scratch/bindings:guest-sdk/python mypy --strict --follow-imports=silent --cache-dir "$scratch/mypy" \
    guest-sdk/python/wasmill tests/guests/python/main.py tests/guests/check_sdk.py "$scratch/py"

gather ts
cp -r guest-sdk/js/{src,tsconfig.json} tests/guests/js/main.ts tests/lint/sdks.eslint.mjs "$scratch/ts"
ln -s "$WASMILL_TOOLS/guest-js-lint/node_modules" "$scratch/ts"
sed -i 's/"include": \["src"\]/"include": ["src", "*.ts"]/' "$scratch/ts/tsconfig.json"
(cd "$scratch/ts" && tsc && eslint --max-warnings 0 --config sdks.eslint.mjs src ./*.ts)

gather go
sed -i '/^func main() {}$/d' "$scratch"/go/*.go
printf 'package main\n\nfunc main() {}\n' >"$scratch/go/main.go"
sed "s|=> .*|=> \"$top/guest-sdk/go\"|" tests/guests/go/go.mod >"$scratch/go/go.mod"
gofmt -d guest-sdk/go tests/guests/{go,behaviour} host/toolkit/templates | diff /dev/null -
for module in guest-sdk/go tests/guests/go "$scratch/go"; do
    GOOS=wasip1 GOARCH=wasm go vet -C "$module" .
done
go build -C guest-sdk/go .

gather c
clang-19 --target=wasm32-wasi -fsyntax-only -Wall -Wextra -Wno-missing-field-initializers -Werror -Iguest-sdk/c \
    guest-sdk/c/*.c tests/guests/c/main.c "$scratch"/c/*.c
