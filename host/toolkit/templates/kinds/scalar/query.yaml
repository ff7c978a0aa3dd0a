name: "{{name}}"
modules:
  udf: module.wasm
sources:
  payments:
    format: json
    schema: ts TIMESTAMP, card STRING, amount DOUBLE, email STRING, note STRING
    options: {path: data}
steps:
  - sql: SELECT card, udf.domain_of(email) AS domain FROM payments
sink: {format: console}
trigger: availableNow
