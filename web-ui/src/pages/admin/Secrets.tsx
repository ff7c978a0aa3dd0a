import { useQuery } from "@tanstack/react-query";
import { Lock } from "lucide-react";

import { api, body, named } from "../../api/client";
import { useRole } from "../../api/session";
import { Field } from "../../components/controls";
import { DeleteButton, FormButton, textOf } from "../../components/Dialog";
import { Ago, Empty, Loaded } from "../../components/feedback";
import { Card } from "../../components/layout";
import { Table } from "../../components/Table";

const reference = (name: string) => `\${secret:${name}}`;

const save = (form: FormData) =>
  api.PUT("/api/v1/secrets/{name}", {
    ...named(textOf(form, "name")),
    body: { value: textOf(form, "value") },
  });

export function Secrets() {
  const isAdmin = useRole("admin");
  const secrets = useQuery({ queryKey: ["secrets"], queryFn: () => body(api.GET("/api/v1/secrets")) });
  const setSecret = isAdmin && (
    <FormButton title="Set a secret" verb="Save" action={save}>
      <Field label="Name">
        <input name="name" required autoComplete="off" />
      </Field>
      <Field label="Value">
        <input name="value" type="password" required autoComplete="new-password" />
      </Field>
      <p className="muted">The value is never shown again. It replaces any secret of the same name.</p>
    </FormButton>
  );
  return (
    <Card title="Secrets" actions={setSecret}>
      <Loaded from={secrets}>
        {(secrets) => (
          <Table
            label="Secrets"
            rows={secrets}
            rowKey={({ name }) => name}
            empty={
              <Empty icon={Lock} title="No secrets">
                A query refers to one as <code>{reference("NAME")}</code> in its options and params.
              </Empty>
            }
            columns={[
              { title: "Name", className: "strong", cell: ({ name }) => name },
              { title: "In a query", className: "mono wide-only", cell: ({ name }) => reference(name) },
              { title: "Set", className: "number muted", cell: ({ updatedAt }) => <Ago time={updatedAt} /> },
              {
                title: "Actions",
                className: "actions",
                cell: ({ name }) =>
                  isAdmin && (
                    <DeleteButton
                      what={name}
                      action={() => api.DELETE("/api/v1/secrets/{name}", named(name))}
                    >
                      <p>A query that refers to it cannot start without it.</p>
                    </DeleteButton>
                  ),
              },
            ]}
          />
        )}
      </Loaded>
    </Card>
  );
}
