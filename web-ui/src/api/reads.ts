/**
 * What several pages read. Live data is polled while the tab is visible: an event stream would hold one
 * of the browser's six connections for each open tab, and states also change without an event.
 */

import { keepPreviousData, useQuery } from "@tanstack/react-query";

import { cache } from "./cache";
import { api, body, named } from "./client";
import type { Progress } from "./types";

export const LIVE = { refetchInterval: 1000 };
export const SLOW = { refetchInterval: 3000 };

export function useQueries() {
  return useQuery({
    queryKey: ["queries"],
    queryFn: () => body(api.GET("/api/v1/queries")),
    refetchInterval: 2000,
  });
}

export const queryDetail = (name: string) => ({
  queryKey: ["query", name],
  queryFn: () => body(api.GET("/api/v1/queries/{name}", named(name))),
});

export function useModules() {
  return useQuery({ queryKey: ["modules"], queryFn: () => body(api.GET("/api/v1/modules")), ...SLOW });
}

export function useRetainedBatches(name: string) {
  return useQuery({
    queryKey: ["batches", name],
    queryFn: () => body(api.GET("/api/v1/queries/{name}/batches", named(name))),
    ...SLOW,
  });
}

const NEWEST = 15;

/** The last `limit` batches, oldest first. After the first call only the newest few are fetched. */
export function useProgress(name: string, limit: number, paused = false) {
  const queryKey = ["progress", name, limit];
  const last = (limit: number) =>
    body(api.GET("/api/v1/queries/{name}/progress", { params: { path: { name }, query: { limit } } }));
  async function queryFn() {
    const known = cache.getQueryData<Progress[]>(queryKey);
    if (!known?.length) return last(limit);
    const newest = await last(NEWEST);
    const overlap = known.findIndex(
      ({ runId, batchId }) => runId === newest[0]?.runId && batchId === newest[0].batchId,
    );
    return overlap < 0 ? last(limit) : [...known.slice(0, overlap), ...newest].slice(-limit);
  }
  return useQuery({ queryKey, queryFn, placeholderData: keepPreviousData, enabled: !paused, ...LIVE });
}
