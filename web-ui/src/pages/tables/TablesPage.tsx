import { useQuery } from "@tanstack/react-query";
import { Table2 } from "lucide-react";
import { Link } from "wouter";

import { api, body, exactBody } from "../../api/client";
import { SLOW } from "../../api/reads";
import type { ListedTable, Rows } from "../../api/types";
import { Ago, Badge, Empty, Loaded } from "../../components/feedback";
import { Card, Page } from "../../components/layout";
import { QueryLinks } from "../../components/QueryLinks";
import { SqlConsole } from "../../components/SqlConsole";
import { Table, type Column } from "../../components/Table";
import { bytes, count } from "../../lib/format";
import { route } from "../../lib/routes";

const run = (sql: string, limit: number) =>
  exactBody<Rows>(api.POST("/api/v1/sql", { body: { sql, limit }, parseAs: "text" }));

const COLUMNS: Column<ListedTable>[] = [
  {
    title: "Name",
    sortBy: ({ name }) => name,
    cell: ({ name, error }) => (
      <span className="row nowrap">
        <Link className="strong" href={route`/tables/${name}`}>
          {name}
        </Link>
        {error && <Badge tone="bad">unreadable</Badge>}
      </span>
    ),
  },
  { title: "Written by", cell: ({ writtenBy }) => <QueryLinks names={writtenBy} /> },
  { title: "Read by", className: "wide-only", cell: ({ readBy }) => <QueryLinks names={readBy} /> },
  {
    title: "Rows",
    className: "number",
    sortBy: ({ current }) => current?.rows ?? -1,
    cell: ({ current }) => count(current?.rows),
  },
  {
    title: "Size",
    className: "number wide-only",
    sortBy: ({ current }) => current?.bytes ?? -1,
    cell: ({ current }) => bytes(current?.bytes),
  },
  {
    title: "Last commit",
    className: "number muted wide-only",
    sortBy: ({ current }) => current?.committedAt ?? "",
    cell: ({ current }) => <Ago time={current?.committedAt} />,
  },
];

export function TablesPage() {
  const tables = useQuery({ queryKey: ["tables"], queryFn: () => body(api.GET("/api/v1/tables")), ...SLOW });
  return (
    <Page title="Tables" about="What queries have written to named tables and memory sinks, for Spark SQL.">
      <Loaded from={tables}>
        {(tables) => {
          const named = tables.filter(({ kind }) => kind === "named");
          // A memory table comes first, and hides a named table of the same name.
          const reachable = tables.filter(
            (table) =>
              !table.error &&
              table === tables.find(({ name }) => name.toLowerCase() === table.name.toLowerCase()),
          );
          return (
            <>
              {named.length > 0 && (
                <Card>
                  <Table
                    label="Named tables"
                    columns={COLUMNS}
                    rows={named}
                    rowKey={({ name }) => name}
                    bounded
                  />
                </Card>
              )}
              {reachable.length > 0 && <SqlConsole tables={reachable} run={run} />}
              {tables.length === 0 && (
                <Card>
                  <Empty icon={Table2} title="No tables yet">
                    A query with <code>{"sink: {table: NAME}"}</code> keeps its output in a Delta table, and
                    one with <code>{"sink: {format: memory}"}</code> in memory, under its own name.
                  </Empty>
                </Card>
              )}
            </>
          );
        }}
      </Loaded>
    </Page>
  );
}
