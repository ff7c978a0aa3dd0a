#!/usr/bin/env bash
# The benchmark can tell outputs apart, and wasmill runs its Nexmark queries. Nothing is timed.
set -euo pipefail
. tests/python-env.sh
python_env bench-harness pyarrow==27.0.0 numpy==2.4.6 tzdata==2026.6
python -B -m unittest discover --start-directory tests/bench
