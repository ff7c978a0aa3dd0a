import type { Rows } from "../api/types";
import { Badge } from "./feedback";
import { Cell } from "./RowsTable";
import { Table } from "./Table";

interface DeadLetter {
  time?: string;
  batchId?: number;
  step?: string;
  reason?: string;
  error?: string;
  row?: string | null;
  /** Base64. */
  raw?: string | null;
  origin?: string | null;
}

function decode(base64: string): string {
  try {
    return new TextDecoder().decode(Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0)));
  } catch {
    // The server replaces a value that holds a secret.
    return base64;
  }
}

export function DeadLetterTable({ rows }: Pick<Rows, "rows">) {
  return (
    <Table<DeadLetter>
      label="Dead letters"
      bounded
      rows={rows}
      columns={[
        {
          title: "Batch",
          className: "top muted",
          cell: ({ batchId, time }) => <span title={time}>{batchId}</span>,
        },
        { title: "Step", className: "top nowrap", cell: ({ step }) => step },
        {
          title: "Reason",
          className: "top",
          cell: ({ reason }) => <Badge tone={reason === "function" ? "bad" : "warn"}>{reason}</Badge>,
        },
        { title: "Error", className: "top half", cell: ({ error }) => <Cell value={error} /> },
        {
          title: "Row",
          className: "top half",
          cell: ({ row, raw, origin }) => (
            <>
              <Cell value={raw ? decode(raw) : row} />
              {origin && <div className="muted small">{origin}</div>}
            </>
          ),
        },
      ]}
    />
  );
}
