name: "{{name}}"
modules:
  udf: module.wasm
sources:
  payments:
    format: json
    schema: ts TIMESTAMP, card STRING, amount DOUBLE, email STRING, note STRING
    options: {path: data}
steps:
  - withWatermark: {column: ts, delay: 1 minute}
  - name: spending
    transformWithState: {function: udf.spending, key: [card], timeMode: eventTime, outputMode: append}
sink: {format: console}
trigger: availableNow
