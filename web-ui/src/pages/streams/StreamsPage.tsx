import { useQuery } from "@tanstack/react-query";
import { Waves } from "lucide-react";
import { Link, useLocation } from "wouter";

import { api, body, named } from "../../api/client";
import { SLOW } from "../../api/reads";
import { useRole } from "../../api/session";
import type { Stream } from "../../api/types";
import { Field } from "../../components/controls";
import { FormButton, textOf } from "../../components/Dialog";
import { Empty, Loaded } from "../../components/feedback";
import { Card, Page } from "../../components/layout";
import { QueryLinks } from "../../components/QueryLinks";
import { Table, type Column } from "../../components/Table";
import { bytes, count, duration } from "../../lib/format";
import { route } from "../../lib/routes";
import { SendRowsCommand } from "./SendRowsCommand";

const rowsKept = (stream: Stream) => stream.endOffset - stream.startOffset;

const COLUMNS: Column<Stream>[] = [
  {
    title: "Name",
    sortBy: ({ name }) => name,
    cell: ({ name }) => (
      <Link className="strong nowrap" href={route`/streams/${name}`}>
        {name}
      </Link>
    ),
  },
  { title: "Read by", cell: ({ usedBy }) => <QueryLinks names={usedBy} /> },
  { title: "Rows kept", className: "number", sortBy: rowsKept, cell: (stream) => count(rowsKept(stream)) },
  {
    title: "Size",
    className: "number wide-only",
    sortBy: (stream) => stream.bytes,
    cell: (stream) => bytes(stream.bytes),
  },
  {
    title: "Retention",
    className: "number muted wide-only",
    cell: (stream) => `${duration(stream.retentionSeconds * 1000)} or ${bytes(stream.retentionBytes)}`,
  },
];

export function StreamsPage() {
  const [, navigate] = useLocation();
  const streams = useQuery({
    queryKey: ["streams"],
    queryFn: () => body(api.GET("/api/v1/streams")),
    ...SLOW,
  });
  async function create(form: FormData) {
    const name = textOf(form, "name");
    // PUT would set an existing stream's retention back to the default.
    if (streams.data?.some((stream) => stream.name === name))
      throw new Error(`There is already a stream named ${name}.`);
    await api.PUT("/api/v1/streams/{name}", { ...named(name), body: {} });
    navigate(route`/streams/${name}`);
  }
  const actions = useRole("deployer") && (
    <FormButton title="New stream" verb="Create" action={create}>
      <Field label="Name">
        <input name="name" required />
      </Field>
    </FormButton>
  );
  return (
    <Page
      title="Streams"
      about="Rows sent over HTTP, stored durably for queries to read and replay."
      actions={actions}
    >
      <Loaded from={streams}>
        {(streams) => (
          <Card>
            <Table
              label="Streams"
              columns={COLUMNS}
              rows={streams}
              rowKey={({ name }) => name}
              empty={
                <>
                  <Empty icon={Waves} title="No streams yet">
                    Sending the first row creates one.
                  </Empty>
                  <div className="padded">
                    <SendRowsCommand stream="orders" />
                  </div>
                </>
              }
            />
          </Card>
        )}
      </Loaded>
    </Page>
  );
}
