import { Box } from "lucide-react";
import { Link } from "wouter";

import { useModules } from "../../api/reads";
import { useRole } from "../../api/session";
import type { Module } from "../../api/types";
import { Ago, Empty, Loaded } from "../../components/feedback";
import { Card, Page } from "../../components/layout";
import { QueryLinks } from "../../components/QueryLinks";
import { Table, type Column } from "../../components/Table";
import { bytes } from "../../lib/format";
import { route } from "../../lib/routes";
import { Upload } from "./Upload";

const COLUMNS: Column<Module>[] = [
  {
    title: "Name",
    sortBy: ({ name }) => name,
    cell: ({ name }) => (
      <Link className="strong nowrap" href={route`/modules/${name}`}>
        {name}
      </Link>
    ),
  },
  { title: "Newest", className: "nowrap", cell: ({ version }) => `version ${version}` },
  { title: "Functions", className: "number", cell: ({ functions }) => functions.length },
  {
    title: "Size",
    className: "number wide-only",
    sortBy: ({ size }) => size,
    cell: ({ size }) => bytes(size),
  },
  {
    title: "Used by",
    cell: ({ versions }) => <QueryLinks names={versions.flatMap(({ usedBy }) => usedBy)} />,
  },
  {
    title: "Uploaded",
    className: "number muted wide-only",
    sortBy: ({ createdAt }) => createdAt,
    cell: ({ createdAt }) => <Ago time={createdAt} />,
  },
];

export function ModulesPage() {
  return (
    <Page title="Modules" about="WebAssembly components that hold your functions.">
      {useRole("deployer") && <Upload />}
      <Loaded from={useModules()}>
        {(modules) => (
          <Card>
            <Table
              label="Modules"
              columns={COLUMNS}
              rows={modules}
              rowKey={({ name }) => name}
              empty={
                <Empty icon={Box} title="No modules yet">
                  Start one with <code>wasmill new</code> and compile it with <code>wasmill build</code>. A
                  query that uses only SQL needs none.
                </Empty>
              }
            />
          </Card>
        )}
      </Loaded>
    </Page>
  );
}
