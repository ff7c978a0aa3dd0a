#!/usr/bin/env bash
# Usage: tests/package.sh [BINARY]
#
# Writes the release archive dist/wasmill-VERSION-SYSTEM.tar.gz and its checksum, from dist/wasmill.
# The SDKs and the web UI are inside the binary, so beside it there is only reading matter.
set -euo pipefail
binary=$(realpath "${1:-$(dirname "$0")/../dist/wasmill}")
cd "$(dirname "$0")/.."

version=$("$binary" --version)
name=wasmill-${version##* }-$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p dist "$stage/$name"
cp "$binary" "$stage/$name/wasmill"
# The Rust examples find their SDK in guest-sdk.
git ls-files -z LICENSE README.md docs examples guest-sdk wit | tar --null -T - -cf - | tar -C "$stage/$name" -xf -
tar -C "$stage" --owner=0 --group=0 -czf "dist/$name.tar.gz" "$name"
(cd dist && sha256sum "$name.tar.gz" >"$name.tar.gz.sha256")
echo "dist/$name.tar.gz"
