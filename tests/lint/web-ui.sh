#!/usr/bin/env bash
# Checks the web UI with tsc (against the types of docs/openapi.json), eslint and prettier.
set -euo pipefail
cd "$(dirname "$0")/../../web-ui"

./install.sh
npm run lint
