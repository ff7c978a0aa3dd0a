#!/usr/bin/env bash
# Has schemathesis call every route of a server of our own, and fails on a 5xx or on a reply that
# differs from the OpenAPI document. Arguments go to schemathesis.
set -euo pipefail

: "${WASMILL:?set it to the wasmill binary}"
WASMILL=$(realpath "$WASMILL")
. "$(dirname "$0")/../python-env.sh"
python_env schemathesis schemathesis==4.32.5 hypothesis==6.177.3

work=$(mktemp -d)
cd "$work"
export WASMILL_TOKEN=a-made-up-token NO_PROXY=127.0.0.1
"$WASMILL" serve --listen 127.0.0.1:0 --data data 2>server.log &
server=$!
trap 'kill "$server"; wait "$server" || true; rm -rf "$work"' EXIT
until WASMILL_SERVER=$(grep -o 'http://127[0-9.:]*' server.log); do
    kill -0 "$server" || { cat server.log >&2; exit 1; }
    sleep 0.1
done
export WASMILL_SERVER

# So that calls get past "not found", most of them name a query, a stream and a table that exist.
cat >known.yaml <<'YAML'
sources:
  known: {format: http, schema: k STRING}
steps:
  - sql: SELECT k, count(*) AS n FROM known GROUP BY k
sink: {format: memory, outputMode: complete}
YAML
cat >schemathesis.toml <<'TOML'
[dictionaries.names]
values = ["known"]

[parameters]
"path.name" = { dictionary = "names", probability = 0.7 }
TOML
cat >hooks.py <<'PYTHON'
import schemathesis


@schemathesis.serializer("application/wasm", "application/x-ndjson")
def as_bytes(context, value):
    return value if isinstance(value, bytes) else str(value).encode(errors="replace")
PYTHON
export SCHEMATHESIS_HOOKS=hooks PYTHONPATH=$work
"$WASMILL" deploy known.yaml --wait
echo '{sources: {known: {format: http, schema: k STRING}}, sink: {table: known}}' >keeper.yaml
"$WASMILL" deploy keeper.yaml --wait

# The event stream never ends, so it cannot be called here.
st run "$WASMILL_SERVER/api/openapi.json" --header "Authorization: Bearer $WASMILL_TOKEN" \
    --checks not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance \
    --exclude-path /api/v1/events --phases coverage,fuzzing --max-examples 10 --seed 1 \
    --generation-database none --suppress-health-check all --request-timeout 120 --warnings off "$@" ||
    { cat server.log >&2; exit 1; }
