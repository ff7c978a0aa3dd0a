/** Functions that show how the SDK behaves. test.yaml says what each must do. */

import { context, flatMap, foreach, http, listState, map, mapState, param, stateful, t, valueState } from "wasmill";
import type { Keyed } from "wasmill";

const long = t.safeInteger;

export const obey = map(
  {
    input: { value: t.string },
    output: { parts: t.array(t.string), amount: t.decimal(4, 2) },
    params: { word: param.string("") },
  },
  ({ value }, { word }) => {
    let parts = [value];
    if (value === "throw") throw new Error("boom");
    if (value === "speak") {
      console.log("printed", new TextDecoder().decode(new TextEncoder().encode("é")));
      console.warn("warned");
    }
    if (value === "word") parts = [word];
    if (value === "where") parts = [context.queryId, `${context.batchId}`, `${context.time.getTime()}`];
    if (value === "random") parts = [`${Math.random()}`];
    return { parts, amount: value === "huge" ? "1e2" : "-1.245" };
  },
);

export const fan_out = flatMap({ input: { n: long }, output: { i: long, pad: t.string } }, function* ({ n }) {
  const pad = "x".repeat(100);
  for (let i = 0; i < Math.abs(n); i++) yield { i, pad };
  if (n < 0) throw new Error("changed my mind");
});

export const relay = foreach(
  {
    params: { url: param.string() },
    open({ url }) {
      console.log("opened");
      return url !== "skip";
    },
    close: (error) => console.log("closed", error ?? "cleanly"),
  },
  (row, { url }) => {
    const headers = { "X-Columns": Object.keys(row).sort().join() };
    const response = http.fetch(url, { headers, body: row.value as string }).throwForStatus();
    console.log(response.status, response.headers.get("x-echo"), response.text());
  },
);

const variables = {
  last: valueState(long, { ttlMs: (params) => params.ttl_ms as number }),
  entries: listState(long),
  doubles: mapState(long, long),
};

function apply(op: string, n: number, { state, timers }: Keyed<typeof variables>): void {
  if (op === "set") state.last.set(n);
  for (let i = 0; op === "fill" && i < n; i++) {
    state.entries.push(i);
    state.doubles.set(i, 2 * i);
  }
  if (op === "take") {
    state.last.set(state.doubles.get(n) ?? -1);
    state.doubles.delete(n);
  }
  if (op === "timer") timers.register(n);
  if (op === "clear") for (const variable of [...Object.values(state), timers]) variable.clear();
  if (op === "fail") throw new Error("told to fail");
}

function summary(rows: number, { state, timers }: Keyed<typeof variables>) {
  const listed = [...state.entries].reduce((sum, entry) => sum + entry, 0);
  const mapped = [...state.doubles].reduce((sum, [, double]) => sum + double, 0);
  return [{ rows, listed, mapped, timers: [...timers].length, last: state.last.get() ?? null }];
}

export const ledger = stateful({
  input: { op: t.string, n: long.nullable() },
  output: { rows: long, listed: long, mapped: long, timers: long, last: long.nullable() },
  params: { ttl_ms: param.integer(1_000_000) },
  state: variables,
  onRows(commands, keyed) {
    let rows = 0;
    for (const { op, n } of commands) {
      rows++;
      apply(op, n ?? 0, keyed);
    }
    return summary(rows, keyed);
  },
  onTimer(expiry, keyed) {
    keyed.state.last.set(expiry.getTime());
    return summary(0, keyed);
  },
});
