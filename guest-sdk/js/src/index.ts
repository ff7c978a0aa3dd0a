/**
 * Functions for wasmill. Each one that `main.ts` exports is known to queries by its export's name.
 *
 *     export const domain_of = scalar({ args: [t.string], returns: t.string }, (email) =>
 *       email.slice(email.lastIndexOf("@") + 1),
 *     );
 *
 * Functions are synchronous, and an exception fails the row that threw it.
 */

import "./globals";

export { context, Retryable } from "./context";
export { flatMap, foreach, foreachBatch, map, param, scalar, stateful } from "./declare";
export type { Key, Keyed } from "./declare";
export * as http from "./http";
export { listState, mapState, valueState } from "./state";
export type { ListState, MapState, Timers, ValueState } from "./state";
export { t, Timestamp } from "./types";
export type { Row, Type } from "./types";
