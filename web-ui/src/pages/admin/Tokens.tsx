import { useQuery } from "@tanstack/react-query";
import { KeyRound } from "lucide-react";
import { useState } from "react";

import { api, body, named, tabToken } from "../../api/client";
import { ROLES, useServer } from "../../api/session";
import type { Role } from "../../api/types";
import { Field, Snippet } from "../../components/controls";
import { DeleteButton, FormButton, textOf } from "../../components/Dialog";
import { Ago, Badge, Empty, Loaded, Notice } from "../../components/feedback";
import { Card } from "../../components/layout";
import { Table } from "../../components/Table";

const POWERS: Record<Role, string> = {
  viewer: "reads queries, their rows and their state",
  deployer: "also uploads modules, deploys queries and sends rows",
  admin: "also manages tokens, secrets and webhooks",
};

export function Tokens() {
  const { authentication, caller } = useServer();
  const tokens = useQuery({ queryKey: ["tokens"], queryFn: () => body(api.GET("/api/v1/tokens")) });
  const [created, setCreated] = useState<{ name: string; token?: string | null }>();

  async function create(form: FormData) {
    const wanted = { name: textOf(form, "name"), role: textOf(form, "role") as Role };
    const created = await body(api.POST("/api/v1/tokens", { body: wanted }));
    // The first token closes the server, which would lock this tab out before the token had been seen.
    if (!authentication) tabToken.set(created.token ?? null);
    setCreated(created);
  }

  const newToken = (
    <FormButton title="New token" verb="Create" action={create}>
      {!authentication && (
        <Notice tone="warn">
          Once there is a token, every caller needs one. This tab will use the new one.
        </Notice>
      )}
      <Field label="Name">
        <input name="name" required />
      </Field>
      <fieldset className="stack tight">
        <legend>Role</legend>
        {(authentication ? ROLES : (["admin"] as const)).map((role, index) => (
          <label key={role} className="check">
            <input type="radio" name="role" value={role} defaultChecked={index === 0} />
            <span>
              {role} <span className="muted">{POWERS[role]}</span>
            </span>
          </label>
        ))}
      </fieldset>
    </FormButton>
  );

  return (
    <>
      {created?.token && (
        <Notice tone="good" title={`Copy the token for ${created.name} now. It is not shown again.`}>
          <Snippet>{created.token}</Snippet>
        </Notice>
      )}
      <Card title="Tokens" actions={newToken}>
        <Loaded from={tokens}>
          {(tokens) => (
            <Table
              label="Tokens"
              rows={tokens}
              rowKey={({ name }) => name}
              empty={
                <Empty icon={KeyRound} title="No tokens">
                  Create one for each person or program that shares this server.
                </Empty>
              }
              columns={[
                {
                  title: "Name",
                  className: "strong",
                  cell: ({ name }) => (
                    <>
                      {name} {name === caller && <Badge tone="info">you</Badge>}
                    </>
                  ),
                },
                { title: "Role", cell: ({ role }) => role },
                {
                  title: "Created",
                  className: "number muted",
                  cell: ({ createdAt }) => <Ago time={createdAt} />,
                },
                {
                  title: "Actions",
                  className: "actions",
                  cell: ({ name }) => (
                    <DeleteButton
                      verb="Revoke"
                      what={name}
                      action={() => api.DELETE("/api/v1/tokens/{name}", named(name))}
                    >
                      <p>
                        Calls with this token are refused from now on.
                        {name === caller && " It is the one that you are using."}
                      </p>
                    </DeleteButton>
                  ),
                },
              ]}
            />
          )}
        </Loaded>
      </Card>
    </>
  );
}
