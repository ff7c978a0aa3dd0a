name: ingest-cards
vars: {kafka: "localhost:9092"}
modules:
  cards: module.wasm
sources:
  changes:
    format: kafka
    schema: "op STRING, before STRUCT<id: BIGINT>, after STRUCT<id: BIGINT, number: STRING>, source STRUCT<lsn: BIGINT>"
    options:
      kafka.bootstrap.servers: ${var:kafka}
      subscribe: card-changes
      startingOffsets: earliest
      valueFormat: json
steps:
  - sql: >
      SELECT coalesce(after.id, before.id) AS id, op, source.lsn, after.number
      FROM changes WHERE op IN ('r', 'c', 'u', 'd')
  - map: {function: cards.mask, keep: [id, op, lsn]}
sink:
  format: delta
  options: {path: "${var:lake}/card-changes"}
trigger: availableNow
checkpointLocation: ${var:lake}/checkpoints/ingest
