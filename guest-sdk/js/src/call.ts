/** One call from the host: what its items emit, write and fail with. */

import host from "wasmill:abi/host@1.0.0";
import type { Outcome, OwnedRows, Writes } from "./abi";
import { checked, decodeRows, numbersOf, type Values } from "./decode";
import { NO_ROWS, Rows } from "./encode";
import { failureOf, Unfit } from "./errors";
import type { Part, Variable } from "./state";
import { Type } from "./types";

const [PUT, REMOVE, CLEAR] = [0, 1, 2];

/** Reused from call to call. */
export class Call {
  item = 0;
  readonly stores: Store[] = [];
  private readonly output: Rows;
  private failures: Outcome["failures"] = [];

  constructor(output: Type) {
    this.output = new Rows(output);
  }

  emit(row: unknown): void {
    this.output.add(this.item, row);
    if (this.output.isFull) host.flush({ output: this.output.take(), writes: [] });
  }

  emitAll(rows: unknown): void {
    for (const row of (rows ?? []) as Iterable<unknown>) this.emit(row);
  }

  /** Runs `work` for each item, as far as the first that is worth trying again. */
  forEach(count: number, faults: Map<number, string>, work: (item: number) => void): Outcome {
    let handled = 0;
    while (handled < count) {
      const item = (this.item = handled++);
      try {
        if (faults.size > 0 && faults.has(item)) throw new Unfit(faults.get(item));
        work(item);
      } catch (thrown) {
        const error = failureOf(thrown);
        this.failures.push({ item, error });
        if (error.retryable) break;
      }
    }
    const writes = this.stores.flatMap((store) => store.takeWrites());
    return { handled, effects: { output: this.output.take(), writes }, failures: this.failures.splice(0) };
  }
}

const nullsFor = (part: Part): Values => Object.fromEntries(part.row.names.map((name) => [name, null]));

/** The guest's side of one state variable: the call's values, and writes not yet flushed. */
export class Store {
  private readonly key: Part;
  private readonly value: Part;
  private readonly entry: Type;
  private readonly pending: Rows;
  private readonly wanted: Rows;
  private operations: number[] = [];
  /** By item. A value that could not be read is an `Unfit`. */
  private values: unknown[] = [];

  constructor(
    private readonly call: Call,
    private readonly number: number,
    { key, value }: Variable,
  ) {
    this.key = key;
    this.value = value;
    this.entry = new Type("STRUCT", {
      names: [...key.row.names, ...value.row.names],
      children: [...key.row.children, ...value.row.children],
    });
    this.pending = new Rows(this.entry);
    this.wanted = new Rows(key.row);
  }

  begin({ data, owners }: OwnedRows): void {
    const { values, faults } = decodeRows(this.value.row, data);
    this.values = [];
    numbersOf(owners).forEach((item, i) => {
      this.values[item] = faults.has(i) ? new Unfit(faults.get(i)) : this.value.fromRow(values[i]);
    });
  }

  getValue(): unknown {
    const value = this.values[this.call.item];
    if (value instanceof Unfit) throw value;
    return value;
  }

  setValue(value: unknown): void {
    this.write(PUT, this.value.toRow(value));
    this.values[this.call.item] = value;
  }

  put(key: unknown, value: unknown): void {
    this.write(PUT, { ...this.value.toRow(value), ...this.key.toRow(key) });
  }

  remove(key: unknown): void {
    this.write(REMOVE, { ...nullsFor(this.value), ...this.key.toRow(key) });
  }

  clear(): void {
    this.write(CLEAR, { ...nullsFor(this.key), ...nullsFor(this.value) });
    this.values[this.call.item] = undefined;
  }

  private write(operation: number, row: Values): void {
    this.pending.add(this.call.item, row);
    this.operations.push(operation);
    if (this.pending.isFull) this.flush();
  }

  takeWrites(): Writes[] {
    if (this.operations.length === 0) return [];
    const operations = Uint8Array.from(this.operations.splice(0));
    return [{ variable: this.number, operations, rows: this.pending.take() }];
  }

  private flush(): void {
    host.flush({ output: NO_ROWS, writes: this.takeWrites() });
  }

  /** Lets the host's next answer include what this key has written. */
  private showWrites(): void {
    if (this.pending.lastOwner === this.call.item) this.flush();
  }

  lookup(key: unknown): unknown {
    this.showWrites();
    this.wanted.add(0, this.key.toRow(key));
    const found = host.lookup(this.call.item, this.number, this.wanted.take().data);
    if (!found) return undefined;
    const [row] = checked(decodeRows(this.value.row, found));
    return this.value.fromRow(row);
  }

  *scan(): Generator<[unknown, unknown]> {
    this.showWrites();
    const item = this.call.item;
    let cursor: Uint8Array = new Uint8Array(0);
    do {
      const page = host.read(item, this.number, cursor);
      for (const row of checked(decodeRows(this.entry, page.rows))) {
        yield [this.key.fromRow(row), this.value.fromRow(row)];
      }
      cursor = page.next;
    } while (cursor.length > 0);
  }
}
