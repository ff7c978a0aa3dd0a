import { useMutation, useQuery } from "@tanstack/react-query";
import { Timer, Wrench } from "lucide-react";
import { useState } from "react";
import { useLocation } from "wouter";

import { api, body, exactBody, named } from "../../api/client";
import { SLOW } from "../../api/reads";
import { useRole } from "../../api/session";
import type { NamedTable, Rows } from "../../api/types";
import { Button, Field, Snippet } from "../../components/controls";
import { DeleteButton, FormButton, textOf } from "../../components/Dialog";
import { Ago, Badge, Failure, Loaded, Notice } from "../../components/feedback";
import { Card, Facts, Page, Stats } from "../../components/layout";
import { QueryLinks } from "../../components/QueryLinks";
import { SqlConsole } from "../../components/SqlConsole";
import { Table, type Column } from "../../components/Table";
import { bytes, count, duration, MISSING, plural } from "../../lib/format";

const COMMITS: Column<NamedTable["history"][number]>[] = [
  { title: "Version", className: "number", cell: ({ version }) => version },
  { title: "Time", cell: ({ time }) => <Ago time={time} /> },
  { title: "Operation", className: "nowrap", cell: ({ operation }) => operation ?? MISSING },
  { title: "Rows written", className: "number", cell: ({ rowsAdded }) => count(rowsAdded) },
  {
    title: "Files",
    className: "number wide-only",
    cell: ({ filesAdded, filesRemoved }) => `+${count(filesAdded)} −${count(filesRemoved)}`,
  },
];

export function TablePage({ name }: { name: string }) {
  const table = useQuery({
    queryKey: ["table", name],
    queryFn: () => body(api.GET("/api/v1/tables/{name}", named(name))),
    ...SLOW,
  });
  const maintain = useMutation({ mutationFn: () => api.POST("/api/v1/tables/{name}/maintain", named(name)) });
  const actions = useRole("deployer") && table.data && (
    <>
      <Button icon={Wrench} busy={maintain.isPending} onClick={() => maintain.mutate()}>
        Maintain now
      </Button>
      <Settings {...table.data} />
    </>
  );
  return (
    <Page title={name} badge={<Badge>table</Badge>} actions={actions}>
      <Failure error={maintain.error} />
      <Loaded from={table}>
        {(table) => (
          <>
            {table.error && (
              <Notice tone="bad" title="This table cannot be read">
                <pre>{table.error}</pre>
              </Notice>
            )}
            {table.current && (
              <>
                <Stats
                  stats={[
                    { label: "Rows", value: count(table.current.rows) },
                    {
                      label: "Size",
                      value: bytes(table.current.bytes),
                      note: plural(table.current.files, "file"),
                    },
                    { label: "Version", value: count(table.current.version) },
                    {
                      label: "Retention",
                      value: duration(table.retentionSeconds * 1000),
                      note: "of replaced files",
                    },
                  ]}
                />
                <Console table={table} />
              </>
            )}
            <div className="workbench">
              <Card title="History">
                <Table
                  label="History"
                  bounded
                  columns={COMMITS}
                  rows={table.history}
                  rowKey={({ version }) => version}
                />
              </Card>
              <About {...table} />
            </div>
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Console({ table }: { table: NamedTable }) {
  const [version, setVersion] = useState("");
  const run = (sql: string, limit: number) =>
    exactBody<Rows>(
      api.POST("/api/v1/tables/{name}/sql", {
        ...named(table.name),
        body: { sql, limit, version: version ? Number(version) : undefined },
        parseAs: "text",
      }),
    );
  return (
    <SqlConsole tables={[table]} run={run}>
      <label className="row muted">
        As of version
        <input
          type="number"
          min={0}
          placeholder="newest"
          value={version}
          onChange={(event) => setVersion(event.target.value)}
        />
      </label>
    </SqlConsole>
  );
}

function About({ name, location, partitionBy, properties, writtenBy, readBy, lastMaintenance }: NamedTable) {
  const settings = Object.entries(properties).map(([key, value]) => `${key} = ${value}`);
  return (
    <Card title="Use it in a query" padded>
      <Snippet>{`table: ${JSON.stringify(name)}`}</Snippet>
      <Facts
        facts={{
          "Written by": <QueryLinks names={writtenBy} />,
          "Read by": <QueryLinks names={readBy} />,
          Location: <code>{location}</code>,
          "Partitioned by": partitionBy.join(", "),
          Properties: settings.length > 0 && <pre>{settings.join("\n")}</pre>,
          Maintained: lastMaintenance && <Upkeep {...lastMaintenance} />,
          "Files kept for": lastMaintenance?.keptFor.length ? (
            <QueryLinks names={lastMaintenance.keptFor} />
          ) : null,
        }}
      />
    </Card>
  );
}

function Upkeep({ time, error, ...done }: NonNullable<NamedTable["lastMaintenance"]>) {
  const compacted = `compacted ${plural(done.filesCompacted, "file")} into ${count(done.filesWritten)}`;
  const vacuumed = `vacuumed ${plural(done.filesVacuumed, "file")} (${bytes(done.bytesVacuumed)})`;
  return (
    <>
      <Ago time={time} />:{" "}
      {error ? <span className="toned tone-bad">{error}</span> : `${compacted}, ${vacuumed}`}
    </>
  );
}

function Settings({ name, retentionSeconds }: NamedTable) {
  const [, navigate] = useLocation();
  function save(form: FormData) {
    const hours = textOf(form, "hours");
    return api.PUT("/api/v1/tables/{name}", {
      ...named(name),
      body: { retentionSeconds: hours ? Math.round(Number(hours) * 3600) : undefined },
    });
  }
  async function drop() {
    await api.DELETE("/api/v1/tables/{name}", named(name));
    navigate("/tables", { replace: true });
  }
  return (
    <>
      <FormButton title="Retention" verb="Save" icon={Timer} action={save}>
        <p>
          Files that a later version has replaced are deleted after this long, and the versions that need them
          can then no longer be read. The table's rows never expire.
        </p>
        <Field label="Hours, or nothing for the default">
          <input name="hours" type="number" min={0} step="any" defaultValue={retentionSeconds / 3600} />
        </Field>
      </FormButton>
      <DeleteButton what={name} verb="Drop" action={drop}>
        <p>Its files are deleted for good. A table that a query writes or reads cannot be dropped.</p>
      </DeleteButton>
    </>
  );
}
