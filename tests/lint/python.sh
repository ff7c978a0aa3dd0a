#!/usr/bin/env bash
set -euo pipefail
. tests/python-env.sh
python_env lint ruff==0.17.8 mypy==2.5.0
ruff check --no-cache .
ruff format --no-cache --check --exclude '*.md' .
mypy --cache-dir /dev/null --ignore-missing-imports --disallow-untyped-defs tests/conformance/*.py tests/bench/*.py
