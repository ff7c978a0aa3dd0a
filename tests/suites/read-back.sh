#!/usr/bin/env bash
# pyarrow reads every format and codec that the file sink writes.
set -euo pipefail
. tests/python-env.sh
python_env interop pyarrow==27.0.0 tzdata==2026.6
python tests/interop/read_back.py --bin "$WASMILL"
