#!/usr/bin/env bash
# Runs every script that it is given, and fails at the end if any did.
set -u
failed=()
for script in "$@"; do
  echo "== $script"
  began=$SECONDS
  bash "$script" || failed+=("$script")
  echo "== $script took $((SECONDS - began)) s"
done
[ ${#failed[@]} -eq 0 ] || { echo "failed: ${failed[*]}" >&2; exit 1; }
