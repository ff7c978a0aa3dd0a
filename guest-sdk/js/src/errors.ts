/** Exceptions as the failures that the host reports, with stacks that point into the user's files. */

import type { Failure } from "./abi";
import { Retryable } from "./context";
import { show } from "./globals";

/** A value that does not fit its column. */
export class Unfit extends Error {}

/** The bundle's source map, which `wasmill build` adds. The SDK's own sources have no name. */
declare const wasmillSourceMap: { sources: string[]; mappings: string };

const BASE64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
const FRAME = /^(\s*at .*?)[^\s(]+:(\d+):\d+(\)?)$/;

/** For each line of the bundle, the file and line that its first mapping names. */
let origins: (string | undefined)[] | undefined;

function readOrigins(): (string | undefined)[] {
  const { sources, mappings } = wasmillSourceMap;
  // A mapping's numbers are a column of the bundle, a source and a line, each added to the last.
  const numbers = [0, 0, 0, 0, 0];
  return mappings.split(";").map((line) => {
    const places = line.split(",").map((mapping) => {
      let [field, value, shift] = [0, 0, 0];
      for (const character of mapping) {
        const digit = BASE64.indexOf(character);
        value |= (digit & 31) << shift;
        shift += 5;
        if (digit >= 32) continue;
        numbers[field++] += value & 1 ? -(value >> 1) : value >> 1;
        value = shift = 0;
      }
      return mapping && sources[numbers[1]] ? `${sources[numbers[1]]}:${numbers[2] + 1}` : undefined;
    });
    return places[0];
  });
}

function framesOf(error: Error): string[] {
  return (error.stack ?? "").split("\n").flatMap((frame) => {
    const parts = FRAME.exec(frame);
    const origin = parts && (origins ??= readOrigins())[Number(parts[2]) - 1];
    return origin ? [parts[1] + origin + parts[3]] : [];
  });
}

/** The first line says what went wrong, and the stack follows. */
export function failureOf(thrown: unknown): Failure {
  const summary = thrown instanceof Unfit ? thrown.message : show(thrown);
  const frames = thrown instanceof Error ? framesOf(thrown) : [];
  return { message: [summary, ...frames].join("\n").toWellFormed(), retryable: thrown instanceof Retryable };
}
