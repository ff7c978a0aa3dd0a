/** State variables and timers. Each acts on the key whose handler is running. */

import type { StateKind } from "./abi";
import type { Store } from "./call";
import type { Values } from "./decode";
import { type Row, type Shape, t, Type } from "./types";

/** Columns, whose value is an object, or one type, whose value stands alone. */
type Layout = Shape | Type;
type Of<L extends Layout> = L extends Type<infer T> ? T : L extends Shape ? Row<L> : never;

interface Options {
  /** How long state lives after its last write. A function is given the params. */
  ttlMs?: number | ((params: Record<string, unknown>) => number);
}

/** One value for each key. */
export interface ValueState<T> {
  get(): T | undefined;
  /** Stores the value and restarts its TTL. Changing what `get` gave stores nothing. */
  set(value: T): void;
  clear(): void;
}

/** A list for each key. It is read in pages, and appending does not read it. */
export interface ListState<T> extends Iterable<T> {
  push(element: T): void;
  replace(elements: Iterable<T>): void;
  clear(): void;
}

/** A map for each key, read by entry or in pages, in no particular order. */
export interface MapState<K, V> extends Iterable<[K, V]> {
  get(key: K): V | undefined;
  has(key: K): boolean;
  set(key: K, value: V): void;
  delete(key: K): void;
  clear(): void;
}

/** The key's timers, on the clock that the step's `timeMode` names. A number is milliseconds. */
export interface Timers extends Iterable<Date> {
  register(expiry: Date | number): void;
  delete(expiry: Date | number): void;
  clear(): void;
}

/** A map's key, or a value: its columns, and how its form for the user becomes a row. */
export class Part {
  readonly row: Type;
  private readonly alone?: string;

  constructor(layout: Layout, name: string) {
    this.alone = layout instanceof Type ? name : undefined;
    this.row = t.struct(layout instanceof Type ? { [name]: layout } : layout);
  }

  toRow(value: unknown): Values {
    return this.alone === undefined ? (value as Values) : { [this.alone]: value };
  }

  fromRow(row: Values): unknown {
    if (this.alone !== undefined) return row[this.alone];
    return Object.fromEntries(this.row.names.map((name) => [name, row[name]]));
  }
}

export interface Variable<Handle = unknown> extends Options {
  kind: StateKind;
  key: Part;
  value: Part;
  bind(store: Store): Handle;
}

const NO_COLUMNS = new Part({}, "");

export function valueState<L extends Layout>(value: L, options?: Options): Variable<ValueState<Of<L>>> {
  const bind = (store: Store): ValueState<Of<L>> => ({
    get: () => store.getValue() as Of<L> | undefined,
    set: (next) => store.setValue(next),
    clear: () => store.clear(),
  });
  return { ...options, kind: "value", key: NO_COLUMNS, value: new Part(value, "value"), bind };
}

export function listState<L extends Layout>(element: L, options?: Options): Variable<ListState<Of<L>>> {
  const bind = (store: Store): ListState<Of<L>> => ({
    [Symbol.iterator]: () => store.scan().map(([, value]) => value as Of<L>),
    push: (value) => store.put({}, value),
    replace(elements) {
      // `elements` may be reading this very list.
      const kept = [...elements];
      store.clear();
      for (const value of kept) store.put({}, value);
    },
    clear: () => store.clear(),
  });
  return { ...options, kind: "list", key: NO_COLUMNS, value: new Part(element, "value"), bind };
}

export function mapState<K extends Layout, V extends Layout>(
  key: K,
  value: V,
  options?: Options,
): Variable<MapState<Of<K>, Of<V>>> {
  const bind = (store: Store): MapState<Of<K>, Of<V>> => ({
    [Symbol.iterator]: () => store.scan() as Iterator<[Of<K>, Of<V>]>,
    get: (wanted) => store.lookup(wanted) as Of<V> | undefined,
    has: (wanted) => store.lookup(wanted) !== undefined,
    set: (entry, next) => store.put(entry, next),
    delete: (entry) => store.remove(entry),
    clear: () => store.clear(),
  });
  return { ...options, kind: "map", key: new Part(key, "key"), value: new Part(value, "value"), bind };
}

export const TIMERS: Variable<Timers> = {
  kind: "map",
  key: new Part(t.safeInteger, "expiry"),
  value: NO_COLUMNS,
  bind: (store) => ({
    [Symbol.iterator]: () => store.scan().map(([expiry]) => new Date(expiry as number)),
    register: (expiry) => store.put(Math.floor(Number(expiry)), {}),
    delete: (expiry) => store.remove(Math.floor(Number(expiry))),
    clear: () => store.clear(),
  }),
};
