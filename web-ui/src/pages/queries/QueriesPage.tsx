import { Plus, SearchX } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";

import { useQueries } from "../../api/reads";
import { useRole } from "../../api/session";
import type { Query } from "../../api/types";
import { SearchBox, Segmented } from "../../components/controls";
import { Ago, Empty, Loaded } from "../../components/feedback";
import { Card, Page, Stats } from "../../components/layout";
import { Sparkline } from "../../components/Sparkline";
import { Table, type Column } from "../../components/Table";
import { bytes, compact, count, duration, MISSING, rate } from "../../lib/format";
import { useNow } from "../../lib/hooks";
import {
  currentRates,
  describeBacklog,
  isActive,
  stateBytes,
  stateRows,
  sum,
  watermarkLag,
} from "../../lib/metrics";
import { route } from "../../lib/routes";
import { seriesColour } from "../../lib/theme";
import { DeleteQuery, StartOrStop } from "../query/actions";
import { StateBadge } from "../query/status";
import { Welcome } from "./Welcome";

const needsAttention = (query: Query) =>
  query.stalled || query.state === "failed" || query.state === "restarting";

const FILTERS = {
  All: () => true,
  Active: isActive,
  "Need attention": needsAttention,
  Inactive: (query: Query) => !isActive(query),
};
type Filter = keyof typeof FILTERS;

export function QueriesPage() {
  const queries = useQueries();
  const newQuery = useRole("deployer") && (
    <Link href="/editor" className="button primary">
      <Plus />
      New query
    </Link>
  );
  return (
    <Page title="Queries" actions={newQuery}>
      <Loaded from={queries}>
        {(queries) => (queries.length > 0 ? <QueryList queries={queries} /> : <Welcome />)}
      </Loaded>
    </Page>
  );
}

function QueryList({ queries }: { queries: Query[] }) {
  const now = useNow();
  const mayDeploy = useRole("deployer");
  const [search, setSearch] = useState("");
  const [filter, setFilter] = useState<Filter>("All");
  const running = queries.filter(({ state }) => state === "running");
  const batches = running.flatMap(({ lastProgress }) => lastProgress ?? []);
  const troubled = queries.filter(needsAttention).length;
  return (
    <>
      <Stats
        stats={[
          { label: "Running", value: `${running.length} of ${queries.length}` },
          { label: "Need attention", value: count(troubled), tone: troubled > 0 && "bad" },
          { label: "Input rows", value: rate(sum(running, (query) => currentRates(query, now).input ?? 0)) },
          { label: "State rows", value: compact(sum(batches, (batch) => stateRows(batch) ?? 0)) },
          { label: "State in memory", value: bytes(sum(batches, (batch) => stateBytes(batch) ?? 0)) },
        ]}
      />
      <div className="row">
        <SearchBox label="Find a query" value={search} onChange={setSearch} />
        <Segmented
          label="Show"
          options={Object.keys(FILTERS) as Filter[]}
          value={filter}
          onChange={setFilter}
        />
      </div>
      <Card>
        <Table
          label="Queries"
          columns={mayDeploy ? [...columns(now), ACTIONS] : columns(now)}
          rows={queries
            .filter(FILTERS[filter])
            .filter(({ name }) => name.toLowerCase().includes(search.toLowerCase()))}
          rowKey={({ name }) => name}
          empty={<Empty icon={SearchX} title="No query matches" />}
        />
      </Card>
    </>
  );
}

const ACTIONS: Column<Query> = {
  title: "Actions",
  className: "actions",
  cell: (query) => (
    <>
      <StartOrStop query={query} small />
      <DeleteQuery name={query.name} />
    </>
  ),
};

function columns(now: number): Column<Query>[] {
  const lag = (query: Query) =>
    isActive(query) && query.lastProgress ? watermarkLag(query.lastProgress) : null;
  const colour = ({ state, stalled }: Query, series: number) =>
    state === "running" && !stalled ? seriesColour(series) : "var(--muted)";
  return [
    {
      title: "Name",
      sortBy: ({ name }) => name,
      cell: ({ name, error, modules }) => (
        <>
          <Link className="strong subject clip" href={route`/queries/${name}`}>
            {name}
          </Link>
          <div className={`subline clip ${error ? "toned tone-bad" : "muted"}`} title={error ?? undefined}>
            {error ?? (Object.values(modules).join(", ") || "SQL only")}
          </div>
        </>
      ),
    },
    { title: "State", sortBy: ({ state }) => state, cell: (query) => <StateBadge query={query} /> },
    {
      title: "Input rows",
      className: "number wide-only",
      sortBy: (query) => currentRates(query, now).input ?? -1,
      cell: (query) => (
        <div className="row nowrap end">
          <Sparkline
            label="Input rate of the last batches"
            colour={colour(query, 0)}
            values={query.trend.map((batch) => batch.inputRowsPerSecond)}
          />
          <span className="figure">{rate(currentRates(query, now).input)}</span>
        </div>
      ),
    },
    {
      title: "Processing",
      className: "number wide-only",
      sortBy: (query) => currentRates(query, now).processed ?? -1,
      cell: (query) => rate(currentRates(query, now).processed),
    },
    {
      title: "Batch time",
      className: "number wide-only",
      sortBy: ({ lastProgress }) => lastProgress?.batchDuration ?? -1,
      cell: (query) => (
        <div className="row nowrap end">
          <Sparkline
            label="Time of the last batches"
            colour={colour(query, 1)}
            values={query.trend.map((batch) => batch.batchDuration)}
          />
          <span className="figure">{duration(query.lastProgress?.batchDuration)}</span>
        </div>
      ),
    },
    {
      title: "Watermark lag",
      className: "number wide-only",
      sortBy: (query) => lag(query) ?? -1,
      cell: (query) => duration(lag(query)),
    },
    {
      title: "Backlog",
      className: "number wide-only",
      cell: ({ lastProgress }) => (lastProgress ? describeBacklog(lastProgress) : MISSING),
    },
    {
      title: "Last batch",
      className: "number wide-only muted",
      sortBy: ({ lastProgress }) => lastProgress?.timestamp ?? "",
      cell: ({ lastProgress }) => <Ago time={lastProgress?.timestamp} />,
    },
  ];
}
