import { useQuery } from "@tanstack/react-query";
import { Network } from "lucide-react";

import { api, body } from "../api/client";
import { LIVE } from "../api/reads";
import { useServer } from "../api/session";
import type { WorkerQuery, WorkerStatus } from "../api/types";
import { Badge, Empty, Loaded } from "../components/feedback";
import { Card, Page, Stats } from "../components/layout";
import { QueryLinks } from "../components/QueryLinks";
import { Table, type Column } from "../components/Table";
import { bytes, compact, count, duration, MISSING, percent } from "../lib/format";
import { sum } from "../lib/metrics";

const KEY_GROUPS = 128;
const TONES = { ready: "good", leaving: "info", down: "bad", refused: "bad" } as const;

const isUp = ({ state }: WorkerStatus) => state === "ready" || state === "leaving";

/** A stretch of a bar, as shares of its width, beside the same in words. */
function Meter({ from = 0, share, children }: { from?: number; share: number; children: string }) {
  return (
    <span className="row nowrap">
      <span className="meter wide-only" aria-hidden>
        <span style={{ left: `${from * 100}%`, width: `${share * 100}%` }} />
      </span>
      {children}
    </span>
  );
}

function figure<T>(title: string, value: (row: T) => number, format: (value: number) => string): Column<T> {
  return { title, className: "number wide-only", sortBy: value, cell: (row) => format(value(row)) };
}

const WORKERS: Column<WorkerStatus>[] = [
  {
    title: "Worker",
    sortBy: ({ address }) => address,
    cell: ({ address, error }) => (
      <>
        <span className="mono strong">{address}</span>
        {error && <div className="small toned tone-bad">{error}</div>}
      </>
    ),
  },
  {
    title: "State",
    sortBy: ({ state }) => state,
    cell: ({ state }) => (
      <Badge dot tone={TONES[state]}>
        {state}
      </Badge>
    ),
  },
  {
    title: "Load",
    sortBy: ({ load }) => load,
    cell: (worker) => (isUp(worker) ? <Meter share={worker.load}>{percent(worker.load)}</Meter> : MISSING),
  },
  figure("Cores", (worker) => (isUp(worker) ? worker.cores : NaN), count),
  figure("Memory", (worker) => (isUp(worker) ? worker.memoryBytes : NaN), bytes),
];

type Share = WorkerQuery & { address: string };

const SHARES: Column<Share>[] = [
  { title: "Query", sortBy: ({ name }) => name, cell: ({ name }) => <QueryLinks names={[name]} /> },
  {
    title: "Worker",
    sortBy: ({ address }) => address,
    cell: ({ address }) => <span className="mono">{address}</span>,
  },
  {
    title: "Key groups",
    sortBy: ({ keyGroups }) => keyGroups,
    cell: ({ firstKeyGroup, keyGroups }) => (
      <Meter from={firstKeyGroup / KEY_GROUPS} share={keyGroups / KEY_GROUPS}>
        {keyGroups > 0 ? `${firstKeyGroup} to ${firstKeyGroup + keyGroups - 1}` : "none"}
      </Meter>
    ),
  },
  figure("State rows", (share) => share.stateRows, compact),
  figure("State size", (share) => share.stateBytes, bytes),
  figure("Batches", (share) => share.batches, count),
  figure("Rows read", (share) => share.inputRows, compact),
  figure("Busy for", (share) => share.busySeconds * 1000, duration),
];

export function WorkersPage() {
  const { cluster } = useServer();
  const workers = useQuery({
    queryKey: ["workers"],
    queryFn: () => body(api.GET("/api/v1/workers")),
    ...LIVE,
  });
  return (
    <Page title="Workers" about="The processes that read, compute and write for this server's queries.">
      <Loaded from={workers}>
        {(workers) =>
          workers.length > 0 ? (
            <Cluster workers={workers} />
          ) : (
            <Card>
              {cluster ? (
                <Empty icon={Network} title="No worker has been found">
                  The name given to <code>--workers</code> has no address yet.
                </Empty>
              ) : (
                <Empty icon={Network} title="Queries run in the server itself">
                  To spread them over machines, run <code>wasmill worker</code> on each, and give the server{" "}
                  <code>--workers</code>.
                </Empty>
              )}
            </Card>
          )
        }
      </Loaded>
    </Page>
  );
}

function Cluster({ workers }: { workers: WorkerStatus[] }) {
  const up = workers.filter(isUp);
  const cores = sum(up, (worker) => worker.cores);
  const shares = up
    .flatMap(({ address, queries }) => queries.map((share) => ({ ...share, address })))
    .sort((a, b) => a.name.localeCompare(b.name) || a.firstKeyGroup - b.firstKeyGroup);
  return (
    <>
      <Stats
        stats={[
          {
            label: "Up",
            value: `${up.length} of ${workers.length}`,
            tone: up.length < workers.length && "warn",
          },
          { label: "Cores", value: count(cores) },
          { label: "Load", value: percent(sum(up, (worker) => worker.load * worker.cores) / cores) },
          { label: "Memory", value: bytes(sum(up, (worker) => worker.memoryBytes)) },
        ]}
      />
      <Card>
        <Table label="Workers" columns={WORKERS} rows={workers} rowKey={({ address }) => address} />
      </Card>
      {shares.length > 0 && (
        <Card title="Key groups">
          <Table
            label="Key groups"
            columns={SHARES}
            rows={shares}
            rowKey={({ name, address, firstKeyGroup }) => `${name} ${address} ${firstKeyGroup}`}
          />
        </Card>
      )}
    </>
  );
}
