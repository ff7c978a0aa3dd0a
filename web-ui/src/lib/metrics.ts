/** Figures derived from a query's progress. `null` means that the query has no such figure. */

import type { Backlog, Progress, Query } from "../api/types";
import { bytes, compact, MISSING } from "./format";

export function sum<T>(items: readonly T[], value: (item: T) => number): number {
  return items.reduce((total, item) => total + value(item), 0);
}

export const outputRows = (batch: Progress) => sum(batch.sinks, (sink) => sink.numOutputRows);
export const malformedRows = (batch: Progress) => sum(batch.sources, (source) => source.numMalformedRows);
export const lateRows = (batch: Progress) =>
  sum(batch.stateOperators, (state) => state.numRowsDroppedByWatermark);

function ofState(value: (state: Progress["stateOperators"][number]) => number) {
  return (batch: Progress) => (batch.stateOperators.length > 0 ? sum(batch.stateOperators, value) : null);
}

export const stateRows = ofState((state) => state.numRowsTotal);
export const updatedStateRows = ofState((state) => state.numRowsUpdated);
export const removedStateRows = ofState((state) => state.numRowsRemoved);
export const stateBytes = ofState((state) => state.memoryUsedBytes);

/** How far the watermark was behind the clock. As in Spark, the epoch stands for no watermark yet. */
export function watermarkLag(batch: Progress): number | null {
  const watermark = Date.parse(batch.eventTime.watermark ?? "");
  return watermark ? Date.parse(batch.timestamp) - watermark : null;
}

export function backlog(batch: Progress, unit: keyof Backlog): number | null {
  const known = batch.sources.flatMap((source) => source.backlog[unit] ?? []);
  return known.length > 0 ? sum(known, Number) : null;
}

export function describeBacklog(batch: Progress): string {
  const [rows, files, size] = [backlog(batch, "rows"), backlog(batch, "files"), backlog(batch, "bytes")];
  const parts = [
    rows && `${compact(rows)} rows`,
    files && `${compact(files)} files`,
    !rows && !files && size && bytes(size),
  ];
  return (rows ?? files ?? size) === null ? MISSING : parts.filter(Boolean).join(", ") || "none";
}

/** The phases of a batch, in order, under Spark's names. */
export const PHASES = [
  "latestOffset",
  "walCommit",
  "getBatch",
  "queryPlanning",
  "addBatch",
  "commitOffsets",
].map((name) => ({ label: name, value: (batch: Progress) => batch.durationMs[name] ?? 0 }));

export function isActive({ state }: Query): boolean {
  return state === "starting" || state === "running" || state === "restarting";
}

/** A running query that has gone without a batch for much longer than is usual for it. */
export function isIdle({ state, busySince, trend }: Query, now: number): boolean {
  if (state !== "running" || busySince) return false;
  const times = trend.map(({ timestamp }) => Date.parse(timestamp));
  const gaps = times.slice(1).map((time, index) => time - times[index]!);
  const usual = gaps.sort((a, b) => a - b)[Math.floor(gaps.length / 2)] ?? 0;
  return now - (times.at(-1) ?? 0) > Math.max(10_000, 3 * usual);
}

/** The last batch's rates stop being true when the query idles, stalls or stops. */
export function currentRates(query: Query, now: number): { input?: number; processed?: number } {
  if (query.state !== "running" || query.stalled) return {};
  if (isIdle(query, now)) return { input: 0, processed: 0 };
  return {
    input: query.lastProgress?.inputRowsPerSecond,
    processed: query.lastProgress?.processedRowsPerSecond,
  };
}
