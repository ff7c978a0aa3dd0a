import { EXAMPLES } from "../src/pages/editor/examples";
import { button, confirm, expect, expectResult, link, openSection, rows, test, write } from "./fixtures";

test("a named table is listed, queried, maintained and dropped", async ({ page, server }) => {
  await server.deploy(EXAMPLES.find(({ id }) => id === "table")!.text);
  for (const [index, amount] of [4, 1].entries()) {
    await server.send("orders", { item: "tea", amount });
    await expect(async () => {
      expect(await server.call("GET", "tables/orders")).toMatchObject({ current: { rows: index + 1 } });
    }).toPass({ timeout: 120_000 });
  }
  await page.goto(server.url);
  await openSection(page, "Tables");
  await expect(rows(page, "Named tables")).toContainText("keep-orders");
  await link(rows(page, "Named tables"), "orders").click();
  await expect(rows(page, "History")).toHaveCount(3);
  await write(page, "SQL", "SELECT item, sum(amount) FROM orders GROUP BY item");
  await expectResult(page, ["tea", "5.0"]);
  await page.getByLabel("As of version").fill("1");
  await expectResult(page, ["tea", "4.0"]);

  await button(page, "Retention").click();
  await page.getByLabel("Hours").fill("2");
  await confirm(page, "Save");
  await expect(page.getByRole("group", { name: "Retention" })).toContainText("2 h");
  await button(page, "Maintain now").click();
  await expect(page.getByText("vacuumed 0 files")).toBeVisible();
  await page.setViewportSize({ width: 380, height: 800 });
  await expect.poll(() => page.evaluate(() => document.documentElement.scrollWidth)).toBe(380);

  await button(page, "Drop orders").click();
  await button(page.getByRole("dialog"), "Drop").click();
  await expect(page.getByRole("alert")).toContainText("is used by `keep-orders`");
  await server.call("DELETE", "queries/keep-orders");
  await confirm(page, "Drop");
  await expect(page.getByText("No tables yet")).toBeVisible();
});

test("a real-time query shows its latency and its backlog", async ({ page, server }) => {
  await server.deploy(`
name: live
sources: {live: {format: http, schema: n INT}}
sink: {format: noop}
trigger: {realTime: 100 ms}`);
  await server.send("live", { n: 1 });
  await page.goto(`${server.url}#/queries/live`);
  await expect(page.getByRole("group", { name: "Latency" })).toContainText(/\d m?s.*p99/);
  await expect(page.getByRole("figure", { name: "Latency" })).toContainText("p50");
  await expect(page.getByRole("group", { name: "Backlog" })).toContainText("none");
});
