/** Runs each kind of function over the rows of a call. */

import host from "wasmill:abi/host@1.0.0";
import type { Groups, Outcome, Table } from "./abi";
import { Call, Store } from "./call";
import type { Declared, Keyed } from "./declare";
import { checked, type Decoded, decodeColumns, decodeRows, numbersOf, type Values } from "./decode";
import { TIMERS, type Variable } from "./state";
import { parseColumns, Type } from "./types";

/** A sink's result is unused, so a promise there would fail unseen. */
export function settled(result: unknown): unknown {
  if (result instanceof Promise) throw new TypeError("a function returned a promise, which nothing awaits");
  return result;
}

export function statelessRunner(declared: Declared, params: Values, columns: string): (table: Table) => Outcome {
  const { kind, body } = declared;
  const input = declared.input ?? parseColumns(columns);
  const call = new Call(declared.output);
  if (kind === "scalar") return scalarRunner(declared, input, call);
  return (table) => {
    const { values: rows, faults } = decodeRows(input, table);
    if (kind === "foreach-batch") {
      // An exception here blames no row, so it is left to fail the whole call.
      const readable = rows.filter((_, i) => !faults.has(i));
      if (readable.length > 0) settled(body(readable, params));
    }
    return call.forEach(table.rows, faults, (i) => {
      if (kind === "map") call.emit(settled(body(rows[i], params)));
      else if (kind === "flat-map") call.emitAll(body(rows[i], params));
      else if (kind === "foreach") settled(body(rows[i], params));
    });
  };
}

function scalarRunner({ body }: Declared, input: Type, call: Call): (table: Table) => Outcome {
  const lenient = new Type("STRUCT", { ...input, children: input.children.map((type) => type.nullable()) });
  const isNullable = input.children.map((type) => type.isNullable);
  const values: unknown[] = [];
  const row = { result: null as unknown };
  return (table) => {
    const { values: columns, faults } = decodeColumns(lenient, table);
    return call.forEach(table.rows, faults, (i) => {
      let isCalled = true;
      for (let place = 0; place < columns.length; place++) {
        if ((values[place] = columns[place][i]) === null) isCalled &&= isNullable[place];
      }
      row.result = isCalled ? body(...values) : null;
      call.emit(row);
    });
  };
}

function* allPages(row: Type, first: Decoded<Values>): Generator<Values> {
  yield* checked(first);
  for (let page = host.nextRows(); page; page = host.nextRows()) yield* checked(decodeRows(row, page));
}

export function statefulRunner(declared: Declared, params: Values, keyColumns: string): (groups: Groups) => Outcome {
  const keyRow = parseColumns(keyColumns);
  const call = new Call(declared.output);
  const bind = <Handle>(variable: Variable<Handle>) => {
    const store = new Store(call, call.stores.length, variable);
    call.stores.push(store);
    return variable.bind(store);
  };
  const state = Object.fromEntries(Object.entries(declared.state).map(([name, variable]) => [name, bind(variable)]));
  const timers = bind(TIMERS);
  const rowOf = { initial: declared.initial, input: declared.input, timers: TIMERS.key.row };
  const handlers: Record<Groups["phase"], (rows: Iterable<Values>, keyed: Keyed) => void> = {
    initial(rows, keyed) {
      for (const row of rows) settled(declared.onInitial?.(row, keyed));
    },
    input: (rows, keyed) => call.emitAll(declared.body(rows, keyed)),
    timers(rows, keyed) {
      if (!declared.onTimer) throw new TypeError("a timer fired, but the function has no `onTimer`");
      for (const row of rows) call.emitAll(declared.onTimer(new Date(row.expiry as number), keyed));
    },
  };
  return (groups) => {
    groups.values.forEach((values, i) => call.stores[i].begin(values));
    const row = rowOf[groups.phase] ?? parseColumns("");
    const keys = decodeColumns(keyRow, groups.keys);
    const rows = decodeRows(row, groups.rows);
    const offsets = numbersOf(groups.offsets);
    return call.forEach(groups.keys.rows, keys.faults, (i) => {
      const key = keys.values.map((column) => column[i]);
      const own = groups.more ? allPages(row, rows) : checked(rows, offsets[i], offsets[i + 1]);
      handlers[groups.phase](own, { key, state, timers, params });
    });
  };
}
