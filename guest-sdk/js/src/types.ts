/** Column types: the builders in `t`, how each holds its values, and Spark's DDL. */

/** A TIMESTAMP. It is a `Date` that also keeps the microseconds within its millisecond. */
export class Timestamp extends Date {
  microseconds = 0;
}

type Numbers = Int8Array | Int16Array | Int32Array | BigInt64Array | Float32Array | Float64Array;

/** A type whose values are stored as numbers of one width. */
export interface Fixed {
  array: { new (buffer: ArrayBuffer, offset: number, length: number): Numbers } & {
    from(values: never[]): Numbers;
  };
  /** What takes the slot of a NULL. */
  blank: number | bigint;
  /** Throws if JavaScript cannot hold the value. */
  read?(stored: never): unknown;
  /** `undefined` if the value does not fit. */
  write(value: unknown): number | bigint | undefined;
}

export class Type<T = unknown> {
  /** Exists only for the compiler. */
  declare readonly value: T;
  isNullable = false;
  fixed?: Fixed;
  children: Type[] = [];
  names: string[] = [];
  precision = 0;
  scale = 0;

  constructor(
    readonly kind: string,
    details: Partial<Type<T>> = {},
  ) {
    Object.assign(this, details);
  }

  /** Without this, a NULL in the input fails its row. */
  nullable(): Type<T | null> {
    return new Type<T | null>(this.kind, { ...this, isNullable: true });
  }

  ddl(): string {
    if (this.kind === "STRUCT") return `STRUCT<${this.columns(": ")}>`;
    if (this.kind === "DECIMAL") return `DECIMAL(${this.precision},${this.scale})`;
    const inner = this.children.map((child) => child.ddl()).join(",");
    return inner ? `${this.kind}<${inner}>` : this.kind;
  }

  columns(between = " "): string {
    const quote = (name: string) => (/^\w+$/.test(name) ? name : `\`${name.replaceAll("`", "``")}\``);
    return this.children.map((child, i) => quote(this.names[i]) + between + child.ddl()).join(", ");
  }
}

/** Columns by name. */
export type Shape = Record<string, Type>;
/** The object for a row of these columns. */
export type Row<S extends Shape> = { [Name in keyof S]: S[Name]["value"] };

const DAY_MS = 86_400_000;

function integer(kind: string, array: Fixed["array"], bits: number): Type<number> {
  const limit = 2 ** (bits - 1);
  const write = (value: unknown) => {
    const number = typeof value === "bigint" ? Number(value) : (value as number);
    return Number.isInteger(number) && number >= -limit && number < limit ? number : undefined;
  };
  return new Type(kind, { fixed: { array, blank: 0, write } });
}

function float(kind: string, array: Fixed["array"]): Type<number> {
  const write = (value: unknown) => (typeof value === "number" ? value : undefined);
  return new Type(kind, { fixed: { array, blank: 0, write } });
}

function writeLong(value: unknown): bigint | undefined {
  if (typeof value === "bigint") return BigInt.asIntN(64, value) === value ? value : undefined;
  return Number.isSafeInteger(value) ? BigInt(value as number) : undefined;
}

function long<T>(kind: string, read?: (stored: bigint) => T, write = writeLong): Type<T> {
  return new Type(kind, { fixed: { array: BigInt64Array, blank: 0n, read, write } });
}

function readSafeInteger(stored: bigint): number {
  if (Number.isSafeInteger(Number(stored))) return Number(stored);
  throw new RangeError(`${stored} is too large for a number; use t.bigint`);
}

const millisOf = (value: unknown) => (value instanceof Date ? value.getTime() : NaN);

function valid<D extends Date>(date: D): D {
  if (Number.isNaN(date.getTime())) throw new RangeError("it is outside the range of a Date");
  return date;
}

function readTimestamp(micros: bigint): Date {
  const rest = ((micros % 1000n) + 1000n) % 1000n;
  const time = valid(new Timestamp(Number((micros - rest) / 1000n)));
  time.microseconds = Number(rest);
  return time;
}

function writeTimestamp(value: unknown): bigint | undefined {
  const rest = value instanceof Timestamp ? value.microseconds : 0;
  return Number.isNaN(millisOf(value)) ? undefined : BigInt(millisOf(value)) * 1000n + BigInt(rest);
}

const LEAVES = {
  boolean: new Type<boolean>("BOOLEAN"),
  tinyint: integer("TINYINT", Int8Array, 8),
  smallint: integer("SMALLINT", Int16Array, 16),
  int: integer("INT", Int32Array, 32),
  bigint: long<bigint>("BIGINT"),
  /** A BIGINT as a `number`. A value past 2^53 fails its row. */
  safeInteger: long("BIGINT", readSafeInteger),
  float: float("FLOAT", Float32Array),
  double: float("DOUBLE", Float64Array),
  string: new Type<string>("STRING"),
  binary: new Type<Uint8Array>("BINARY"),
  /** Midnight in UTC. */
  date: new Type<Date>("DATE", {
    fixed: {
      array: Int32Array,
      blank: 0,
      read: (days: number) => valid(new Date(days * DAY_MS)),
      write: (value) => (Number.isNaN(millisOf(value)) ? undefined : Math.floor(millisOf(value) / DAY_MS)),
    },
  }),
  timestamp: long("TIMESTAMP", readTimestamp, writeTimestamp),
  /** The wall-clock time, in a Date's UTC fields. */
  timestampNtz: long("TIMESTAMP_NTZ", readTimestamp, writeTimestamp),
  /** Microseconds. */
  dayTimeInterval: long<bigint>("INTERVAL DAY TO SECOND"),
  /** Months. */
  yearMonthInterval: integer("INTERVAL YEAR TO MONTH", Int32Array, 32),
};

function checked<T extends Type>(type: T, place: string): T {
  if (type instanceof Type) return type;
  throw new TypeError(`${place} is not a column type; use one from \`t\`, such as t.string`);
}

export const t = {
  ...LEAVES,
  /** Text such as "12.50", since a number would lose digits. A number is accepted as output. */
  decimal: (precision: number, scale: number) => new Type<string>("DECIMAL", { precision, scale }),
  array: <T>(element: Type<T>) => new Type<T[]>("ARRAY", { children: [checked(element, "an element")] }),
  map: <K, V>(key: Type<K>, value: Type<V>) =>
    new Type<Map<K, V>>("MAP", { children: [checked(key, "a key"), checked(value, "a value")] }),
  struct: <S extends Shape>(fields: S) =>
    structOf(Object.entries(fields).map(([name, type]) => [name, checked(type, `\`${name}\``)])) as Type<Row<S>>,
};

function structOf(fields: [string, Type][]): Type {
  return new Type("STRUCT", { names: fields.map(([name]) => name), children: fields.map(([, type]) => type) });
}

const TOKEN = /`(?:[^`]|``)*`|INTERVAL (?:DAY TO SECOND|YEAR TO MONTH)|[^\s`<>(),:]+|\S/g;

/** The row for the host's canonical DDL. */
export function parseColumns(ddl: string): Type {
  const tokens = (ddl.match(TOKEN) ?? []).reverse();
  const next = () => tokens.pop() ?? "";
  const eat = (symbol: string) => tokens.at(-1) === symbol && Boolean(next());
  const until = <T>(end: string, item: () => T) => {
    const items: T[] = [];
    while (tokens.length > 0 && !eat(end)) {
      items.push(item());
      eat(",");
    }
    return items;
  };
  const field = (): [string, Type] => {
    const name = next();
    eat(":");
    return [name.startsWith("`") ? name.slice(1, -1).replaceAll("``", "`") : name, type().nullable()];
  };
  const type = (): Type => {
    const kind = next();
    if (eat("(")) return t.decimal(...(until(")", () => Number(next())) as [number, number]));
    if (!eat("<")) return Object.values(LEAVES).find((leaf) => leaf.kind === kind) ?? new Type(kind);
    if (kind === "STRUCT") return structOf(until(">", field));
    return new Type(kind, { children: until(">", () => type().nullable()) });
  };
  return structOf(until("", field));
}
