import { SearchX } from "lucide-react";
import { useState } from "react";
import { Link, useLocation } from "wouter";

import { api, named } from "../../api/client";
import { useModules } from "../../api/reads";
import { useRole } from "../../api/session";
import type { GuestFunction, Module } from "../../api/types";
import { DeleteButton } from "../../components/Dialog";
import { Ago, Badge, Empty, Loaded } from "../../components/feedback";
import { Card, Facts, Page } from "../../components/layout";
import { QueryLinks } from "../../components/QueryLinks";
import { Table, type Column } from "../../components/Table";
import { bytes, duration } from "../../lib/format";
import { route } from "../../lib/routes";
import { Upload } from "./Upload";

export function ModulePage({ name }: { name: string }) {
  const modules = useModules();
  return (
    <Loaded from={modules}>
      {(all) => {
        const module = all.find((module) => module.name === name);
        if (module) return <ModuleView module={module} />;
        if (!modules.isFetchedAfterMount) return null;
        return (
          <Empty icon={SearchX} title={`There is no module named ${name}`}>
            See <Link href="/modules">all modules</Link>.
          </Empty>
        );
      }}
    </Loaded>
  );
}

function ModuleView({ module }: { module: Module }) {
  const { name, versions } = module;
  const [, navigate] = useLocation();
  const mayDeploy = useRole("deployer");
  const [chosen, setChosen] = useState<number>();
  const shown = versions.find(({ version }) => version === chosen) ?? module;

  async function remove() {
    await api.DELETE("/api/v1/modules/{name}", named(name));
    navigate("/modules", { replace: true });
  }

  const columns: Column<Module["versions"][number]>[] = [
    {
      title: "Version",
      cell: ({ version }) => (
        <label className="check nowrap">
          <input
            type="radio"
            name="version"
            checked={version === shown.version}
            onChange={() => setChosen(version)}
          />
          {name}@{version}
        </label>
      ),
    },
    { title: "Used by", cell: ({ usedBy }) => <QueryLinks names={usedBy} /> },
    {
      title: "SHA-256",
      className: "mono muted wide-only",
      cell: ({ sha256 }) => <span title={sha256}>{sha256.slice(0, 12)}</span>,
    },
    { title: "Size", className: "number wide-only", cell: ({ size }) => bytes(size) },
    {
      title: "Uploaded",
      className: "number muted wide-only",
      cell: ({ createdAt }) => <Ago time={createdAt} />,
    },
    {
      title: "Actions",
      className: "actions",
      cell: ({ version }) =>
        mayDeploy &&
        versions.length > 1 && (
          <DeleteButton
            what={`${name}@${version}`}
            action={() =>
              api.DELETE("/api/v1/modules/{name}/versions/{version}", { params: { path: { name, version } } })
            }
          >
            <p>This version is removed for good. One that a query uses cannot be deleted.</p>
          </DeleteButton>
        ),
    },
  ];

  const actions = mayDeploy && (
    <DeleteButton what={name} action={remove}>
      <p>All its versions are removed for good. A module that a query uses cannot be deleted.</p>
    </DeleteButton>
  );
  return (
    <Page title={name} badge={<Badge>module</Badge>} actions={actions}>
      <Card>
        <Table
          label="Versions"
          columns={columns}
          rows={versions.toReversed()}
          rowKey={({ version }) => version}
        />
      </Card>
      {mayDeploy && <Upload module={name} />}
      <h2>Functions of version {shown.version}</h2>
      <div className="functions">
        {shown.functions.map((each) => (
          <FunctionCard
            key={each.name}
            module={name}
            usable={mayDeploy && shown.version === module.version}
            {...each}
          />
        ))}
      </div>
    </Page>
  );
}

function FunctionCard({
  module,
  usable,
  name,
  kind,
  doc,
  input,
  output,
  initial,
  params,
  state,
}: GuestFunction & { module: string; usable: boolean }) {
  const lines = (lines: (string | null)[]) => lines.some(Boolean) && <pre>{lines.join("\n")}</pre>;
  const actions = (
    <>
      <Badge tone="info">{kind}</Badge>
      {usable && (
        <Link className="small" href={route`/editor/function/${module}/${name}`}>
          Use in a query
        </Link>
      )}
    </>
  );
  return (
    <Card title={name} actions={actions} padded>
      {doc && <p className="muted">{doc}</p>}
      <Facts
        facts={{
          Input: lines([input]),
          Output: lines([output]),
          Params: lines(
            params.map(({ name, type, required }) => `${name} ${type}${required ? "" : " (optional)"}`),
          ),
          State: lines(
            state.map(
              ({ name, kind, key, value, ttlMs }) =>
                `${name}: ${kind} of (${key ? `${key}) to (` : ""}${value})${ttlMs ? `, kept ${duration(ttlMs)}` : ""}`,
            ),
          ),
          "Initial state": lines([initial]),
        }}
      />
    </Card>
  );
}
