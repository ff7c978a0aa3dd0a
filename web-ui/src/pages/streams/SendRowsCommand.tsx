import { SERVER } from "../../api/client";
import { useServer } from "../../api/session";
import { Snippet } from "../../components/controls";
import { shellWord } from "../../lib/format";

export const SAMPLE_ROW = '{"item": "tea", "amount": 4.5}';

export function SendRowsCommand({ stream }: { stream: string }) {
  const parts = [
    `curl ${shellWord(`${SERVER}/api/v1/streams/${encodeURIComponent(stream)}`)}`,
    useServer().authentication && '-H "Authorization: Bearer $WASMILL_TOKEN"',
    "-H 'Content-Type: application/json'",
    `-d ${shellWord(SAMPLE_ROW)}`,
  ];
  return <Snippet>{parts.filter(Boolean).join(" \\\n  ")}</Snippet>;
}
