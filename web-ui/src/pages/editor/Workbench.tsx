import { useMutation } from "@tanstack/react-query";
import { Eye, Rocket, Undo2 } from "lucide-react";
import { useMemo, useRef, useState } from "react";
import { useLocation } from "wouter";

import { useModules } from "../../api/reads";
import type { QueryDetail } from "../../api/types";
import { Button, Segmented } from "../../components/controls";
import { Failure } from "../../components/feedback";
import { Card, Page } from "../../components/layout";
import { PlanGraph } from "../../components/PlanGraph";
import { SchemaTable } from "../../components/RowsTable";
import type { EditorHandle } from "../../editor/CodeEditor";
import YamlEditor from "../../editor/YamlEditor";
import { route } from "../../lib/routes";
import { Stored, useStored } from "../../lib/stored";
import { deploy, upgrade, useValidation } from "./deploy";
import { EXAMPLES } from "./examples";
import { PreviewPanel, usePreview } from "./Preview";
import { UpgradeDialog } from "./UpgradeDialog";
import { Verdict } from "./Verdict";

const PANELS = ["Schema", "Plan", "Preview"] as const;

interface WorkbenchProps {
  /** Edits are kept under this name, for the life of the tab. */
  draftName: string;
  original: string;
  example?: string;
  deployed?: QueryDetail;
}

export function Workbench({ draftName, original, example, deployed }: WorkbenchProps) {
  const [, navigate] = useLocation();
  const edits = useMemo(() => new Stored("sessionStorage", `draft:${draftName}`), [draftName]);
  const draft = { text: useStored(edits) ?? original, vars: deployed?.vars ?? {} };
  const editor = useRef<EditorHandle>(null);
  const modules = useModules().data;
  const [panel, setPanel] = useState<(typeof PANELS)[number]>("Schema");
  const [reviewing, setReviewing] = useState(false);
  const { validation, isCurrent } = useValidation(draft, deployed?.name);
  const { plan, errors, valid, compatibility, upgrades = deployed?.name } = validation.data ?? {};
  const preview = usePreview(draft, plan);

  function open({ name }: QueryDetail) {
    edits.set(null);
    navigate(route`/queries/${name}`);
  }
  const deployment = useMutation({ mutationFn: () => deploy(draft).then(open) });

  function showPreview() {
    setPanel("Preview");
    preview.run();
  }

  const actions = (
    <>
      {example && (
        <select
          aria-label="Example"
          value={example}
          onChange={(event) => navigate(route`/editor/example/${event.target.value}`)}
        >
          {EXAMPLES.map(({ id, title }) => (
            <option key={id} value={id}>
              {title}
            </option>
          ))}
        </select>
      )}
      {draft.text !== original && (
        <Button icon={Undo2} onClick={() => edits.set(null)}>
          Revert
        </Button>
      )}
      <Button icon={Eye} title="Ctrl+Enter" busy={preview.result.isPending} onClick={showPreview}>
        Preview
      </Button>
      {upgrades ? (
        <Button
          variant="primary"
          icon={Rocket}
          disabled={!isCurrent || !compatibility}
          onClick={() => setReviewing(true)}
        >
          Upgrade…
        </Button>
      ) : (
        <Button
          variant="primary"
          icon={Rocket}
          disabled={!isCurrent || !valid}
          busy={deployment.isPending}
          onClick={() => deployment.mutate()}
        >
          Deploy
        </Button>
      )}
    </>
  );

  return (
    <Page title={deployed ? `Edit ${deployed.name}` : "New query"} actions={actions}>
      <Failure error={deployment.error} />
      <div className="workbench">
        <Card>
          <YamlEditor
            ref={editor}
            modules={modules}
            value={draft.text}
            diagnostics={isCurrent ? errors : undefined}
            onChange={(text) => {
              edits.set(text === original ? null : text);
              deployment.reset();
            }}
            onSubmit={showPreview}
          />
        </Card>
        <div className="stack">
          <div className={`stack ${isCurrent || validation.error ? "" : "outdated"}`}>
            <Failure error={validation.error} />
            {validation.data && (
              <Verdict {...validation.data} vars={draft.vars} goTo={(error) => editor.current?.goTo(error)} />
            )}
          </div>
          <div>
            <Segmented label="Panel" options={PANELS} value={panel} onChange={setPanel} />
          </div>
          {panel === "Preview" && <PreviewPanel {...preview} />}
          {panel !== "Preview" && !plan && (
            <p className="muted">The {panel.toLowerCase()} appears when the query has no errors.</p>
          )}
          {panel === "Plan" && plan && (
            <Card>
              <PlanGraph plan={plan} />
            </Card>
          )}
          {panel === "Schema" &&
            plan?.sinks.map(({ name, format, outputMode, columns }) => (
              <Card
                key={name}
                title={`Output of ${name}`}
                actions={
                  <span className="muted small">
                    {format}, {outputMode} mode
                  </span>
                }
              >
                <SchemaTable label={`Schema of ${name}`} columns={columns} />
              </Card>
            ))}
        </div>
      </div>
      {reviewing && upgrades && compatibility && (
        <UpgradeDialog
          name={upgrades}
          text={draft.text}
          compatibility={compatibility}
          action={() => upgrade(upgrades, draft).then(open)}
          onClose={() => setReviewing(false)}
        />
      )}
    </Page>
  );
}
