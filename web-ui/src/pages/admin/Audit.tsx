import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { ScrollText } from "lucide-react";
import { useState } from "react";

import { api, body } from "../../api/client";
import { SLOW } from "../../api/reads";
import type { AuditEntry } from "../../api/types";
import { Button } from "../../components/controls";
import { Badge, Empty, Loaded } from "../../components/feedback";
import { Card } from "../../components/layout";
import { Table, type Column } from "../../components/Table";
import { dateTime } from "../../lib/format";

const PAGE = 100;

const COLUMNS: Column<AuditEntry>[] = [
  { title: "Time", className: "nowrap muted", cell: ({ time }) => dateTime(Date.parse(time)) },
  { title: "Caller", className: "nowrap", cell: ({ caller }) => caller },
  {
    title: "Call",
    className: "fill",
    cell: ({ method, path }) => (
      <pre>
        {method} {path}
      </pre>
    ),
  },
  { title: "Status", cell: ({ status }) => <Badge tone={status < 400 ? "good" : "bad"}>{status}</Badge> },
];

export function Audit() {
  // The last id of each page that has been passed.
  const [passed, setPassed] = useState<number[]>([]);
  const before = passed.at(-1);
  const entries = useQuery({
    queryKey: ["audit", before],
    queryFn: () => body(api.GET("/api/v1/audit", { params: { query: { before, limit: PAGE } } })),
    placeholderData: keepPreviousData,
    ...SLOW,
  });
  const last = entries.isPlaceholderData ? undefined : entries.data?.[PAGE - 1];
  const paging = (
    <>
      <Button disabled={passed.length === 0} onClick={() => setPassed(passed.slice(0, -1))}>
        Newer
      </Button>
      <Button disabled={!last} onClick={() => setPassed([...passed, last!.id])}>
        Older
      </Button>
    </>
  );
  return (
    <Card title="Audit log" actions={paging}>
      <Loaded from={entries}>
        {(entries) => (
          <Table
            label="Audit log"
            bounded
            columns={COLUMNS}
            rows={entries}
            rowKey={({ id }) => id}
            empty={
              <Empty icon={ScrollText} title="No entries">
                Calls that change something are recorded here.
              </Empty>
            }
          />
        )}
      </Loaded>
    </Card>
  );
}
