/** Values to Arrow buffers. Each is checked as it is added, so a bad one fails only its own row. */

import type { OwnedRows, Table } from "./abi";
import type { Values } from "./decode";
import { Unfit } from "./errors";
import { show } from "./globals";
import type { Type } from "./types";
import { encodeByteString, fromByteString, toByteString } from "./utf8";

const PAGE_ROWS = 4096;
const EMPTY = new Uint8Array(0);
export const NO_ROWS: OwnedRows = { data: { rows: 0, buffers: [] }, owners: EMPTY };

const bytesOf = (numbers: ArrayBufferView) => new Uint8Array(numbers.buffer);

/** Rows on their way to the host, each with the item that owns it. */
export class Rows {
  private readonly root: Column;
  private owners: number[] = [];

  constructor(row: Type) {
    this.root = new Column(row, "");
  }

  get isFull(): boolean {
    return this.owners.length >= PAGE_ROWS;
  }

  get lastOwner(): number | undefined {
    return this.owners.at(-1);
  }

  add(owner: number, row: unknown): void {
    try {
      this.root.addFields(row);
    } catch (error) {
      this.root.truncate(this.owners.length);
      throw error;
    }
    this.owners.push(owner);
  }

  take(): OwnedRows {
    const data: Table = { rows: this.owners.length, buffers: [] };
    for (const child of this.root.children) child.write(data.buffers);
    const owners = bytesOf(Int32Array.from(this.owners));
    this.root.truncate(0);
    this.owners = [];
    return { data, owners };
  }
}

class Column {
  readonly children: Column[];
  /** For each value: its number, its text, where its elements end, or nothing of use. */
  private readonly slots: unknown[] = [];
  private readonly nulls: number[] = [];
  /** Gives the slot for a value that is not NULL, or `undefined` if it does not fit. */
  private readonly convert: (value: unknown) => unknown;

  constructor(
    private readonly type: Type,
    private readonly path: string,
  ) {
    const pathOf = (i: number) => (type.kind !== "STRUCT" ? `${path}[]` : (path && `${path}.`) + type.names[i]);
    this.children = type.children.map((child, i) => new Column(child, pathOf(i)));
    this.convert = this.converter();
  }

  private converter(): (value: unknown) => unknown {
    const { type, children } = this;
    switch (type.kind) {
      case "BOOLEAN":
        return (value) => (typeof value === "boolean" ? value : undefined);
      case "STRING":
        return (value) => (typeof value === "string" ? value : undefined);
      case "BINARY":
        return (value) => (value instanceof Uint8Array ? toByteString(value) : undefined);
      case "DECIMAL":
        return (value) => unscaled(String(value), type);
      case "STRUCT":
        return (value) => this.addFields(value);
      case "ARRAY":
        return (value) => {
          if (!Array.isArray(value)) return undefined;
          for (const element of value) children[0].add(element);
          return children[0].slots.length;
        };
      case "MAP":
        return (value) => {
          if (!(value instanceof Map) || value.has(null) || value.has(undefined)) return undefined;
          for (const [key, entry] of value) {
            children[0].add(key);
            children[1].add(entry);
          }
          return children[0].slots.length;
        };
      default:
        return (value) => type.fixed?.write(value);
    }
  }

  addFields(row: unknown): true {
    if (typeof row !== "object" || row === null) throw this.unfit(row);
    const { children, type } = this;
    for (let i = 0; i < children.length; i++) {
      const value = (row as Values)[type.names[i]];
      // A missing property is most often a misspelt one.
      if (value === undefined && !type.children[i].isNullable) throw children[i].unfit(value);
      children[i].add(value);
    }
    return true;
  }

  private add(value: unknown): void {
    const slot = value === null || value === undefined ? this.addNull() : this.convert(value);
    if (slot === undefined) throw this.unfit(value);
    this.slots.push(slot);
  }

  private addNull(): unknown {
    this.nulls.push(this.slots.length);
    if (this.type.kind === "STRUCT") for (const child of this.children) child.add(null);
    if (this.children.length > 0) return this.children[0].slots.length;
    return this.type.fixed?.blank ?? (this.type.kind === "DECIMAL" ? 0n : "");
  }

  private unfit(value: unknown): Unfit {
    const place = this.path ? `\`${this.path}\`` : "the row";
    return new Unfit(`${place} is ${this.type.ddl()} and cannot hold ${show(value).slice(0, 80)} (${typeof value})`);
  }

  truncate(length: number): void {
    this.slots.length = Math.min(length, this.slots.length);
    while ((this.nulls.at(-1) ?? -1) >= length) this.nulls.pop();
    const inner = this.type.kind === "STRUCT" ? length : ((this.slots.at(-1) as number | undefined) ?? 0);
    for (const child of this.children) child.truncate(inner);
  }

  write(buffers: Uint8Array[]): void {
    const { slots, nulls, type } = this;
    const validity = new Uint8Array(nulls.length > 0 ? (slots.length + 7) >> 3 : 0).fill(0xff);
    for (const i of nulls) validity[i >> 3] ^= 1 << (i & 7);
    buffers.push(validity);
    if (type.fixed) {
      buffers.push(bytesOf(type.fixed.array.from(slots as never[])));
    } else if (type.kind === "BOOLEAN") {
      const bits = new Uint8Array((slots.length + 7) >> 3);
      slots.forEach((slot, i) => (bits[i >> 3] |= Number(slot === true) << (i & 7)));
      buffers.push(bits);
    } else if (type.kind === "DECIMAL") {
      buffers.push(bytesOf(BigInt64Array.from((slots as bigint[]).flatMap((whole) => [whole, whole >> 64n]))));
    } else if (type.kind === "STRING" || type.kind === "BINARY") {
      buffers.push(...variable(slots as string[], type.kind === "STRING"));
    } else if (type.kind !== "STRUCT") {
      buffers.push(bytesOf(Int32Array.from([0, ...(slots as number[])])));
    }
    for (const child of this.children) child.write(buffers);
  }
}

/** The offsets and the bytes of texts, or of byte strings. */
function variable(values: string[], isText: boolean): Uint8Array[] {
  const whole = values.join("");
  if (isText && encodeByteString(whole).length !== whole.length) {
    return variable(values.map(encodeByteString), false);
  }
  const offsets = new Int32Array(values.length + 1);
  for (let i = 0, end = 0; i < values.length; i++) offsets[i + 1] = end += values[i].length;
  return [bytesOf(offsets), fromByteString(whole)];
}

const DECIMAL = /^([+-]?)(?=\.?\d)(\d*)\.?(\d*)(?:e([+-]?\d{1,3}))?$/i;

/** The number times 10^scale, rounded half away from zero. */
function unscaled(text: string, { precision, scale }: Type): bigint | undefined {
  const parts = DECIMAL.exec(text);
  if (!parts) return undefined;
  const [, sign, whole, fraction, exponent = "0"] = parts;
  const shift = scale + Number(exponent) - fraction.length;
  const [digits, factor] = [BigInt(whole + fraction), 10n ** BigInt(Math.abs(shift))];
  const size = shift >= 0 ? digits * factor : (digits + factor / 2n) / factor;
  if (size >= 10n ** BigInt(precision)) return undefined;
  return sign === "-" ? -size : size;
}
