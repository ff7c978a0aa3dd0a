/** The component's exports. `wasmill build` calls `serve` with all that the project exports. */

import type * as abi from "./abi";
import { context } from "./context";
import { Declared } from "./declare";
import type { Values } from "./decode";
import { failureOf } from "./errors";
import { connectToHost } from "./globals";
import { settled, statefulRunner, statelessRunner } from "./runners";

/** Without params, a TTL that depends on them is shown as none. */
function signatureOf(declared: Declared, params?: Values): abi.Signature {
  const state = Object.entries(declared.state).map(([name, { kind, key, value, ttlMs }]) => {
    const ttl = typeof ttlMs === "function" ? params && ttlMs(params) : ttlMs;
    if (ttl !== undefined && !(ttl >= 1 && Number.isSafeInteger(ttl))) {
      throw new RangeError(`the TTL of \`${name}\` is ${ttl}; give a whole number of milliseconds, at least 1`);
    }
    return { name, kind, key: key.row.columns(), value: value.row.columns(), ttlMs: BigInt(ttl ?? 0) };
  });
  return {
    kind: declared.kind,
    input: declared.input?.columns() ?? "",
    output: declared.output.columns(),
    state,
    initial: declared.initial?.columns() ?? null,
  };
}

function describe([name, declared]: [string, Declared]): abi.FunctionInfo {
  const params = Object.entries(declared.params).map(([name, { typeName, fallback }]) => ({
    name,
    typeName,
    required: fallback === undefined,
  }));
  return { name, doc: declared.doc, params, signature: signatureOf(declared), extras: [] };
}

/** Runs the user's code in a call that can fail as a whole. The bindings take what is thrown. */
function attempt<T>(moment: abi.Moment, work: () => T): T {
  context.batchId = Number(moment.batchId);
  context.time = new Date(Number(moment.timeMs));
  context.watermark = moment.watermarkMs === null ? null : new Date(Number(moment.watermarkMs));
  try {
    return work();
  } catch (thrown) {
    throw failureOf(thrown);
  }
}

export function serve(exported: object) {
  const entries = Object.entries(exported).filter((entry): entry is [string, Declared] => entry[1] instanceof Declared);
  const descriptions = entries.map(describe);
  let declared: Declared;
  let params: Values;
  let transform: (rows: abi.Table) => abi.Outcome;
  let process: (groups: abi.Groups) => abi.Outcome;
  return {
    describe: () => descriptions,
    configure(name: string, given: string): abi.Signature {
      try {
        declared = Object.fromEntries(entries)[name];
        const defaults = Object.entries(declared.params).map(([name, { fallback }]) => [name, fallback] as const);
        params = { ...Object.fromEntries(defaults), ...(JSON.parse(given) as Values) };
        return signatureOf(declared, params);
      } catch (thrown) {
        throw failureOf(thrown).message;
      }
    },
    start({ queryId, partition, input, key }: abi.Context): void {
      connectToHost();
      Object.assign(context, { queryId, partition });
      if (declared.kind === "stateful") process = statefulRunner(declared, params, key);
      else transform = statelessRunner(declared, params, input);
    },
    transform: (moment: abi.Moment, rows: abi.Table) => attempt(moment, () => transform(rows)),
    process: (moment: abi.Moment, groups: abi.Groups) => attempt(moment, () => process(groups)),
    openPartition: (moment: abi.Moment) => attempt(moment, () => settled(declared.open?.(params)) !== false),
    closePartition(moment: abi.Moment, error: string | null): void {
      attempt(moment, () => settled(declared.close?.(error, params)));
    },
  };
}
