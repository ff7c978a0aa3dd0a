name: card-fraud
modules:
  fraud: module.wasm
sources:
  payments:
    format: csv
    schema: ts TIMESTAMP, card STRING, amount DOUBLE
    options: {path: data, header: true}
steps:
  - withWatermark: {column: ts, delay: 30 seconds}
  - name: alerts
    transformWithState:
      function: fraud.detect
      key: [card]
      orderBy: [ts]
      timeMode: eventTime
      outputMode: append
      params: {limit: 3, window: 1 minute}
sink:
  format: console
  options: {jsonLines: true}
trigger: availableNow
