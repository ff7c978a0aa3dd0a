name: click-sessions
modules:
  web: module.wasm
sources:
  clicks:
    format: csv
    schema: ts TIMESTAMP, visitor STRING, page STRING
    options: {path: data, header: true}
steps:
  - withWatermark: {column: ts, delay: 5 minutes}
  - name: sessions
    transformWithState:
      function: web.sessionise
      key: [visitor]
      timeMode: eventTime
      outputMode: append
      params: {gap: 30 minutes, last_page: /thanks}
sink:
  format: console
  options: {jsonLines: true}
trigger: availableNow
