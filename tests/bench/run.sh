#!/usr/bin/env bash
# Runs the benchmarks, or those named. Usage: run.sh RELEASE_FOLDER [NAME...]
set -euo pipefail
release=$1
shift
export WASMILL=$release/wasmill
. tests/python-env.sh
python_env bench pyspark==4.3.0 pyarrow==27.0.0 pandas==3.1.2 protobuf==7.37.1 numpy==2.4.6

data=${WASMILL_TOOLS:-$HOME/.cache/wasmill}/bench-${FILES:=24}
if [ ! -d "$data" ]; then
  python tests/bench/generate.py "$data.partial" --files "$FILES"
  mv "$data.partial" "$data"
fi
tests/guests/build.sh rust

[ $# -gt 0 ] || set -- spark overheads scale server languages latency
for name in "$@"; do
  echo "== $name"
  case $name in
    spark) python tests/bench/compare.py "$data" --bin "$WASMILL" --module dist/reference-rust.wasm ;;
    overheads) "$release/examples/overheads" dist/reference-rust.wasm ;;
    scale) python tests/bench/scale.py "$WASMILL" ;;
    server) python tests/bench/server.py --bin "$WASMILL" ;;
    languages) tests/guests/build.sh python js go c && python tests/bench/languages.py "$WASMILL" ;;
    latency) python tests/bench/latency.py "$release" ;;
    *) echo "unknown benchmark '$name'; choose from spark, overheads, scale, server, languages, latency" >&2; exit 2 ;;
  esac
done
