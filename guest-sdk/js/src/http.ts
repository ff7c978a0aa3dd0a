/** HTTP requests, to the origins that the operator has granted with `--allow-http`. */

import host from "wasmill:abi/host@1.0.0";
import type * as abi from "./abi";
import { Retryable } from "./context";
import { toJson } from "./globals";
import { decodeText, encodeText } from "./utf8";

/** A request that was refused, or a status that sending it again will not change. */
export class HttpError extends Error {
  override name = "HttpError";
}

export interface Options {
  /** GET, or POST if there is a body. */
  method?: string;
  headers?: Record<string, string>;
  body?: string | Uint8Array;
  /** A body to be sent as JSON. */
  json?: unknown;
}

export class Response {
  readonly status: number;
  /** Names are in lower case. The values of a repeated header are joined by commas. */
  readonly headers = new Map<string, string>();
  readonly body: Uint8Array;

  constructor({ status, headers, body }: abi.Response) {
    this.status = status;
    this.body = body;
    for (const [name, value] of headers) {
      const earlier = this.headers.get(name);
      this.headers.set(name, earlier === undefined ? value : `${earlier}, ${value}`);
    }
  }

  text(): string {
    return decodeText(this.body);
  }

  json(): unknown {
    return JSON.parse(this.text());
  }

  /** Throws `Retryable` for 408, 429 and 5xx, and `HttpError` for any other but 2xx. */
  throwForStatus(): this {
    if (this.status >= 200 && this.status < 300) return this;
    const mayPass = this.status === 408 || this.status === 429 || this.status >= 500;
    const message = `the server answered ${this.status}: ${this.text().slice(0, 200)}`;
    throw mayPass ? new Retryable(message) : new HttpError(message);
  }
}

/** Waits for the answer, whatever its status. A lost connection or a time-out throws `Retryable`. */
export function fetch(url: string, options: Options = {}): Response {
  // A value of the wrong type would trap in the bindings, without a stack trace.
  const text = (value: unknown) => String(value).toWellFormed();
  const given = Object.entries(options.headers ?? {});
  const headers = new Map(given.map(([name, value]) => [text(name).toLowerCase(), text(value)]));
  let body = options.body;
  if (options.json !== undefined) {
    body = toJson(options.json);
    if (!headers.has("content-type")) headers.set("content-type", "application/json");
  }
  const request = {
    method: text(options.method ?? (body === undefined ? "GET" : "POST")),
    url: text(url),
    headers: [...headers],
    body: body instanceof Uint8Array ? body : encodeText(text(body ?? "")),
  };
  try {
    return new Response(host.fetch(request));
  } catch (thrown) {
    const failure = (thrown as { payload?: abi.Failure }).payload ?? (thrown as abi.Failure);
    throw failure.retryable ? new Retryable(failure.message) : new HttpError(failure.message);
  }
}
