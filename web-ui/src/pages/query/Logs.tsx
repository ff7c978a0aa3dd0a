import { useQuery } from "@tanstack/react-query";
import { ScrollText } from "lucide-react";
import { useState } from "react";

import { api, body } from "../../api/client";
import { LIVE } from "../../api/reads";
import type { LogEntry, LogLevel, QueryDetail } from "../../api/types";
import { SearchBox, Segmented } from "../../components/controls";
import { Badge, Empty, Loaded, type Tone } from "../../components/feedback";
import { Card } from "../../components/layout";
import { usePause } from "../../components/usePause";
import { Table, type Column } from "../../components/Table";
import { dateTime } from "../../lib/format";

const TONES: Record<LogLevel, Tone> = { debug: "neutral", info: "info", warn: "warn", error: "bad" };
const LEVELS = Object.keys(TONES) as LogLevel[];
const LIMIT = 500;

const COLUMNS: Column<LogEntry>[] = [
  { title: "Time", className: "top nowrap muted wide-only", cell: ({ time }) => dateTime(Date.parse(time)) },
  { title: "Level", className: "top", cell: ({ level }) => <Badge tone={TONES[level]}>{level}</Badge> },
  { title: "From", className: "top nowrap wide-only", cell: ({ source }) => source },
  { title: "Message", className: "fill", cell: ({ message }) => <pre>{message}</pre> },
];

export function Logs({ query: { name } }: { query: QueryDetail }) {
  const [paused, pauseButton] = usePause();
  const [least, setLeast] = useState<LogLevel>("debug");
  const [search, setSearch] = useState("");
  const logs = useQuery({
    queryKey: ["logs", name],
    queryFn: () =>
      body(api.GET("/api/v1/queries/{name}/logs", { params: { path: { name }, query: { limit: LIMIT } } })),
    enabled: !paused,
    ...LIVE,
  });
  const matches = ({ level, source, message }: LogEntry) =>
    LEVELS.indexOf(level) >= LEVELS.indexOf(least) &&
    `${source} ${message}`.toLowerCase().includes(search.toLowerCase());
  const actions = (
    <>
      <SearchBox label="Find in the logs" value={search} onChange={setSearch} />
      <Segmented label="Lowest level" options={LEVELS} value={least} onChange={setLeast} />
      {pauseButton}
    </>
  );
  return (
    <Card title="Logs, newest first" actions={actions}>
      <Loaded from={logs} quiet>
        {(entries) => (
          <Table
            label="Logs"
            bounded
            columns={COLUMNS}
            rows={entries.filter(matches).reverse()}
            rowKey={({ id }) => id}
            empty={
              <Empty
                icon={ScrollText}
                title={entries.length > 0 ? "No line matches" : "Nothing has been logged"}
              />
            }
          />
        )}
      </Loaded>
    </Card>
  );
}
