import type { Query, QueryState } from "../../api/types";
import { Badge, Notice, type Tone } from "../../components/feedback";
import { clock, duration } from "../../lib/format";
import { useNow } from "../../lib/hooks";

const TONES: Record<QueryState, Tone> = {
  starting: "info",
  running: "good",
  restarting: "warn",
  stopped: "neutral",
  finished: "info",
  failed: "bad",
};

export function StateBadge({ query: { state, stalled } }: { query: Query }) {
  return (
    <Badge dot tone={stalled ? "warn" : TONES[state]}>
      {stalled ? "stalled" : state}
    </Badge>
  );
}

/** Why a query is not making progress, if it is not. */
export function Trouble({ query: { state, stalled, busySince, error, retryAt } }: { query: Query }) {
  const now = useNow();
  if (stalled) {
    return (
      <Notice tone="warn" title="This query has stalled">
        {busySince
          ? `Its work in hand has taken ${duration(now - Date.parse(busySince))}.`
          : "It is taking too long."}{" "}
        Look for a slow function or an unreachable sink in its logs.
      </Notice>
    );
  }
  if (!error) return null;
  const retry = retryAt ? `It starts again at ${clock(Date.parse(retryAt))}` : "It is starting again";
  return (
    <Notice
      tone={state === "failed" ? "bad" : "warn"}
      title={state === "failed" ? "This query failed" : `${retry}, after a passing fault`}
    >
      <pre>{error}</pre>
    </Notice>
  );
}
