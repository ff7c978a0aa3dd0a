import { Layers } from "lucide-react";
import { useState } from "react";

import { useProgress } from "../../api/reads";
import type { Progress, QueryDetail } from "../../api/types";
import { Legend } from "../../components/Chart";
import { Snippet } from "../../components/controls";
import { Dialog } from "../../components/Dialog";
import { Empty, Loaded } from "../../components/feedback";
import { Card } from "../../components/layout";
import { usePause } from "../../components/usePause";
import { Table, type Column } from "../../components/Table";
import { count, dateTime, duration } from "../../lib/format";
import * as metrics from "../../lib/metrics";
import { seriesColour } from "../../lib/theme";

function figure(title: string, value: (batch: Progress) => number | null, format = count): Column<Progress> {
  return {
    title,
    className: "number",
    cell: (batch) => format(value(batch)),
    sortBy: (batch) => value(batch) ?? -1,
  };
}

export function Batches({ query }: { query: QueryDetail }) {
  const [paused, pauseButton] = usePause();
  const progress = useProgress(query.name, 100, paused);
  const [open, setOpen] = useState<Progress>();
  const longest = Math.max(1, ...(progress.data ?? []).map((batch) => batch.batchDuration));
  const columns: Column<Progress>[] = [
    {
      title: "Batch",
      sortBy: (batch) => batch.batchId,
      cell: (batch) => (
        <button type="button" className="link" onClick={() => setOpen(batch)}>
          {batch.batchId}
        </button>
      ),
    },
    { title: "Began", className: "nowrap muted", cell: (batch) => dateTime(Date.parse(batch.timestamp)) },
    figure("Rows in", (batch) => batch.numInputRows),
    figure("Rows out", metrics.outputRows),
    figure("Late", metrics.lateRows),
    figure("Malformed", metrics.malformedRows),
    figure("Dead letters", (batch) => batch.numDeadLetters),
    figure("State rows", metrics.stateRows),
    figure("Time", (batch) => batch.batchDuration, duration),
    { title: "Phases", className: "fill", cell: (batch) => <Phases batch={batch} longest={longest} /> },
  ];
  return (
    <Card
      title="Recent batches"
      actions={
        <>
          <Legend entries={metrics.PHASES.map(({ label }) => ({ label }))} />
          {pauseButton}
        </>
      }
    >
      <Loaded from={progress} quiet>
        {(batches) => (
          <Table
            label="Recent batches"
            bounded
            columns={columns}
            rows={batches.toReversed()}
            rowKey={({ runId, batchId }) => `${runId} ${batchId}`}
            empty={<Empty icon={Layers} title="No batch has finished yet" />}
          />
        )}
      </Loaded>
      {open && (
        <Dialog title={`Progress of batch ${open.batchId}`} onClose={() => setOpen(undefined)}>
          <Snippet>{JSON.stringify(open, null, 2)}</Snippet>
        </Dialog>
      )}
    </Card>
  );
}

function Phases({ batch, longest }: { batch: Progress; longest: number }) {
  const summary = metrics.PHASES.map(({ label, value }) => `${label} ${duration(value(batch))}`).join("\n");
  return (
    <div className="phase-bar" role="img" aria-label={summary} title={summary}>
      {metrics.PHASES.map(({ label, value }, index) => (
        <span
          key={label}
          style={{ width: `${(100 * value(batch)) / longest}%`, background: seriesColour(index) }}
        />
      ))}
    </div>
  );
}
