name: serve-cards
vars: {postgres: "postgresql://postgres@localhost/postgres"}
sources:
  changes:
    format: delta
    options: {path: "${var:lake}/card-changes"}
sink:
  format: postgres
  keys: [id]
  sequenceBy: lsn
  deleteWhen: op = 'd'
  exceptColumns: [op]
  options: {url: "${var:postgres}", password: "${secret:POSTGRES}", dbtable: cards}
trigger: availableNow
checkpointLocation: ${var:lake}/checkpoints/serve
