name: silent-devices
modules:
  fleet: module.wasm
sources:
  heartbeats:
    format: csv
    schema: ts TIMESTAMP, device STRING
    options: {path: data, header: true}
tables:
  register:
    format: csv
    schema: device STRING, installed TIMESTAMP
    options: {path: register.csv, header: true}
steps:
  - withWatermark: {column: ts, delay: 1 minute}
  - name: alarms
    transformWithState:
      function: fleet.watch
      key: [device]
      orderBy: [ts]
      timeMode: eventTime
      outputMode: append
      initialState: register
      params: {patience: 5 minutes}
sink:
  format: console
  options: {jsonLines: true}
trigger: availableNow
