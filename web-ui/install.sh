#!/usr/bin/env bash
# Installs the packages of the lock file, unless they are already there.
set -euo pipefail
cd "$(dirname "$0")"

if ! cmp -s package-lock.json node_modules/.installed-lock.json; then
    npm ci --include=dev --prefer-offline
    cp package-lock.json node_modules/.installed-lock.json
fi
