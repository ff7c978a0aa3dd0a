/** Query files to start from. */

import type { GuestFunction } from "../../api/types";

export const EXAMPLES = [
  {
    id: "windows",
    title: "Windowed count",
    text: `# Counts generated rows in windows of ten seconds. It runs as it is.
name: first-query
sources:
  ticks:
    format: rate
    options: {rowsPerSecond: 100}
steps:
  - name: timed
    withWatermark: {column: timestamp, delay: 5 seconds}
  - name: counts
    sql: |
      SELECT window.start AS start, bucket, count(*) AS events
      FROM (SELECT timestamp, value % 4 AS bucket FROM timed)
      GROUP BY window(timestamp, '10 seconds'), bucket
sink: {format: noop, outputMode: update}
trigger: {processingTime: 1 second}
`,
  },
  {
    id: "stream",
    title: "Rows sent over HTTP",
    text: `# Reads what is POSTed to the stream "orders". See the totals under Tables.
name: revenue
sources:
  orders:
    format: http
    schema: item STRING, amount DOUBLE
    options: {stream: orders}
steps:
  - name: totals
    sql: |
      SELECT item, count(*) AS orders, sum(amount) AS revenue
      FROM orders
      GROUP BY item
sink: {format: memory, outputMode: complete}
`,
  },
  {
    id: "table",
    title: "A named table",
    text: `# Keeps the stream "orders" in a Delta table. Another query can read it with {table: orders}.
name: keep-orders
sources:
  orders:
    format: http
    schema: item STRING, amount DOUBLE
    options: {stream: orders}
sink: {table: orders}
`,
  },
  {
    id: "files",
    title: "JSON files to Parquet",
    text: `# Relative paths start at the server's files folder, which Admin names.
name: clean-events
sources:
  events:
    format: json
    schema: ts TIMESTAMP, id STRING, kind STRING
    options: {path: events}
steps:
  - withWatermark: {column: ts, delay: 10 minutes}
  - dropDuplicatesWithinWatermark: [id]
sink:
  format: parquet
  partitionBy: [kind]
  options: {path: clean-events}
deadLetters: {format: json, options: {path: rejected-events}}
trigger: {processingTime: 10 seconds}
`,
  },
];

/** A YAML scalar. A module's author chose these words, so they are quoted unless plainly harmless. */
const scalar = (text: string) => (/^[a-z][\w .,<>()@-]*$/i.test(text) ? text : JSON.stringify(text));

/** The names in DDL such as `a DECIMAL(9,2), b STRUCT<x: INT, y: INT>`. */
function columnNames(ddl: string): string[] {
  const names = [];
  let [depth, atName] = [0, true];
  for (const [token] of ddl.matchAll(/`(?:[^`]|``)*`|\w+|\S/g)) {
    if (atName) names.push(token);
    depth += Number("<(".includes(token)) - Number(">)".includes(token));
    atName = token === "," && depth === 0;
  }
  return names;
}

const PLACEHOLDERS: [type: RegExp, value: string][] = [
  [/^bool/i, "false"],
  [/^(\w*int|float|double|decimal|number)/i, "0"],
];

/** A query that feeds one function from a stream. */
export function exampleFor(module: string, { name, kind, input, params }: GuestFunction): string {
  const alias = module.replace(/\W/g, "_").replace(/^\d/, "_$&");
  const required = params
    .filter((param) => param.required)
    .map(
      (param) =>
        `${scalar(param.name)}: ${PLACEHOLDERS.find(([type]) => type.test(param.type))?.[1] ?? '""'}`,
    );
  const fields = [`function: ${scalar(`${alias}.${name}`)}`];
  if (required.length > 0) fields.push(`params: {${required.join(", ")}}`);

  let schema = input || "value STRING";
  if (kind === "transformWithState") {
    if (!columnNames(schema).includes("key")) schema = `key STRING, ${schema}`;
    fields.push("key: [key]", "timeMode: none", "outputMode: append");
  }
  const lines = (indent: string, lines: string[]) => lines.map((line) => `\n${indent}${line}`).join("");
  const select = scalar(`SELECT *, ${alias}.${name}(${columnNames(input).join(", ")}) AS result FROM input`);
  const step = kind === "scalar" ? `sql: ${select}` : `${kind}:${lines("      ", fields)}`;
  const rest = kind.startsWith("foreach")
    ? `sink:${lines("  ", [`format: ${kind}`, ...fields])}`
    : `steps:\n  - ${step}\nsink: {format: memory}`;
  return `name: ${scalar(name.replaceAll("_", "-"))}
modules:
  ${alias}: ${scalar(module)}
sources:
  input:
    format: http
    schema: ${scalar(schema)}
    options: {stream: input}
${rest}
deadLetters: {format: noop}
`;
}
