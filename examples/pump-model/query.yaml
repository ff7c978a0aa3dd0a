name: pump-model
modules:
  model: module.wasm
sources:
  readings:
    format: csv
    schema: pump STRING, rpm DOUBLE, vibration DOUBLE, temperature DOUBLE
    options: {path: data, header: true}
steps:
  - name: scored
    sql: SELECT *, round(model.fault_risk(rpm, vibration, temperature), 1) AS risk FROM readings
  - sql: SELECT * FROM scored WHERE risk > 0.5
sink:
  format: console
  options: {jsonLines: true}
trigger: availableNow
