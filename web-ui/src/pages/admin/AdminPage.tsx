import { Redirect } from "wouter";

import { SERVER } from "../../api/client";
import { hasRole, useServer } from "../../api/session";
import { Card, Facts, Page, Tabs } from "../../components/layout";
import { dateTime } from "../../lib/format";
import { Audit } from "./Audit";
import { Secrets } from "./Secrets";
import { Tokens } from "./Tokens";
import { Webhooks } from "./Webhooks";

const TABS = [
  { href: "/admin", title: "Server", needs: "viewer", Content: Server },
  { href: "/admin/tokens", title: "Tokens", needs: "admin", Content: Tokens },
  { href: "/admin/secrets", title: "Secrets", needs: "deployer", Content: Secrets },
  { href: "/admin/webhooks", title: "Webhooks", needs: "admin", Content: Webhooks },
  { href: "/admin/audit", title: "Audit log", needs: "admin", Content: Audit },
] as const;

export function AdminPage({ tab }: { tab?: string }) {
  const server = useServer();
  const tabs = TABS.filter(({ needs }) => hasRole(server, needs));
  const shown = tabs.find(({ href }) => href === (tab ? `/admin/${tab}` : "/admin"));
  if (!shown) return <Redirect to="/admin" replace />;
  return (
    <Page title="Admin">
      <Tabs label="Admin pages" tabs={tabs} />
      <shown.Content />
    </Page>
  );
}

function Server() {
  const server = useServer();
  const granted = (items: string[], flag: string) =>
    items.length > 0 ? (
      <pre>{items.join("\n")}</pre>
    ) : (
      <span className="muted">
        none; grant them with <code>{flag}</code>
      </span>
    );
  return (
    <Card padded>
      <Facts
        facts={{
          Version: server.version,
          Started: dateTime(Date.parse(server.startedAt)),
          You: server.authentication
            ? `${server.caller}, with the ${server.role} role`
            : "an admin, like every caller: this server asks for no token",
          "Files folder": <code>{server.filesFolder}</code>,
          Warehouse: <code>{server.warehouse}</code>,
          "Allowed folders": granted(server.allowedPaths, "--allow-path"),
          "Allowed origins": granted(server.allowedOrigins, "--allow-http"),
          "Allowed addresses":
            server.allowedAddresses.length > 0 ? (
              <pre>{server.allowedAddresses.join("\n")}</pre>
            ) : (
              <span className="muted">
                any; narrow them with <code>--allow-connect</code>
              </span>
            ),
          "REST API": <a href={`${SERVER}/api/openapi.json`}>OpenAPI document</a>,
          Prometheus: <code>{SERVER}/metrics</code>,
        }}
      />
    </Card>
  );
}
