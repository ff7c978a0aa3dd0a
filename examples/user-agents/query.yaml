name: user-agents
modules:
  agents: module.wasm
sources:
  requests:
    format: json
    schema: path STRING, agent STRING
    options: {path: data}
steps:
  - {name: parsed, sql: "SELECT agents.parse(agent) AS client FROM requests"}
  - sql: SELECT client.browser, client.device, count(*) AS requests FROM parsed GROUP BY 1, 2
sink:
  format: console
  outputMode: complete
  options: {jsonLines: true}
trigger: availableNow
