import { ChartLine } from "lucide-react";
import { useState } from "react";

import { useProgress } from "../../api/reads";
import type { Progress, QueryDetail } from "../../api/types";
import { Segmented } from "../../components/controls";
import { Empty, Loaded } from "../../components/feedback";
import { Card, Stats } from "../../components/layout";
import { PlanGraph } from "../../components/PlanGraph";
import { ago, bytes, compact, duration, MISSING, plural, rate } from "../../lib/format";
import { useNow } from "../../lib/hooks";
import * as metrics from "../../lib/metrics";
import { Charts } from "./Charts";

const SPANS = ["60", "300", "1000"];

export function Overview({ query }: { query: QueryDetail }) {
  const [span, setSpan] = useState(SPANS[0]!);
  const progress = useProgress(query.name, Number(span));
  return (
    <Loaded from={progress} quiet>
      {(batches) => {
        // An earlier run may have had another plan, whose nodes had the same ids.
        const run = query.runId ?? batches.at(-1)?.runId;
        const ofRun = batches.filter(({ runId }) => runId === run);
        return (
          <>
            <Summary query={query} batches={batches} />
            <div className="overview">
              {batches.length > 0 ? (
                <Charts batches={batches} />
              ) : (
                <Card>
                  <Empty icon={ChartLine} title="No batch has finished yet">
                    {metrics.isActive(query)
                      ? "The charts begin when the first rows have been processed."
                      : "The query is not running."}
                  </Empty>
                </Card>
              )}
              <div className="stack">
                {batches.length > 0 && (
                  <div className="row end muted small">
                    Show the last
                    <Segmented label="Batches to show" options={SPANS} value={span} onChange={setSpan} />
                    batches
                  </div>
                )}
                <Card
                  title="Plan"
                  actions={
                    ofRun.length > 0 && (
                      <span className="muted small">
                        Totals of {plural(ofRun.length, "batch", "batches")}
                      </span>
                    )
                  }
                >
                  <PlanGraph plan={query.plan} batches={ofRun} />
                </Card>
              </div>
            </div>
          </>
        );
      }}
    </Loaded>
  );
}

function Summary({ query, batches }: { query: QueryDetail; batches: Progress[] }) {
  const now = useNow();
  const last = query.lastProgress;
  if (!last) return null;
  const { input, processed } = metrics.currentRates(query, now);
  const lag = metrics.watermarkLag(last);
  const stateRows = metrics.stateRows(last);
  const deadLetters = metrics.sum(batches, (batch) => batch.numDeadLetters);
  const backlog = metrics.describeBacklog(last);
  // A real-time batch lasts as long as its trigger says, which tells nothing.
  const latency = last.latencyMs;
  return (
    <Stats
      stats={[
        {
          label: "Input",
          value: rate(input),
          note: metrics.isIdle(query, now) ? "waiting for rows" : "rows arriving",
        },
        { label: "Processing", value: rate(processed), note: "rows, while busy" },
        latency
          ? {
              label: "Latency",
              value: duration(latency.p99),
              note: `p99; the median is ${duration(latency.p50)}`,
            }
          : {
              label: "Batch time",
              value: duration(last.batchDuration),
              note: `batch ${last.batchId}, ${ago(Date.parse(last.timestamp), now)}`,
            },
        {
          label: "Watermark lag",
          value: duration(lag),
          note: lag === null ? "no watermark" : "behind the clock",
        },
        { label: "Backlog", value: backlog, note: backlog === MISSING ? "not known" : "input not yet read" },
        {
          label: "State rows",
          value: compact(stateRows),
          note: stateRows === null ? "no state" : `${bytes(metrics.stateBytes(last))} in memory`,
        },
        {
          label: "Dead letters",
          value: compact(deadLetters),
          note: `in ${plural(batches.length, "batch", "batches")}`,
          tone: deadLetters > 0 && "warn",
        },
      ]}
    />
  );
}
