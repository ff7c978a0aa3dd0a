import { useMutation, useQuery } from "@tanstack/react-query";
import { Inbox, Send, Timer } from "lucide-react";
import { useState } from "react";
import { useLocation } from "wouter";

import { api, body, exactBody, named, verbatim } from "../../api/client";
import { LIVE } from "../../api/reads";
import { useRole } from "../../api/session";
import type { Stream, StreamRows } from "../../api/types";
import { Button, Field, Snippet } from "../../components/controls";
import { DeleteButton, FormButton, textOf } from "../../components/Dialog";
import { Badge, Empty, Failure, Loaded } from "../../components/feedback";
import { Card, Facts, Page, Stats } from "../../components/layout";
import { QueryLinks } from "../../components/QueryLinks";
import { Cell } from "../../components/RowsTable";
import { Table } from "../../components/Table";
import { usePause } from "../../components/usePause";
import { bytes, count, duration, plural } from "../../lib/format";
import { SAMPLE_ROW, SendRowsCommand } from "./SendRowsCommand";

export function StreamPage({ name }: { name: string }) {
  const stream = useQuery({
    queryKey: ["stream", name],
    queryFn: () => body(api.GET("/api/v1/streams/{name}", named(name))),
    ...LIVE,
  });
  const mayDeploy = useRole("deployer");
  return (
    <Page
      title={name}
      badge={<Badge>stream</Badge>}
      actions={mayDeploy && stream.data && <Actions {...stream.data} />}
    >
      <Loaded from={stream}>
        {(stream) => (
          <>
            <Stats
              stats={[
                { label: "Rows kept", value: count(stream.endOffset - stream.startOffset) },
                { label: "Rows ever sent", value: count(stream.endOffset) },
                {
                  label: "Size",
                  value: bytes(stream.bytes),
                  note: `at most ${bytes(stream.retentionBytes)}`,
                },
                { label: "Kept for", value: duration(stream.retentionSeconds * 1000) },
              ]}
            />
            <div className="workbench">
              <LastRows name={name} />
              <div className="stack">
                {mayDeploy && <SendRows name={name} />}
                <Card title="Read it in a query" padded>
                  <Snippet>{`format: http\noptions: {stream: ${JSON.stringify(name)}}`}</Snippet>
                  <Facts facts={{ "Read by": <QueryLinks names={stream.usedBy} /> }} />
                </Card>
              </div>
            </div>
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Actions({ name, retentionBytes, retentionSeconds }: Stream) {
  const [, navigate] = useLocation();
  const save = (form: FormData) =>
    api.PUT("/api/v1/streams/{name}", {
      ...named(name),
      body: {
        retentionSeconds: Math.round(Number(textOf(form, "hours")) * 3600),
        retentionBytes: Math.round(Number(textOf(form, "megabytes")) * 1e6),
      },
    });
  async function remove() {
    await api.DELETE("/api/v1/streams/{name}", named(name));
    navigate("/streams", { replace: true });
  }
  return (
    <>
      <FormButton title="Retention" verb="Save" icon={Timer} action={save}>
        <p>The oldest rows are dropped when either limit is passed, whether or not a query has read them.</p>
        <div className="row">
          <Field label="Hours">
            <input
              name="hours"
              type="number"
              min={0}
              step="any"
              required
              defaultValue={retentionSeconds / 3600}
            />
          </Field>
          <Field label="Megabytes">
            <input
              name="megabytes"
              type="number"
              min={0}
              step="any"
              required
              defaultValue={retentionBytes / 1e6}
            />
          </Field>
        </div>
      </FormButton>
      <DeleteButton what={name} action={remove}>
        <p>Its rows are removed for good. A stream that a query reads cannot be deleted.</p>
      </DeleteButton>
    </>
  );
}

function LastRows({ name }: { name: string }) {
  const [paused, pauseButton] = usePause();
  const rows = useQuery({
    queryKey: ["stream-rows", name],
    queryFn: () =>
      exactBody<StreamRows>(api.GET("/api/v1/streams/{name}/rows", { ...named(name), parseAs: "text" })),
    enabled: !paused,
    ...LIVE,
  });
  return (
    <Card title="Last rows" actions={pauseButton}>
      <Loaded from={rows} quiet>
        {({ startOffset, rows }) => (
          <Table
            label="Last rows"
            bounded
            rows={rows.map((row, index) => ({ row, offset: startOffset + index })).reverse()}
            rowKey={({ offset }) => offset}
            columns={[
              { title: "Offset", className: "number top muted", cell: ({ offset }) => offset },
              { title: "Row", className: "fill", cell: ({ row }) => <Cell value={row} /> },
            ]}
            empty={<Empty icon={Inbox} title="No rows" />}
          />
        )}
      </Loaded>
    </Card>
  );
}

function SendRows({ name }: { name: string }) {
  const [text, setText] = useState("");
  const { mutate, data, error, isPending } = useMutation({
    mutationFn: () =>
      body(api.POST("/api/v1/streams/{name}", { ...named(name), ...verbatim(text, "application/json") })),
  });
  return (
    <Card title="Send rows" padded>
      <Field label="JSON lines, or an array of objects">
        <textarea
          rows={4}
          spellCheck={false}
          placeholder={SAMPLE_ROW}
          value={text}
          onChange={(event) => setText(event.target.value)}
        />
      </Field>
      <div className="row">
        <Button
          variant="primary"
          icon={Send}
          disabled={!text.trim()}
          busy={isPending}
          onClick={() => mutate()}
        >
          Send
        </Button>
        <span className="muted" role="status">
          {data && `Stored ${plural(data.rows, "row")} from offset ${data.startOffset}.`}
        </span>
      </div>
      <Failure error={error} />
      <SendRowsCommand stream={name} />
    </Card>
  );
}
