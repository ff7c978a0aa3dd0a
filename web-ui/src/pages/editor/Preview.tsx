import { useMutation } from "@tanstack/react-query";
import { Inbox, Play } from "lucide-react";
import { useState } from "react";

import { READ_ONLY } from "../../api/cache";
import { api, exactBody } from "../../api/client";
import type { Column, Plan, Preview, Rows } from "../../api/types";
import { Button, Field } from "../../components/controls";
import { DeadLetterTable } from "../../components/DeadLetterTable";
import { Empty, Failure, Notice } from "../../components/feedback";
import { Card } from "../../components/layout";
import { RowsTable } from "../../components/RowsTable";
import { plural } from "../../lib/format";
import { parseExact } from "../../lib/json";
import type { Draft } from "./deploy";

function parseLines(source: string, text: string): Rows["rows"] {
  return text.split("\n").flatMap((line, index) => {
    if (!line.trim()) return [];
    try {
      if (!line.trim().startsWith("{")) throw new Error("it does not start with {");
      return [parseExact(line) as Rows["rows"][number]];
    } catch (cause) {
      throw new Error(
        `Line ${index + 1} of the sample for ${source} is not a JSON object: ${(cause as Error).message}`,
        { cause },
      );
    }
  });
}

export function usePreview(draft: Draft, plan?: Plan | null) {
  const [samples, setSamples] = useState(new Map<string, string>());
  const sourceNodes = plan?.nodes.filter(({ inputs, streaming }) => streaming && inputs.length === 0);
  const sources = new Map(sourceNodes?.map(({ step, columns }) => [step, columns]));
  const result = useMutation({
    async mutationFn({ text, vars }: Draft) {
      const given = [...samples].filter(([source, lines]) => sources.has(source) && lines.trim());
      const rows = Object.fromEntries(given.map(([source, lines]) => [source, parseLines(source, lines)]));
      return exactBody<Preview>(
        api.POST("/api/v1/preview", { body: { query: text, vars, samples: rows }, parseAs: "text" }),
      );
    },
    ...READ_ONLY,
  });
  return {
    sources,
    samples,
    setSample: (source: string, lines: string) => setSamples(new Map(samples).set(source, lines)),
    run: () => result.mutate(draft),
    result,
    outdated: result.isSuccess && result.variables.text !== draft.text,
  };
}

const shape = (columns: Column[]) =>
  `{${columns.map(({ name }) => `${JSON.stringify(name)}: …`).join(", ")}}`;

export function PreviewPanel({
  sources,
  samples,
  setSample,
  run,
  result,
  outdated,
}: ReturnType<typeof usePreview>) {
  const { data, error, isPending } = result;
  return (
    <>
      {[...sources].map(([source, columns]) => (
        <Field key={source} label={`Sample rows for ${source}`}>
          <textarea
            rows={3}
            spellCheck={false}
            placeholder={`${shape(columns)}\nOne JSON object a line. Leave this empty to read the source itself.`}
            value={samples.get(source) ?? ""}
            onChange={(event) => setSample(source, event.target.value)}
          />
        </Field>
      ))}
      <div className="row">
        <Button icon={Play} busy={isPending} onClick={run}>
          Run the preview
        </Button>
        <span className="muted small">It touches no sink and no checkpoint.</span>
      </div>
      <Failure error={error} />
      {outdated && <Notice tone="warn">The query has changed since this preview.</Notice>}
      {data?.sinks.map(({ name, truncated, ...rows }) => (
        <Card
          key={name}
          title={`Rows for ${name}`}
          actions={
            <span className="muted small">
              {truncated && "the first "}
              {plural(rows.rows.length, "row")}
            </span>
          }
        >
          <RowsTable
            label={`Preview of ${name}`}
            {...rows}
            empty={<Empty icon={Inbox} title="No rows came out" />}
          />
        </Card>
      ))}
      {data && data.deadLetters.rows.length > 0 && (
        <Card title="Dead letters">
          <DeadLetterTable rows={data.deadLetters.rows} />
        </Card>
      )}
      {data && data.logs.length > 0 && (
        <Card title="Logs" padded>
          <pre>{data.logs.join("\n")}</pre>
        </Card>
      )}
    </>
  );
}
