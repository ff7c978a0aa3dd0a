import createClient from "openapi-fetch";

import { parseExact } from "../lib/json";
import { Stored } from "../lib/stored";
import type { paths } from "./schema";
import type { Problem } from "./types";

/** The server's address with its path prefix, and no slash at the end. */
export const SERVER = new URL(".", location.href).href.slice(0, -1);

/** Kept for this tab alone, unless the user asks to stay signed in. */
export const tabToken = new Stored("sessionStorage", "token");
export const lastingToken = new Stored("localStorage", "token");

export const currentToken = () => tabToken.get() ?? lastingToken.get();

export class ApiError extends Error {
  constructor(
    readonly status: number,
    problem: Partial<Problem>,
  ) {
    super(problem.detail ?? `The server answered with status ${status}.`);
  }
}

export const hasStatus = (error: Error | null, status: number) =>
  error instanceof ApiError && error.status === status;

export const api = createClient<paths>({ baseUrl: SERVER });

api.use({
  onRequest({ request }) {
    const token = currentToken();
    if (token) request.headers.set("Authorization", `Bearer ${token}`);
  },
  async onResponse({ response }) {
    if (response.ok) return;
    // A proxy's error page is not a problem document.
    const problem = (await response.json().catch(() => null)) as Problem | null;
    throw new ApiError(response.status, problem ?? {});
  },
  onError: ({ error }) =>
    error instanceof TypeError ? new Error("The server cannot be reached.") : undefined,
});

/** The body of a reply. Failures have been thrown by now. */
export async function body<T>(reply: Promise<{ data?: T }>): Promise<T> {
  return (await reply).data as T;
}

/** The body of a reply that holds rows, which was asked for as text so that its numbers keep their digits. */
export async function exactBody<T>(reply: Promise<{ data?: string }>): Promise<T> {
  return parseExact(await body(reply)) as T;
}

/** Options that send `content` as it is, whatever type the OpenAPI document gives to such a body. */
export function verbatim(content: string | Blob, type: string) {
  return { body: content as never, bodySerializer: () => content, headers: { "Content-Type": type } };
}

export const named = (name: string) => ({ params: { path: { name } } });
