#!/usr/bin/env bash
# pyiceberg reads the tables that we write, and those that it writes stream into us.
set -euo pipefail
. tests/python-env.sh
python_env iceberg pyiceberg==0.12.0 pyiceberg-core==0.11.0 pyarrow==27.0.0 sqlalchemy==2.1.9 tzdata==2026.6
python tests/interop/iceberg_tables.py --bin "$WASMILL"
