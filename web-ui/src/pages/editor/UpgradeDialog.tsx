import { useQuery } from "@tanstack/react-query";
import { structuredPatch } from "diff";

import { queryDetail } from "../../api/reads";
import type { Compatibility } from "../../api/types";
import { ActionDialog } from "../../components/Dialog";
import { Loaded, Notice } from "../../components/feedback";
import { Conflicts, Sentences } from "./Verdict";

interface UpgradeDialogProps {
  name: string;
  text: string;
  compatibility: Compatibility;
  action: () => Promise<unknown>;
  onClose: () => void;
}

export function UpgradeDialog({ name, text, compatibility, ...dialog }: UpgradeDialogProps) {
  const deployed = useQuery(queryDetail(name));
  const { compatible, changes } = compatibility;
  return (
    <ActionDialog title={`Upgrade ${name}?`} verb="Upgrade" disabled={!compatible} {...dialog}>
      {compatible ? (
        <Notice tone="good" title="Compatible with the checkpoint">
          It goes on from the last committed batch.
        </Notice>
      ) : (
        <Conflicts {...compatibility} />
      )}
      {changes.length > 0 && (
        <Notice tone="info" title="What changes">
          <Sentences items={changes} />
        </Notice>
      )}
      <Loaded from={deployed}>{({ definition }) => <Diff before={definition} after={text} />}</Loaded>
    </ActionDialog>
  );
}

function Diff({ before, after }: { before: string; after: string }) {
  const { hunks } = structuredPatch("", "", `${before.trimEnd()}\n`, `${after.trimEnd()}\n`, "", "", {
    context: 2,
  });
  if (hunks.length === 0) return <p className="muted">The query file is unchanged.</p>;
  const lines = hunks.flatMap(({ lines }, index) => (index > 0 ? ["…", ...lines] : lines));
  return (
    <pre className="diff" role="group" aria-label="Changes to the query file">
      {lines.map((line, index) => {
        const Line = line.startsWith("+") ? "ins" : line.startsWith("-") ? "del" : "span";
        return <Line key={index}>{line}</Line>;
      })}
    </pre>
  );
}
