#!/usr/bin/env bash
# The Python deltalake package reads the tables that wasmill writes, and writes tables that it reads.
set -euo pipefail
. tests/python-env.sh
python_env delta deltalake==1.6.6 pyarrow==27.0.0 tzdata==2026.6
python tests/interop/delta_tables.py --bin "$WASMILL"
