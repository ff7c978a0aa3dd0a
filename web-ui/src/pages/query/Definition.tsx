import { Link } from "wouter";

import type { QueryDetail } from "../../api/types";
import { Notice } from "../../components/feedback";
import { Card, Facts } from "../../components/layout";
import { YamlEditor } from "../../editor/lazy";
import { dateTime } from "../../lib/format";
import { route } from "../../lib/routes";

export function Definition({ query }: { query: QueryDetail }) {
  const modules = Object.entries(query.modules).map(([alias, pinned]) => (
    <div key={alias}>
      {alias} is <Link href={route`/modules/${pinned.split("@")[0]!}`}>{pinned}</Link>
    </div>
  ));
  const vars = Object.entries(query.vars).map(([name, value]) => (
    <pre key={name}>
      {name}={value}
    </pre>
  ));
  return (
    <div className="workbench">
      <Card>
        <YamlEditor value={query.definition} />
      </Card>
      <div className="stack">
        {query.plan.warnings.map((warning) => (
          <Notice key={warning} tone="warn">
            {warning}
          </Notice>
        ))}
        <Card padded>
          <Facts
            facts={{
              Revision: query.revision,
              Modules: modules.length > 0 && modules,
              Variables: vars.length > 0 && vars,
              Checkpoint: <code>{query.checkpointLocation}</code>,
              Id: query.id && <code>{query.id}</code>,
              "Run id": query.runId && <code>{query.runId}</code>,
              Deployed: dateTime(Date.parse(query.createdAt)),
              Changed: dateTime(Date.parse(query.updatedAt)),
              "Restarts after a fault": query.restarts,
            }}
          />
        </Card>
      </div>
    </div>
  );
}
