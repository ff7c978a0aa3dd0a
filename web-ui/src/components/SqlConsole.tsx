import { useMutation } from "@tanstack/react-query";
import { Inbox, Play } from "lucide-react";
import { Suspense, useEffect, useEffectEvent, useState, type ReactNode } from "react";

import { READ_ONLY } from "../api/cache";
import type { Rows, SqlTable } from "../api/types";
import { SqlEditor } from "../editor/lazy";
import { plural } from "../lib/format";
import { Button } from "./controls";
import { Empty, Failure, Loading } from "./feedback";
import { Card } from "./layout";
import { RowsTable } from "./RowsTable";

const LIMIT = 500;

function selectAll({ name }: SqlTable): string {
  return `SELECT * FROM ${/^[a-z_]\w*$/i.test(name) ? name : `\`${name.replaceAll("`", "``")}\``}`;
}

interface SqlConsoleProps {
  /** At least one. The console opens on the rows of the first. */
  tables: SqlTable[];
  run: (sql: string, limit: number) => Promise<Rows>;
  /** More controls, beside the button. */
  children?: ReactNode;
}

export function SqlConsole({ tables, run, children }: SqlConsoleProps) {
  const [sql, setSql] = useState(selectAll(tables[0]!));
  const { mutate, data, error, isPending } = useMutation({
    mutationFn: (sql: string) => run(sql, LIMIT),
    ...READ_ONLY,
  });
  const runFirst = useEffectEvent(() => mutate(sql));
  useEffect(() => runFirst(), []);

  function show(table: SqlTable) {
    setSql(selectAll(table));
    mutate(selectAll(table));
  }

  return (
    <div className="console">
      <div className="stack">
        <Card>
          <Suspense fallback={<Loading />}>
            <SqlEditor tables={tables} value={sql} onChange={setSql} onSubmit={mutate} />
          </Suspense>
        </Card>
        <div className="row">
          <Button
            variant="primary"
            icon={Play}
            busy={isPending}
            title="Ctrl+Enter"
            onClick={() => mutate(sql)}
          >
            Run
          </Button>
          {children}
          <span className="muted" role="status">
            {data &&
              (data.truncated
                ? `Only the first ${plural(data.rows.length, "row")}`
                : plural(data.rows.length, "row"))}
          </span>
        </div>
        <Failure error={error} />
        {data && (
          <Card>
            <RowsTable label="Result" {...data} empty={<Empty icon={Inbox} title="No rows" />} />
          </Card>
        )}
      </div>
      <Card title="Tables" padded>
        {tables.map((table) => (
          <div key={table.name} className="stack tight">
            <button type="button" className="link mono strong" onClick={() => show(table)}>
              {table.name}
            </button>
            {table.columns.map(({ name, type }) => (
              <div key={name} className="mono clip" title={`${name} ${type}`}>
                {name} <span className="muted">{type}</span>
              </div>
            ))}
          </div>
        ))}
      </Card>
    </div>
  );
}
