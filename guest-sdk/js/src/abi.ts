/** The records of wit/wasmill.wit, as componentize-qjs presents them. */

export interface Table {
  rows: number;
  buffers: Uint8Array[];
}

export interface OwnedRows {
  data: Table;
  owners: Uint8Array;
}

export type FunctionKind = "scalar" | "map" | "flat-map" | "foreach" | "foreach-batch" | "stateful";
export type StateKind = "value" | "list" | "map";
export type Level = "debug" | "info" | "warn" | "error";
export type Pairs = [string, string][];

export interface Signature {
  kind: FunctionKind;
  input: string;
  output: string;
  state: { name: string; kind: StateKind; key: string; value: string; ttlMs: bigint }[];
  initial: string | null;
}

export interface FunctionInfo {
  name: string;
  doc: string;
  params: { name: string; typeName: string; required: boolean }[];
  signature: Signature;
  extras: Pairs;
}

export interface Context {
  queryId: string;
  partition: number;
  input: string;
  key: string;
}

export interface Moment {
  batchId: bigint;
  timeMs: bigint;
  watermarkMs: bigint | null;
}

export interface Failure {
  message: string;
  retryable: boolean;
}

export interface Writes {
  variable: number;
  operations: Uint8Array;
  rows: OwnedRows;
}

export interface Effects {
  output: OwnedRows;
  writes: Writes[];
}

export interface Outcome {
  handled: number;
  effects: Effects;
  failures: { item: number; error: Failure }[];
}

export interface Groups {
  phase: "initial" | "input" | "timers";
  keys: Table;
  offsets: Uint8Array;
  rows: Table;
  more: boolean;
  values: OwnedRows[];
}

export interface Response {
  status: number;
  headers: Pairs;
  body: Uint8Array;
}

export interface Host {
  log(level: Level, message: string): void;
  fetch(request: { method: string; url: string; headers: Pairs; body: Uint8Array }): Response;
  flush(effects: Effects): void;
  nextRows(): Table | null;
  read(item: number, variable: number, cursor: Uint8Array): { rows: Table; next: Uint8Array };
  lookup(item: number, variable: number, key: Table): Table | null;
}
