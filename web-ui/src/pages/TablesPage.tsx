import { useQuery } from "@tanstack/react-query";
import { Table2 } from "lucide-react";

import { api, body, exactBody } from "../api/client";
import { SLOW } from "../api/reads";
import type { Rows } from "../api/types";
import { Empty, Loaded } from "../components/feedback";
import { Card, Page } from "../components/layout";
import { SqlConsole } from "../components/SqlConsole";

const run = (sql: string, limit: number) =>
  exactBody<Rows>(api.POST("/api/v1/sql", { body: { sql, limit }, parseAs: "text" }));

export function TablesPage() {
  const tables = useQuery({ queryKey: ["tables"], queryFn: () => body(api.GET("/api/v1/tables")), ...SLOW });
  return (
    <Page title="Tables" about="Spark SQL over what queries have written to memory sinks.">
      <Loaded from={tables}>
        {(tables) =>
          tables.length > 0 ? (
            <SqlConsole tables={tables} run={run} />
          ) : (
            <Card>
              <Empty icon={Table2} title="No tables yet">
                A query with <code>{"sink: {format: memory}"}</code> keeps its output in a table of its own
                name.
              </Empty>
            </Card>
          )
        }
      </Loaded>
    </Page>
  );
}
