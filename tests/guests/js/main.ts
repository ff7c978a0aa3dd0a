/** The reference functions, as tests/conformance/reference_functions.py specifies them. */

import { flatMap, type Key, listState, map, mapState, param, scalar, stateful, t, valueState } from "wasmill";

const text = t.string.nullable();
const long = t.bigint.nullable();
const int = t.int.nullable();
const line = { value: text };

const label = (key: Key) => key.map(String).join("/");

export const shout = scalar({ doc: 'Upper-cases a to z and adds "!".', args: [t.string], returns: t.string }, (s) =>
  s.replace(/[a-z]+/g, (letters) => letters.toUpperCase()).concat("!"),
);

export const add_tax = scalar(
  { args: [t.double, t.int], returns: t.double },
  (amount, percent) => (amount * (100 + percent)) / 100,
);

export const parse_access_line = map(
  { input: line, output: { ip: t.string, method: t.string, path: t.string, status: t.int, bytes: long } },
  ({ value }) => {
    const fields = (value ?? "").split(" ");
    const [ip, , , , , method, path, , status, size] = fields;
    const integer = /^[+-]?\d+$/;
    if (fields.length !== 10 || !integer.test(status) || !(size === "-" || integer.test(size))) {
      throw new Error("malformed access line");
    }
    const bytes = size === "-" ? null : BigInt(size);
    return { ip, method: method.replace(/^"/, ""), path, status: Number(status), bytes };
  },
);

const point = t.struct({ x: int, label: text }).nullable();
const allTypes = {
  flag: t.boolean.nullable(),
  i8: t.tinyint.nullable(),
  i16: t.smallint.nullable(),
  i32: int,
  i64: long,
  f32: t.float.nullable(),
  f64: t.double.nullable(),
  amount: t.decimal(18, 4).nullable(),
  name: text,
  raw: t.binary.nullable(),
  day: t.date.nullable(),
  ts: t.timestamp.nullable(),
  numbers: t.array(int).nullable(),
  scores: t.map(t.string, int).nullable(),
  point,
  points: t.array(point).nullable(),
};

export const echo_types = map({ input: allTypes, output: allTypes }, (row) => row);

export const fail_on = map({ input: line, output: line, params: { value: param.string() } }, (row, { value }) => {
  if (row.value === value) throw new Error(`refused value: ${value}`);
  return row;
});

export const split_words = flatMap(
  { input: line, output: { word: t.string, position: t.int }, params: { min_length: param.integer(1) } },
  ({ value }, { min_length }) =>
    (value ?? "")
      .split(" ")
      .filter(Boolean)
      .map((word, position) => ({ word, position }))
      .filter(({ word }) => [...word].length >= min_length),
);

export const running_total = stateful({
  input: { amount: long },
  output: { key: t.string, total: t.bigint },
  params: { reset_at: param.integer(null) },
  state: { total: valueState({ total: t.bigint }) },
  initial: { total: t.bigint },
  onInitial: (row, { state }) => state.total.set(row),
  onRows(rows, { key, state, params }) {
    let total = state.total.get()?.total ?? 0n;
    for (const { amount } of rows) total += amount ?? 0n;
    if (params.reset_at !== null && total >= params.reset_at) state.total.clear();
    else state.total.set({ total });
    return [{ key: label(key), total }];
  },
});

export const last_three = stateful({
  input: { seq: t.bigint, item: text },
  output: { key: t.string, items: t.array(text) },
  state: { recent: listState({ item: text }) },
  *onRows(rows, { key, state }) {
    for (const { item } of [...rows].sort((a, b) => Number(a.seq - b.seq))) state.recent.push({ item });
    const recent = [...state.recent];
    if (recent.length > 3) state.recent.replace(recent.slice(-3));
    yield { key: label(key), items: recent.slice(-3).map(({ item }) => item) };
  },
});

export const item_counts = stateful({
  input: { item: text, delta: long },
  output: { key: t.string, item: t.string, n: t.bigint },
  state: { counts: mapState({ item: t.string }, { n: t.bigint }) },
  *onRows(rows, { key, state }) {
    const deltas = new Map<string, bigint>();
    for (const { item, delta } of rows) {
      if (item !== null && delta !== null) deltas.set(item, (deltas.get(item) ?? 0n) + delta);
    }
    for (const [item, delta] of deltas) {
      const n = (state.counts.get({ item })?.n ?? 0n) + delta;
      if (n > 0n) state.counts.set({ item }, { n });
      else state.counts.delete({ item });
    }
    for (const [{ item }, { n }] of state.counts) yield { key: label(key), item, n };
  },
});

export const idle_sessions = stateful({
  input: { ts: t.timestamp.nullable() },
  output: { key: t.string, first_seen: t.timestamp, last_seen: t.timestamp, closed_at: t.timestamp, n: t.safeInteger },
  params: { gap_ms: param.integer() },
  state: { session: valueState({ first_ms: t.safeInteger, last_ms: t.safeInteger, n: t.safeInteger }) },
  onRows(rows, { state, timers, params }) {
    const old = state.session.get();
    let session = old;
    for (const { ts } of rows) {
      if (ts === null) continue;
      const time = ts.getTime();
      const { first_ms, last_ms, n } = session ?? { first_ms: time, last_ms: time, n: 0 };
      session = { first_ms: Math.min(first_ms, time), last_ms: Math.max(last_ms, time), n: n + 1 };
    }
    if (!session || session === old) return;
    if (old) timers.delete(old.last_ms + params.gap_ms);
    state.session.set(session);
    timers.register(session.last_ms + params.gap_ms);
  },
  *onTimer(expiry, { key, state }) {
    const session = state.session.get();
    if (!session) return;
    state.session.clear();
    const [first_seen, last_seen] = [new Date(session.first_ms), new Date(session.last_ms)];
    yield { key: label(key), first_seen, last_seen, closed_at: expiry, n: session.n };
  },
});
