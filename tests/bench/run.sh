#!/usr/bin/env bash
# Runs the benchmarks, or those named, and ends with one table of ratios. It fails if a part does, or
# if two engines' outputs differ, and not for a missed target. Each script's docstring has its method.
#
# Usage: [FILES=12] [ROWS=500000] run.sh RELEASE_FOLDER [PART[:QUERY,...]...]
# The input is FILES files (at least 8) of ROWS rows; Nexmark's has twice the files.
# For example, `ROWS=10000 run.sh target/release spark:dedup,join flink` is a quick trial.
set -euo pipefail
release=$1
shift
parts=(spark flink datafusion cores tenfold first-result cluster overheads scale server languages latency)
[ $# -gt 0 ] || set -- "${parts[@]}"
for part in "$@"; do
  if [[ " ${parts[*]} " != *" ${part%%:*} "* ]]; then
    echo "unknown benchmark '$part'; choose from ${parts[*]}" >&2
    exit 2
  fi
done

export WASMILL=$release/wasmill
. tests/python-env.sh
# apache-flink-libraries has the jars of apache-flink, without its Python.
python_env bench pyspark==4.3.0 pyarrow==27.0.0 pandas==3.1.2 protobuf==7.37.1 numpy==2.4.6 \
  datafusion==55.0.0 apache-flink-libraries==2.3.0
tests/guests/build.sh rust
module=dist/reference-rust.wasm
: "${FILES:=12}" "${ROWS:=500000}"

# `input GENERATOR FILES [FLAG]` writes an input once, and prints its folder.
input() {
  local folder=${WASMILL_TOOLS:-$HOME/.cache/wasmill}/bench-$1-$2x$ROWS${3:-}
  if [ ! -d "$folder" ]; then
    python "tests/bench/$1.py" "$folder.partial" --files "$2" --rows-per-file "$ROWS" "${@:3}" &&
      mv "$folder.partial" "$folder" || return
  fi
  echo "$folder"
}

run() {
  local part=$1 data large
  shift
  local ours=(--bin "$WASMILL" --module "$module" "$@")
  case $part in
    spark) data=$(input generate "$FILES") && python tests/bench/compare.py "$data" "${ours[@]}" ;;
    flink) data=$(input nexmark_events $((2 * FILES))) && python tests/bench/nexmark.py "$data" --bin "$WASMILL" "$@" ;;
    datafusion | cores | first-result)
      data=$(input generate "$FILES") && python tests/bench/targets.py "$part" "$data" "${ours[@]}"
      ;;
    tenfold)
      data=$(input generate "$FILES") && large=$(input generate $((10 * FILES)) --no-json) &&
        python tests/bench/targets.py tenfold "$data" --large "$large" "${ours[@]}"
      ;;
    cluster) data=$(input generate "$FILES") && python tests/bench/cluster.py "$data" "${ours[@]}" ;;
    overheads) "$release/examples/overheads" "$module" ;;
    scale) python tests/bench/scale.py "$WASMILL" "$@" ;;
    server) python tests/bench/server.py --bin "$WASMILL" ;;
    languages) tests/guests/build.sh python js go c && python tests/bench/languages.py "$WASMILL" "$@" ;;
    latency) python tests/bench/latency.py "$release" ;;
  esac
}

RATIOS=$(mktemp)
export RATIOS
trap 'rm -f "$RATIOS"' EXIT
failed=()
for part in "$@"; do
  echo "== $part"
  began=$SECONDS
  IFS=:, read -ra words <<<"$part"
  run "${words[@]}" || failed+=("$part")
  echo "== $part took $((SECONDS - began)) s"
done
[ ! -s "$RATIOS" ] || python tests/bench/ratios.py "$RATIOS"
[ ${#failed[@]} -eq 0 ] || { echo "failed: ${failed[*]}" >&2; exit 1; }
