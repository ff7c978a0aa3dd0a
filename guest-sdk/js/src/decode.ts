/**
 * Arrow buffers to values, a whole column at a time. A value that cannot be read is a *fault* of
 * its row. It is reported beside the values rather than thrown, so that the other rows go on.
 */

import type { Table } from "./abi";
import { Unfit } from "./errors";
import type { Fixed, Type } from "./types";
import { decodeByteString, toByteString } from "./utf8";

export interface Decoded<T = unknown> {
  values: T[];
  faults: Map<number, string>;
}

export type Values = Record<string, unknown>;

export const numbersOf = (bytes: Uint8Array, count = bytes.length / 4): Int32Array =>
  new Int32Array(bytes.buffer, bytes.byteOffset, count);

/** An array for each of the row's columns. */
export function decodeColumns(row: Type, table: Table): Decoded<unknown[]> {
  return new Decoder(table.buffers).columns(row, "", table.rows);
}

export function decodeRows(row: Type, table: Table): Decoded<Values> {
  return new Decoder(table.buffers).struct(row, "", table.rows);
}

/** The rows in a range, throwing on reaching one that could not be read. */
export function* checked<T>({ values, faults }: Decoded<T>, start = 0, end = values.length): Generator<T> {
  for (let i = start; i < end; i++) {
    const fault = faults.get(i);
    if (fault !== undefined) throw new Unfit(fault);
    yield values[i];
  }
}

const isSet = (bits: Uint8Array, i: number) => ((bits[i >> 3] >> (i & 7)) & 1) === 1;

function generate<T>(count: number, value: (i: number) => T): T[] {
  const values: T[] = [];
  for (let i = 0; i < count; i++) values.push(value(i));
  return values;
}

class Decoder {
  private used = 0;

  constructor(private readonly buffers: Uint8Array[]) {}

  private next(): Uint8Array {
    return this.buffers[this.used++];
  }

  columns(type: Type, path: string, count: number): Decoded<unknown[]> {
    const faults = new Map<number, string>();
    const values = type.children.map((child, i) => {
      if (count === 0) return [];
      const column = this.column(child, path + type.names[i], count);
      for (const [row, fault] of column.faults) if (!faults.has(row)) faults.set(row, fault);
      return column.values;
    });
    return { values, faults };
  }

  struct(type: Type, path: string, count: number): Decoded<Values> {
    const { values: columns, faults } = this.columns(type, path, count);
    // Spreading defines the properties, so even a column named `__proto__` is plain data.
    const blank: Values = Object.fromEntries(type.names.map((name) => [name, null]));
    const values = generate(count, () => ({ ...blank }));
    type.names.forEach((name, place) => {
      const column = columns[place];
      for (let i = 0; i < count; i++) values[i][name] = column[i];
    });
    return { values, faults };
  }

  private column(type: Type, path: string, count: number): Decoded {
    const validity = this.next();
    const column = this.slots(type, path, count);
    for (let i = 0; validity.length > 0 && i < count; i++) {
      if (isSet(validity, i)) continue;
      column.values[i] = null;
      if (type.isNullable) column.faults.delete(i);
      else column.faults.set(i, `\`${path}\` is NULL; make its type .nullable(), or filter such rows out`);
    }
    return column;
  }

  private slots(type: Type, path: string, count: number): Decoded {
    if (type.kind === "STRUCT") return this.struct(type, `${path}.`, count);
    const data = this.next();
    if (type.fixed) return fixed(type.fixed, path, data, count);
    const plain = (value: (i: number) => unknown) => ({ values: generate(count, value), faults: new Map() });
    if (type.kind === "BOOLEAN") return plain((i) => isSet(data, i));
    if (type.kind === "DECIMAL") {
      const halves = new BigInt64Array(data.buffer, data.byteOffset, 2 * count);
      return plain((i) => decimal((halves[2 * i + 1] << 64n) | BigInt.asUintN(64, halves[2 * i]), type.scale));
    }
    const offsets = numbersOf(data, count + 1);
    if (type.children.length > 0) return this.collections(type, path, offsets);
    const bytes = this.next().subarray(0, offsets[count]);
    if (type.kind === "BINARY") return plain((i) => bytes.slice(offsets[i], offsets[i + 1]));
    const whole = toByteString(bytes);
    const slice = (i: number) => whole.slice(offsets[i], offsets[i + 1]);
    const isAscii = decodeByteString(whole).length === whole.length;
    return plain(isAscii ? slice : (i) => decodeByteString(slice(i)));
  }

  private collections(type: Type, path: string, offsets: Int32Array): Decoded {
    const count = offsets.length - 1;
    const parts = type.children.map((child) => this.column(child, `${path}[]`, offsets[count]));
    const faults = new Map<number, string>();
    for (const part of parts) {
      for (let i = 0, inner = 0; part.faults.size > 0 && i < count; i++) {
        for (; inner < offsets[i + 1]; inner++) {
          const fault = part.faults.get(inner);
          if (fault !== undefined) faults.set(i, fault);
        }
      }
    }
    const values = generate(count, (i) => {
      const items = parts[0].values.slice(offsets[i], offsets[i + 1]);
      if (type.kind === "ARRAY") return items;
      return new Map(items.map((key, entry) => [key, parts[1].values[offsets[i] + entry]]));
    });
    return { values, faults };
  }
}

function fixed(form: Fixed, path: string, data: Uint8Array, count: number): Decoded {
  const stored = new form.array(data.buffer as ArrayBuffer, data.byteOffset, count);
  const values: unknown[] = Array.prototype.slice.call(stored);
  const faults = new Map<number, string>();
  for (let i = 0; form.read && i < count; i++) {
    try {
      values[i] = form.read(values[i] as never);
    } catch (error) {
      faults.set(i, `cannot read \`${path}\`: ${(error as Error).message}`);
    }
  }
  return { values, faults };
}

function decimal(whole: bigint, scale: number): string {
  const digits = `${whole < 0n ? -whole : whole}`.padStart(scale + 1, "0");
  const point = digits.length - scale;
  return (whole < 0n ? "-" : "") + digits.slice(0, point) + (scale > 0 ? "." : "") + digits.slice(point);
}
