/** The ways to declare a function. Each infers its callback's types from the columns. */

import type { FunctionKind } from "./abi";
import type { Timers, Variable } from "./state";
import { type Row, type Shape, t, type Type } from "./types";

export interface Param<T = unknown> {
  typeName: string;
  /** `undefined` if the param is required. */
  fallback?: T;
}

interface ParamOf<T> {
  (): Param<T>;
  (fallback: T): Param<T>;
  (fallback: null): Param<T | null>;
}

const paramOf = <T>(typeName: string) => ((fallback?: T) => ({ typeName, fallback })) as ParamOf<T>;

/** A query's `params`. One without a default is required. */
export const param = {
  string: paramOf<string>("string"),
  integer: paramOf<number>("integer"),
  number: paramOf<number>("number"),
  boolean: paramOf<boolean>("boolean"),
  json: paramOf<unknown>("json"),
};

type Params = Record<string, Param>;
type Given<P extends Params> = { [Name in keyof P]: P[Name] extends Param<infer T> ? T : never };
type Variables = Record<string, Variable>;
type Emitted<O extends Shape> = Iterable<Row<O>> | void;

interface Common<P extends Params> {
  doc?: string;
  params?: P;
}

interface Transform<I extends Shape, O extends Shape, P extends Params> extends Common<P> {
  input: I;
  output: O;
}

interface Sink<I extends Shape, P extends Params> extends Common<P> {
  /** Without it, a row has every column. */
  input?: I;
  /** Comes before a partition's rows in each batch. `false` skips them. */
  open?(params: Given<P>): boolean | void;
  /** Comes after those rows, with the error if the batch failed. */
  close?(error: string | null, params: Given<P>): void;
}

/** The values of the query's `key` columns, in its order. */
export type Key = unknown[];

/** What a stateful function's handler works on. */
export interface Keyed<S extends Variables = Variables, P extends Params = Params> {
  key: Key;
  state: { [Name in keyof S]: ReturnType<S[Name]["bind"]> };
  timers: Timers;
  params: Given<P>;
}

interface Stateful<I extends Shape, O extends Shape, P extends Params, S extends Variables, N extends Shape>
  extends Transform<I, O, P> {
  state?: S;
  /** The columns, besides the key, that `onInitial` reads from the step's `initialState`. */
  initial?: N;
  onInitial?(row: Row<N>, keyed: Keyed<S, P>): void;
  /** Called once for each key that has rows in a batch. They can be gone through once. */
  onRows(this: void, rows: IterableIterator<Row<I>>, keyed: Keyed<S, P>): Emitted<NoInfer<O>>;
  onTimer?(expiry: Date, keyed: Keyed<S, P>): Emitted<NoInfer<O>>;
}

export type Callback = (...values: unknown[]) => unknown;

/** A declared function, with its types erased. */
export class Declared {
  readonly doc: string = "";
  readonly params: Params = {};
  readonly state: Variables = {};
  readonly input?: Type;
  readonly initial?: Type;
  readonly output: Type;
  readonly open?: Callback;
  readonly close?: Callback;
  readonly onInitial?: Callback;
  readonly onTimer?: Callback;

  constructor(
    readonly kind: FunctionKind,
    spec: object & { input?: Shape; output?: Shape; initial?: Shape },
    readonly body: Callback,
  ) {
    Object.assign(this, spec);
    this.input = spec.input && t.struct(spec.input);
    this.initial = spec.initial && t.struct(spec.initial);
    this.output = t.struct(spec.output ?? {});
    if (typeof body !== "function") throw new TypeError(`a ${kind} function lacks its callback`);
    if (!this.initial !== !this.onInitial) throw new TypeError("give both `initial` and `onInitial`, or neither");
    for (const callback of [body, ...Object.values(spec)] as unknown[]) {
      if (typeof callback === "function" && callback.constructor.name.startsWith("Async")) {
        throw new TypeError(`a ${kind} function is async, but nothing awaits it; make it synchronous`);
      }
    }
  }
}

/** A function for SQL. Where an argument that is not nullable is NULL, so is the result. */
export function scalar<const A extends readonly Type[], R>(
  spec: { doc?: string; args: A; returns: Type<R> },
  body: (...values: { -readonly [I in keyof A]: A[I]["value"] }) => NoInfer<R>,
): Declared {
  const input = Object.fromEntries(spec.args.map((type, i) => [`arg${i + 1}`, type]));
  const output = { result: spec.returns.nullable() };
  return new Declared("scalar", { ...spec, input, output }, body as Callback);
}

/** One row for each row. */
export function map<I extends Shape, O extends Shape, P extends Params>(
  spec: Transform<I, O, P>,
  body: (row: Row<I>, params: Given<P>) => Row<NoInfer<O>>,
): Declared {
  return new Declared("map", spec, body as Callback);
}

/** Any number of rows for each row, from a generator or in an array. */
export function flatMap<I extends Shape, O extends Shape, P extends Params>(
  spec: Transform<I, O, P>,
  body: (row: Row<I>, params: Given<P>) => Emitted<NoInfer<O>>,
): Declared {
  return new Declared("flat-map", spec, body as Callback);
}

/** A sink that is given a row at a time. */
export function foreach<I extends Shape, P extends Params>(
  spec: Sink<I, P>,
  body: (row: Row<I>, params: Given<P>) => void,
): Declared {
  return new Declared("foreach", spec, body as Callback);
}

/** A sink that is given many rows at once. A batch may arrive in several such arrays. */
export function foreachBatch<I extends Shape, P extends Params>(
  spec: Sink<I, P>,
  body: (rows: Row<I>[], params: Given<P>) => void,
): Declared {
  return new Declared("foreach-batch", spec, body as Callback);
}

/** A function for `transformWithState`. */
export function stateful<I extends Shape, O extends Shape, P extends Params, S extends Variables, N extends Shape>(
  spec: Stateful<I, O, P, S, N>,
): Declared {
  return new Declared("stateful", spec, spec.onRows as Callback);
}
