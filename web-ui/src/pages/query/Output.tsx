import { useQuery } from "@tanstack/react-query";
import { Inbox, MailCheck } from "lucide-react";

import { api, exactBody, named } from "../../api/client";
import { LIVE } from "../../api/reads";
import type { QueryDetail, Rows, SinkRows } from "../../api/types";
import { DeadLetterTable } from "../../components/DeadLetterTable";
import { Empty, Loaded } from "../../components/feedback";
import { Card } from "../../components/layout";
import { usePause } from "../../components/usePause";
import { RowsTable } from "../../components/RowsTable";

export function Output({ query: { name, plan } }: { query: QueryDetail }) {
  const [paused, pauseButton] = usePause();
  const output = useQuery({
    queryKey: ["output", name],
    queryFn: () =>
      exactBody<SinkRows[]>(api.GET("/api/v1/queries/{name}/output", { ...named(name), parseAs: "text" })),
    enabled: !paused,
    ...LIVE,
  });
  return (
    <Loaded from={output} quiet>
      {(output) =>
        plan.sinks.map((sink) => {
          const { columns, rows } = output.find(({ name }) => name === sink.name) ?? {
            columns: [],
            rows: [],
          };
          const about = (
            <span className="muted small">
              {sink.format}, {sink.outputMode} mode, newest first
            </span>
          );
          return (
            <Card
              key={sink.name}
              title={`Last rows of ${sink.name}`}
              actions={
                <>
                  {about}
                  {pauseButton}
                </>
              }
            >
              <RowsTable
                label={`Output of ${sink.name}`}
                columns={columns}
                rows={rows.toReversed()}
                empty={
                  <Empty icon={Inbox} title="No recent output">
                    Rows appear here as they are written. In append mode, a window is written once the
                    watermark has passed it.
                  </Empty>
                }
              />
            </Card>
          );
        })
      }
    </Loaded>
  );
}

export function DeadLetters({ query: { name } }: { query: QueryDetail }) {
  const [paused, pauseButton] = usePause();
  const letters = useQuery({
    queryKey: ["dead-letters", name],
    queryFn: () =>
      exactBody<Rows>(api.GET("/api/v1/queries/{name}/dead-letters", { ...named(name), parseAs: "text" })),
    enabled: !paused,
    ...LIVE,
  });
  return (
    <Card title="Last dead letters" actions={pauseButton}>
      <Loaded from={letters} quiet>
        {({ rows }) =>
          rows.length > 0 ? (
            <DeadLetterTable rows={rows.toReversed()} />
          ) : (
            <Empty icon={MailCheck} title="No recent dead letters">
              If the query has a <code>deadLetters</code> sink, rows that a function refuses, and malformed or
              late ones, go there and are shown here.
            </Empty>
          )
        }
      </Loaded>
    </Card>
  );
}
