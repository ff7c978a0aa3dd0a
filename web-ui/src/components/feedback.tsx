import type { UseQueryResult } from "@tanstack/react-query";
import { CircleAlert, CircleCheck, Info, LoaderCircle, TriangleAlert, type LucideIcon } from "lucide-react";
import type { ReactNode } from "react";

import { ApiError } from "../api/client";
import { ago, dateTime, MISSING } from "../lib/format";
import { useNow } from "../lib/hooks";

export type Tone = "neutral" | "good" | "warn" | "bad" | "info";

const ICONS = { neutral: Info, info: Info, good: CircleCheck, warn: TriangleAlert, bad: CircleAlert };

export function Badge({
  tone = "neutral",
  dot,
  children,
}: {
  tone?: Tone;
  dot?: boolean;
  children: ReactNode;
}) {
  return <span className={`badge tone-${tone} ${dot ? "dot" : ""}`}>{children}</span>;
}

export function Notice({ tone, title, children }: { tone: Tone; title?: string; children?: ReactNode }) {
  const Icon = ICONS[tone];
  return (
    <div className={`notice tone-${tone}`} role={tone === "bad" ? "alert" : "status"}>
      <Icon />
      <div className="stack tight grow">
        {title && <span className="strong">{title}</span>}
        {children}
      </div>
    </div>
  );
}

export function Failure({ error }: { error: Error | null }) {
  return (
    error && (
      <Notice tone="bad">
        <pre>{error.message}</pre>
      </Notice>
    )
  );
}

export function Empty({
  icon: Icon,
  title,
  children,
}: {
  icon: LucideIcon;
  title: string;
  children?: ReactNode;
}) {
  return (
    <div className="empty">
      <Icon />
      <h2>{title}</h2>
      {children && <p>{children}</p>}
    </div>
  );
}

export function Loading() {
  return (
    <div className="empty" role="status" aria-label="Loading">
      <LoaderCircle className="spin" />
    </div>
  );
}

interface LoadedProps<T> {
  from: UseQueryResult<T>;
  /** The page around it already warns when the server is out of reach. */
  quiet?: boolean;
  children: (data: T) => ReactNode;
}

/** Shows a request's data. If a refresh fails, the last data stays, under a warning that it is stale. */
export function Loaded<T>({ from, quiet, children }: LoadedProps<T>) {
  if (from.data === undefined) return from.error ? <Failure error={from.error} /> : <Loading />;
  return (
    <>
      {from.error && (!quiet || from.error instanceof ApiError) && (
        <Notice tone="warn" title={`Not updated since ${dateTime(from.dataUpdatedAt)}`}>
          {from.error.message}
        </Notice>
      )}
      {children(from.data)}
    </>
  );
}

export function Ago({ time }: { time: string | null | undefined }) {
  const now = useNow();
  if (!time) return MISSING;
  return (
    <time className="nowrap" dateTime={time} title={dateTime(Date.parse(time))}>
      {ago(Date.parse(time), now)}
    </time>
  );
}
