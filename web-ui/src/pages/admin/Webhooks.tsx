import { useQuery } from "@tanstack/react-query";
import { Webhook } from "lucide-react";

import { api, body, named } from "../../api/client";
import { SLOW } from "../../api/reads";
import type { EventKind } from "../../api/types";
import { Field } from "../../components/controls";
import { DeleteButton, FormButton, textOf } from "../../components/Dialog";
import { Empty, Loaded } from "../../components/feedback";
import { Card } from "../../components/layout";
import { Table } from "../../components/Table";
import { count } from "../../lib/format";

const EVENTS: EventKind[] = ["started", "progress", "idle", "terminated"];

async function save(form: FormData) {
  const events = form.getAll("events") as EventKind[];
  // To the API, no events means all of them.
  if (events.length === 0) throw new Error("Choose at least one event.");
  const settings = { url: textOf(form, "url"), events, query: textOf(form, "query") || null };
  await api.PUT("/api/v1/listeners/{name}", { ...named(textOf(form, "name")), body: settings });
}

export function Webhooks() {
  const listeners = useQuery({
    queryKey: ["listeners"],
    queryFn: () => body(api.GET("/api/v1/listeners")),
    ...SLOW,
  });
  const newWebhook = (
    <FormButton title="Set a webhook" verb="Save" action={save}>
      <Field label="Name">
        <input name="name" required />
      </Field>
      <Field label="URL">
        <input name="url" type="url" required />
      </Field>
      <Field label="Query">
        <input name="query" placeholder="Every query" />
      </Field>
      <fieldset className="row">
        <legend>Events</legend>
        {EVENTS.map((event) => (
          <label key={event} className="check">
            <input type="checkbox" name="events" value={event} defaultChecked={event === "terminated"} />
            {event}
          </label>
        ))}
      </fieldset>
      <p className="muted">
        It replaces any webhook of the same name. The URL's origin must have been granted with{" "}
        <code>--allow-http</code>.
      </p>
    </FormButton>
  );
  return (
    <Card title="Webhooks" actions={newWebhook}>
      <Loaded from={listeners}>
        {(listeners) => (
          <Table
            label="Webhooks"
            rows={listeners}
            rowKey={({ name }) => name}
            empty={
              <Empty icon={Webhook} title="No webhooks">
                A webhook gets a POST when a query starts, makes progress, idles or ends.
              </Empty>
            }
            columns={[
              { title: "Name", className: "strong nowrap", cell: ({ name }) => name },
              {
                title: "URL",
                className: "half",
                cell: ({ url, lastError }) => (
                  <>
                    <pre>{url}</pre>
                    {lastError && <div className="toned tone-bad small">Last error: {lastError}</div>}
                  </>
                ),
              },
              { title: "Query", cell: ({ query }) => query ?? <span className="muted">all</span> },
              { title: "Events", cell: ({ events }) => (events.length > 0 ? events : EVENTS).join(", ") },
              { title: "Delivered", className: "number", cell: ({ delivered }) => count(delivered) },
              { title: "Dropped", className: "number", cell: ({ dropped }) => count(dropped) },
              {
                title: "Actions",
                className: "actions",
                cell: ({ name }) => (
                  <DeleteButton
                    what={name}
                    action={() => api.DELETE("/api/v1/listeners/{name}", named(name))}
                  >
                    <p>It gets no more events.</p>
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
