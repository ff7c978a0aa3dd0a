import { useQuery } from "@tanstack/react-query";
import { Database } from "lucide-react";
import { useState } from "react";

import { api, body, exactBody, named } from "../../api/client";
import { SLOW, useRetainedBatches } from "../../api/reads";
import type { QueryDetail, Rows } from "../../api/types";
import { Empty, Loaded } from "../../components/feedback";
import { Card } from "../../components/layout";
import { SqlConsole } from "../../components/SqlConsole";

export function State({ query }: { query: QueryDetail }) {
  if (!query.plan.nodes.some((node) => node.state)) {
    return (
      <Card>
        <Empty icon={Database} title="This query keeps no state">
          The state of aggregations, joins, deduplication and stateful functions can be read here with SQL.
        </Empty>
      </Card>
    );
  }
  return <StateConsole name={query.name} />;
}

function StateConsole({ name }: { name: string }) {
  const [batch, setBatch] = useState("");
  const batches = useRetainedBatches(name).data ?? [];
  const tables = useQuery({
    queryKey: ["state", name],
    queryFn: () => body(api.GET("/api/v1/queries/{name}/state", named(name))),
    refetchInterval: ({ state }) => (state.data?.length ? false : SLOW.refetchInterval),
  });
  const run = (sql: string, limit: number) =>
    exactBody<Rows>(
      api.POST("/api/v1/queries/{name}/state", {
        ...named(name),
        body: { sql, limit, batch: batch ? Number(batch) : undefined },
        parseAs: "text",
      }),
    );
  // The chosen batch stays in the list when it expires, so that the choice is not silently another.
  const choices = new Set(
    [...batches.map(({ batchId }) => String(batchId)).reverse(), batch].filter(Boolean),
  );
  return (
    <Loaded from={tables}>
      {(tables) =>
        tables.length > 0 ? (
          <SqlConsole tables={tables} run={run}>
            <select aria-label="As of" value={batch} onChange={(event) => setBatch(event.target.value)}>
              <option value="">As of the latest batch</option>
              {[...choices].map((id) => (
                <option key={id} value={id}>
                  As of batch {id}
                </option>
              ))}
            </select>
          </SqlConsole>
        ) : (
          <Card>
            <Empty icon={Database} title="No state yet">
              It can be read once the first batch is committed.
            </Empty>
          </Card>
        )
      }
    </Loaded>
  );
}
