name: "{{name}}"
modules:
  udf: module.wasm
sources:
  payments:
    format: json
    schema: ts TIMESTAMP, card STRING, amount DOUBLE, email STRING, note STRING
    options: {path: data}
# It prints what it would send. To send it, add `params: {url: ...}` and run with `--allow-http ORIGIN`.
sink: {format: foreachBatch, function: udf.report}
trigger: availableNow
