import type { Module } from "../src/api/types";
import { exampleFor, EXAMPLES } from "../src/pages/editor/examples";
import {
  button,
  confirm,
  expect,
  expectResult,
  expectState,
  link,
  openSection,
  rows,
  test,
} from "./fixtures";
import { REFERENCE } from "./server";

test.describe("under a path prefix", () => {
  test.use({ serverOptions: { prefix: "/data/wasmill" } });

  test("an empty server leads to a running query, by keyboard", async ({ page, server }) => {
    await page.goto(server.url);
    await expect(page.getByText(`curl ${server.url}api/v1/streams/orders`)).toBeVisible();
    await link(page, "Open the example").press("Enter");
    await expect(button(page, "Deploy")).toBeEnabled();
    await page.getByRole("textbox", { name: "Query file" }).press("Shift+Tab");
    await expect(button(page, "Deploy")).toBeFocused();
    await page.keyboard.press("Enter");
    await expectState(page, "running");
    await page.reload();
    await expect(page.getByRole("figure", { name: "Watermark lag" })).toBeVisible();
    await page.locator(".plan-node").first().press("Enter");
    await expect(rows(page, "Output columns").first()).toContainText("TIMESTAMP");
    await page.keyboard.press("Escape");
    await expect(page.locator(".plan-node").first()).toBeFocused();
  });
});

test("rows sent from the page reach a table", async ({ page, server }) => {
  await page.goto(`${server.url}#/streams`);
  await button(page, "New stream").click();
  await page.getByLabel("Name").fill("orders");
  await confirm(page, "Create");
  await page.getByLabel("JSON lines").fill('{"item": "tea", "amount": 4.50}\n{"item": "tea", "amount": 1}');
  await button(page, "Send").click();
  await expect(rows(page, "Last rows").last()).toContainText('"amount":4.50');
  await page.goto(`${server.url}#/editor/example/stream`);
  await button(page, "Deploy").click();
  await expect(page.getByRole("figure", { name: "State rows" })).toBeVisible();
  await openSection(page, "Tables");
  await expectResult(page, ["tea", "2", "5.5"]);
});

test("every query that the editor offers is valid", async ({ server }) => {
  await server.upload("reference-rust", REFERENCE);
  const { name, functions } = (await server.call("GET", "modules/reference-rust")) as Module;
  expect(functions.length).toBeGreaterThan(5);
  for (const text of [
    ...EXAMPLES.map(({ text }) => text),
    ...functions.map((each) => exampleFor(name, each)),
  ]) {
    expect
      .soft(await server.call("POST", "validate", text, "application/yaml"), text)
      .toMatchObject({ errors: [] });
  }
});

test("no page is wider than a phone, and the theme and a draft outlive a reload", async ({
  page,
  server,
}) => {
  await server.deploy(EXAMPLES[0]!.text);
  await page.setViewportSize({ width: 380, height: 800 });
  await page.emulateMedia({ colorScheme: "dark" });
  const pages = {
    "": "table",
    "queries/first-query": "canvas",
    "queries/first-query/batches": "table",
    "queries/first-query/state": "table",
    "admin/audit": "table",
    "editor/query/first-query": "table",
  };
  for (const [path, content] of Object.entries(pages)) {
    await page.goto("about:blank");
    await page.goto(`${server.url}#/${path}`);
    await expect(page.locator(content).first()).toBeVisible();
    await expect
      .poll(() => page.evaluate(() => document.documentElement.scrollWidth), { message: path })
      .toBe(380);
  }
  await expect(page.locator("html")).toHaveCSS("color-scheme", "dark");
  await button(page, "Use the light theme").click();
  await page.getByRole("textbox", { name: "Query file" }).press("ControlOrMeta+Home");
  await page.keyboard.type("# my note");
  await expect(button(page, "Revert")).toBeVisible();
  await page.reload();
  await expect(page.locator("html")).toHaveCSS("color-scheme", "light");
  await expect(page.getByRole("textbox", { name: "Query file" })).toContainText("# my note");
});

test("a lost server is not shown as a healthy one", async ({ page, server }) => {
  await server.deploy(EXAMPLES[0]!.text);
  await page.goto(`${server.url}#/queries/first-query`);
  await expectState(page, "running");
  await server.kill();
  await expect(page.getByText("Not updated since")).toBeVisible();
});
