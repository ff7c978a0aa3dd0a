# Runs for ever on generated payments. One in fifty comes from a stolen card, which changes often.
name: card-fraud
modules:
  fraud: module.wasm
sources:
  ticks:
    format: rate
    options: {rowsPerSecond: 200}
steps:
  - name: payments
    sql: >
      SELECT timestamp AS ts,
             CASE WHEN value % 50 = 0 THEN concat('stolen-', value DIV 400)
                  ELSE concat('card-', pmod(hash(value), 100000)) END AS card,
             CAST(pmod(hash(value, 1), 200) + 1 AS DOUBLE) AS amount
      FROM ticks
  - withWatermark: {column: ts, delay: 2 seconds}
  - name: alerts
    transformWithState:
      function: fraud.detect
      key: [card]
      orderBy: [ts]
      timeMode: eventTime
      outputMode: append
      params: {limit: 3, window: 10 seconds}
sink:
  format: memory
trigger: {processingTime: 1 second}
