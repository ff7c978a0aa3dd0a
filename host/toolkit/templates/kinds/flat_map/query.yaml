name: "{{name}}"
modules:
  udf: module.wasm
sources:
  payments:
    format: json
    schema: ts TIMESTAMP, card STRING, amount DOUBLE, email STRING, note STRING
    options: {path: data}
steps:
  - flatMap: {function: udf.words, keep: [card]}
sink: {format: console}
trigger: availableNow
