name: phone-numbers
modules:
  phones: module.wasm
sources:
  signups:
    format: csv
    schema: id BIGINT, phone STRING, country STRING
    options: {path: data, header: true}
steps:
  - map: {function: phones.normalise, keep: [id]}
sink:
  format: console
  options: {jsonLines: true}
deadLetters:
  format: json
  options: {path: rejected}
trigger: availableNow
