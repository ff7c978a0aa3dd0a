name: "{{name}}"
modules:
  udf: module.wasm
sources:
  payments:
    format: json
    schema: ts TIMESTAMP, card STRING, amount DOUBLE, email STRING, note STRING
    options: {path: data}
steps:
  - map: {function: udf.classify, params: {large: 100}}
sink: {format: console}
trigger: availableNow
