import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";

import { button, confirm, expect, link, openSection, openTab, rows, test, write } from "./fixtures";
import { REFERENCE } from "./server";

const MARKUP = "<img class=planted src=x onerror=alert(1)><script>alert(2)</script>";

test("markup in rows, names, errors and logs stays text", async ({ page, server }) => {
  const query = {
    name: "markup",
    modules: { reference: "reference" },
    sources: { input: { format: "http", schema: "value STRING", options: { stream: "input" } } },
    steps: [
      { map: { function: "reference.fail_on", params: { value: `bad ${MARKUP}` } }, name: "checked" },
      { sql: `SELECT concat(value, '${MARKUP}') AS \`${MARKUP}\`, count(*) AS n FROM checked GROUP BY 1` },
    ],
    sink: { format: "memory", outputMode: "complete" },
  };
  await server.upload("reference", REFERENCE);
  await server.send("input", { value: MARKUP }, { value: `bad ${MARKUP}` });
  await server.deploy(JSON.stringify({ ...query, deadLetters: { format: "noop" } }));
  await server.deploy(JSON.stringify({ ...query, name: "failing" }));
  const steps = [{ sql: `SELECT value, '${MARKUP}' AS more FROM input` }];
  await server.deploy(
    JSON.stringify({ name: "kept", sources: query.sources, steps, sink: { table: "kept" } }),
  );
  await expect.poll(() => server.call("GET", "queries/kept")).toMatchObject({ lastProgress: { batchId: 0 } });

  const places = {
    "": ".subline.toned",
    "queries/markup": ".plan-canvas",
    "queries/markup/output": "tbody",
    "queries/markup/dead-letters": "tbody",
    "queries/markup/state": "tbody",
    "queries/markup/definition": ".cm-content",
    "queries/failing": "[role=alert]",
    "queries/failing/logs": "tbody",
    "streams/input": "tbody",
    tables: "[aria-label=Result] thead",
    "tables/kept": "[aria-label=Result] tbody",
    "editor/query/markup": "tbody",
  };
  for (const [path, place] of Object.entries(places)) {
    await test.step(`#/${path}`, async () => {
      await page.goto("about:blank");
      await page.goto(`${server.url}#/${path}`);
      if (path === "tables") await button(page, "markup").click();
      await expect(page.locator(place)).toContainText(MARKUP);
      await expect(page.locator(".planted")).toHaveCount(0);
    });
  }

  await write(page, "Query file", `"${MARKUP}": 1`);
  await page.locator(".cm-lint-marker-error").hover();
  await expect(page.locator(".cm-tooltip-lint")).toContainText(MARKUP);
  await page.goto(`${server.url}#/queries/${encodeURIComponent("<img class=planted>")}`);
  await expect(page.getByRole("heading")).toContainText("There is no query named <img");
  await expect(page.locator(".planted")).toHaveCount(0);
});

test.describe("with tokens", () => {
  const ADMIN = "a-made-up-token-for-this-test";
  const receiver = createServer((_, response) => response.end());
  const hook = () => `http://127.0.0.1:${(receiver.address() as AddressInfo).port}`;
  test.beforeAll(() => once(receiver.listen(0, "127.0.0.1"), "listening"));
  test.afterAll(() => void receiver.close());
  // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern.
  test.use({ serverOptions: ({}, use) => use({ token: ADMIN, flags: ["--allow-http", hook()] }) });

  test("an admin manages the server, and a viewer can only look", async ({ page, server }) => {
    async function signIn(token: string) {
      await page.getByLabel("Token", { exact: true }).fill(token);
      await button(page, "Sign in").click();
    }
    await page.goto(server.url);
    await signIn("wrong");
    await expect(page.getByRole("alert")).toContainText("unknown or has been revoked");
    await signIn(ADMIN);
    await openSection(page, "Admin");

    await openTab(page, "Secrets");
    await button(page, "Set a secret").click();
    await page.getByLabel("Name").fill("KEY");
    await page.getByLabel("Value").fill("a made-up secret");
    await confirm(page, "Save");
    await expect(rows(page, "Secrets")).toContainText("${secret:KEY}");

    await openTab(page, "Webhooks");
    await button(page, "Set a webhook").click();
    await page.getByLabel("Name").fill("pager");
    await page.getByLabel("URL").fill(`${hook()}/page`);
    await confirm(page, "Save");
    await expect(rows(page, "Webhooks")).toContainText("terminated");

    await openTab(page, "Audit log");
    await expect(rows(page, "Audit log").filter({ hasText: "/secrets/KEY" })).toContainText("bootstrap");

    await openTab(page, "Tokens");
    await button(page, "New token").click();
    await page.getByLabel("Name").fill("dashboard");
    await confirm(page, "Create");
    const viewer = await page.locator(".snippet pre").innerText();

    await button(page, "Sign out").click();
    await signIn(viewer);
    await expect(page.getByText("dashboard, with the viewer role")).toBeVisible();
    await expect(link(page, "Tokens")).toHaveCount(0);
    await expect(link(page, "Editor")).toHaveCount(0);
    await openSection(page, "Queries");
    await expect(page.getByText("needs a token with the deployer role")).toBeVisible();

    await server.call("DELETE", "tokens/dashboard");
    await expect(page.getByRole("alert")).toContainText("unknown or has been revoked");
  });
});

test("the first token does not lock out the admin who made it", async ({ page, server }) => {
  await page.goto(`${server.url}#/admin/tokens`);
  await button(page, "New token").click();
  await page.getByLabel("Name").fill("owner");
  await confirm(page, "Create");
  await expect(rows(page, "Tokens")).toContainText("you");
  await expect(page.locator(".snippet pre")).toHaveText(/^\S{20,}$/);
});
