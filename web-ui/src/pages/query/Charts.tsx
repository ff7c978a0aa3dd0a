import { memo } from "react";

import type { Progress } from "../../api/types";
import { Chart } from "../../components/Chart";
import { bytes, compact, duration } from "../../lib/format";
import * as metrics from "../../lib/metrics";

interface Line {
  label: string;
  value: (batch: Progress) => number | null;
}

const CHARTS: { title: string; format: typeof compact; stacked?: boolean; lines: Line[] }[] = [
  {
    title: "Rows a second",
    format: compact,
    lines: [
      { label: "input", value: (batch) => batch.inputRowsPerSecond },
      { label: "processing", value: (batch) => batch.processedRowsPerSecond },
    ],
  },
  {
    title: "Rows a batch",
    format: compact,
    lines: [
      { label: "in", value: (batch) => batch.numInputRows },
      { label: "out", value: metrics.outputRows },
    ],
  },
  {
    title: "Latency",
    format: duration,
    lines: (["p50", "p90", "p99", "max"] as const).map((label) => ({
      label,
      value: (batch) => batch.latencyMs?.[label] ?? null,
    })),
  },
  { title: "Batch time by phase", format: duration, stacked: true, lines: metrics.PHASES },
  {
    title: "Late and bad rows",
    format: compact,
    lines: [
      { label: "late", value: metrics.lateRows },
      { label: "malformed", value: metrics.malformedRows },
      { label: "dead letters", value: (batch) => batch.numDeadLetters },
      { label: "future", value: (batch) => batch.numFutureRows },
    ],
  },
  {
    title: "Watermark lag",
    format: duration,
    lines: [{ label: "behind the clock", value: metrics.watermarkLag }],
  },
  {
    title: "Backlog",
    format: compact,
    lines: [
      { label: "rows", value: (batch) => metrics.backlog(batch, "rows") },
      { label: "files", value: (batch) => metrics.backlog(batch, "files") },
    ],
  },
  {
    title: "State rows",
    format: compact,
    lines: [
      { label: "total", value: metrics.stateRows },
      { label: "updated", value: metrics.updatedStateRows },
      { label: "removed", value: metrics.removedStateRows },
    ],
  },
  { title: "State size", format: bytes, lines: [{ label: "in memory", value: metrics.stateBytes }] },
];

/** The charts that apply to these batches. */
export const Charts = memo(function Charts({ batches }: { batches: Progress[] }) {
  // A batch that is run again after a crash keeps its first time.
  const ordered = batches.toSorted((a, b) => Date.parse(a.timestamp) - Date.parse(b.timestamp));
  const times = ordered.map(({ timestamp }) => Date.parse(timestamp));
  return (
    <div className="charts">
      {CHARTS.map(({ lines, ...chart }) => {
        const series = lines
          .map(({ label, value }) => ({ label, values: ordered.map(value) }))
          .filter(({ values }) => values.some((value) => value !== null));
        return series.length > 0 && <Chart key={chart.title} {...chart} times={times} series={series} />;
      })}
    </div>
  );
});
