/** The web's globals that libraries most often expect, and that QuickJS lacks. */

import random from "wasi:random/random@0.2.12";
import host from "wasmill:abi/host@1.0.0";
import type { Level } from "./abi";
import { decodeByteString, decodeText, encodeText, toByteString } from "./utf8";

let isRunning = false;
const early: [Level, string][] = [];

/** JSON, with a form for the column values that JSON lacks. */
export function toJson(value: unknown): string | undefined {
  return JSON.stringify(value, (_, part: unknown) => {
    if (typeof part === "bigint") return Number.isSafeInteger(Number(part)) ? Number(part) : `${part}`;
    if (part instanceof Map) return Object.fromEntries(part) as unknown;
    return part instanceof Uint8Array ? part.toBase64() : part;
  });
}

export function show(value: unknown): string {
  try {
    const isData = typeof value === "object" && !(value instanceof Error);
    return (isData ? toJson(value) : undefined) ?? String(value);
  } catch {
    return Object.prototype.toString.call(value);
  }
}

const writer =
  (level: Level) =>
  (...parts: unknown[]): void => {
    const line = parts.map(show).join(" ").toWellFormed();
    // There is no host while the component is being built.
    if (isRunning) host.log(level, line);
    else early.push([level, line]);
  };

function getRandomValues<T extends ArrayBufferView>(array: T): T {
  const bytes = random.getRandomBytes(BigInt(array.byteLength));
  new Uint8Array(array.buffer, array.byteOffset, array.byteLength).set(bytes);
  return array;
}

function randomUUID(): string {
  const bytes = getRandomValues(new Uint8Array(16));
  bytes[6] = (bytes[6] & 0x0f) | 0x40;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  const hex = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
  return hex.replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

const globals = {
  console: {
    debug: writer("debug"),
    log: writer("info"),
    info: writer("info"),
    warn: writer("warn"),
    error: writer("error"),
  },
  crypto: { getRandomValues, randomUUID },
  TextEncoder: class {
    readonly encoding = "utf-8";
    encode(text = ""): Uint8Array {
      return encodeText(text);
    }
  },
  TextDecoder: class {
    readonly encoding = "utf-8";
    readonly fatal: boolean;
    constructor(label = "utf-8", options: { fatal?: boolean } = {}) {
      if (!/^utf-?8$/i.test(label)) throw new RangeError(`cannot decode ${label}, only UTF-8`);
      this.fatal = options.fatal ?? false;
    }
    decode(data: ArrayBuffer | ArrayBufferView = new ArrayBuffer(0)): string {
      const bytes = ArrayBuffer.isView(data)
        ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength)
        : new Uint8Array(data);
      const text = this.fatal ? decodeByteString(toByteString(bytes)) : decodeText(bytes);
      return text.replace(/^\ufeff/, "");
    }
  },
};
export type Globals = typeof globals;
Object.assign(globalThis, globals);

const storedRandom = Math.random;
const pool = new Uint32Array(512);
let drawn = pool.length;

// Replaced before any library can keep a reference to the one whose state every instance shares.
Math.random = () => {
  if (!isRunning) return storedRandom();
  if (drawn === pool.length) {
    getRandomValues(pool);
    drawn = 0;
  }
  return (pool[drawn++] * 2 ** 21 + (pool[drawn++] >>> 11)) / 2 ** 53;
};

export function connectToHost(): void {
  isRunning = true;
  for (const [level, line] of early.splice(0)) host.log(level, line);
}
