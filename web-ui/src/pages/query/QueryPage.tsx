import { useQuery } from "@tanstack/react-query";
import { SearchX, SquarePen } from "lucide-react";
import { Link, Redirect } from "wouter";

import { hasStatus } from "../../api/client";
import { LIVE, queryDetail } from "../../api/reads";
import { useRole } from "../../api/session";
import type { QueryDetail } from "../../api/types";
import { Empty, Loaded } from "../../components/feedback";
import { Page, Tabs } from "../../components/layout";
import { route } from "../../lib/routes";
import { DeleteQuery, RewindQuery, StartOrStop } from "./actions";
import { Batches } from "./Batches";
import { Definition } from "./Definition";
import { Logs } from "./Logs";
import { DeadLetters, Output } from "./Output";
import { Overview } from "./Overview";
import { State } from "./State";
import { StateBadge, Trouble } from "./status";

const TABS = [
  { path: "", title: "Overview", Content: Overview },
  { path: "/batches", title: "Batches", Content: Batches },
  { path: "/output", title: "Output", Content: Output },
  { path: "/logs", title: "Logs", Content: Logs },
  { path: "/dead-letters", title: "Dead letters", Content: DeadLetters },
  { path: "/state", title: "State", Content: State },
  { path: "/definition", title: "Definition", Content: Definition },
];

export function QueryPage({ name, tab }: { name: string; tab?: string }) {
  const query = useQuery({ ...queryDetail(name), ...LIVE });
  if (hasStatus(query.error, 404)) {
    return (
      <Empty icon={SearchX} title={`There is no query named ${name}`}>
        See <Link href="/">all queries</Link>.
      </Empty>
    );
  }
  return (
    <div className="stack">
      <Loaded from={query}>{(query) => <QueryView query={query} tab={tab} />}</Loaded>
    </div>
  );
}

function QueryView({ query, tab }: { query: QueryDetail; tab?: string }) {
  const base = route`/queries/${query.name}`;
  const actions = useRole("deployer") && (
    <>
      <StartOrStop query={query} />
      <RewindQuery query={query} />
      <Link href={route`/editor/query/${query.name}`} className="button">
        <SquarePen />
        Edit
      </Link>
      <DeleteQuery name={query.name} />
    </>
  );
  const shown = TABS.find(({ path }) => path.slice(1) === (tab ?? ""));
  if (!shown) return <Redirect to={base} replace />;
  return (
    <Page
      title={query.name}
      badge={
        <>
          <StateBadge query={query} />
          <span className="muted small">
            {[`revision ${query.revision}`, ...Object.values(query.modules)].join(" · ")}
          </span>
        </>
      }
      actions={actions}
    >
      <Trouble query={query} />
      <Tabs label="Views of the query" tabs={TABS.map(({ path, title }) => ({ href: base + path, title }))} />
      <shown.Content query={query} />
    </Page>
  );
}
