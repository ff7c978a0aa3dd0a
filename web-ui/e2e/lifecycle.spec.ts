import { readFile } from "node:fs/promises";

import {
  button,
  confirm,
  expect,
  expectResult,
  expectState,
  link,
  openSection,
  openTab,
  rows,
  test,
  write,
} from "./fixtures";
import { PROBE, REFERENCE } from "./server";

const TOTALS = `name: totals
modules: {reference: reference-rust}
sources:
  payments:
    format: http
    schema: card STRING, shop STRING, amount BIGINT
    options: {stream: payments}
steps:
  - name: paid
    sql: SELECT card, shop, amount FROM payments
  - name: running
    transformWithState: {function: reference.running_total, key: [card], outputMode: append}
sink: {format: memory}
`;

test("a module is uploaded, deployed, watched, queried, upgraded and deleted", async ({ page, server }) => {
  await page.goto(server.url);

  await test.step("drop a module on the page", async () => {
    await link(page, "Upload a module").click();
    await expect(page.getByText("No modules yet")).toBeVisible();
    const dataTransfer = await page.evaluateHandle(
      (base64) => {
        const transfer = new DataTransfer();
        transfer.items.add(
          new File([Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0))], "reference-rust.wasm"),
        );
        return transfer;
      },
      await readFile(REFERENCE, "base64"),
    );
    await page.getByRole("main").dispatchEvent("drop", { dataTransfer });
    await confirm(page, "Upload");
    await expect(page.getByRole("region", { name: "running_total" })).toContainText("amount BIGINT");
  });

  await test.step("see a mistake at its line", async () => {
    await openSection(page, "Editor");
    await write(page, "Query file", TOTALS.replace("shop, amount FROM", "shop, amuont FROM"));
    await expect(page.getByRole("alert")).toContainText("amuont");
    await expect(page.getByRole("alert")).toContainText("Line 10");
    await expect(page.locator(".cm-line:has(.cm-lintRange-error)")).toContainText("amuont");
    await expect(button(page, "Deploy")).toBeDisabled();
  });

  await test.step("be offered the module's functions", async () => {
    await write(page, "Query file", "modules: {mine: reference-rust}\nsteps:\n  - sql: SELECT mine.sho");
    await expect(async () => {
      await page.keyboard.press("Control+Space");
      await expect(page.getByRole("option", { name: "shout" })).toBeVisible({ timeout: 5000 });
    }).toPass({ timeout: 120_000 });
  });

  await test.step("preview and deploy", async () => {
    await write(page, "Query file", TOTALS);
    await expect(rows(page, "Schema of sink").getByRole("cell")).toHaveText([
      "key",
      "STRING",
      "total",
      "BIGINT",
    ]);
    await button(page.getByRole("group", { name: "Panel" }), "Preview").click();
    await page
      .getByLabel("Sample rows for payments")
      .fill('{"card": "a", "amount": 9007199254740992}\n{"card": "a", "amount": 1}');
    await button(page, "Run the preview").click();
    await expect(rows(page, "Preview of sink").getByRole("cell")).toHaveText(["a", "9007199254740993"]);
    expect(await server.call("GET", "queries")).toEqual([]);
    await button(page, "Deploy").click();
    await expectState(page, "running");
  });

  await test.step("watch the charts move", async () => {
    const chart = page.getByRole("figure", { name: "Rows a batch" });
    const picture = () => chart.locator("canvas").evaluate((canvas: HTMLCanvasElement) => canvas.toDataURL());
    await server.send("payments", { card: "a", amount: 5 });
    await expect(chart).toContainText("in 1");
    const before = await picture();
    await server.send(
      "payments",
      { card: "a", amount: 7 },
      { card: "b", amount: 1 },
      { card: "b", amount: 2 },
    );
    await expect(chart).toContainText("in 3");
    await expect.poll(picture).not.toBe(before);
    await expect(page.getByRole("group", { name: "State rows" }).getByRole("definition").first()).toHaveText(
      "2",
    );
    await expect(page.locator(".plan-node").first()).toContainText("4 rows");
    await expect(page.locator(".plan-node.slowest")).toHaveCount(1);
    await openTab(page, "Output");
    await expect(rows(page, "Output of sink")).toHaveCount(3);
  });

  await test.step("query the state", async () => {
    await openTab(page, "State");
    await expect(rows(page, "Result")).toHaveCount(2);
    const everything = await page.getByRole("textbox", { name: "SQL" }).innerText();
    await write(page, "SQL", everything.replace("*", "sum(total)"));
    await expectResult(page, ["15"]);
    await page.getByLabel("As of").selectOption("0");
    await expectResult(page, ["5"]);
  });

  await test.step("be refused an upgrade that changes the key", async () => {
    await link(page, "Edit").click();
    await write(page, "Query file", TOTALS.replace("[card]", "[card, shop]"));
    await expect(page.getByRole("alert")).toContainText("cannot use the query's checkpoint");
    await button(page, "Upgrade…").click();
    await expect(button(page.getByRole("dialog"), "Upgrade")).toBeDisabled();
    await confirm(page, "Cancel");
  });

  await test.step("upgrade, and keep the state", async () => {
    await write(page, "Query file", TOTALS.replace("amount FROM", "amount * 100 AS amount FROM"));
    await expect(page.getByText("It can replace the deployed totals")).toBeVisible();
    await button(page, "Upgrade…").click();
    await expect(page.getByRole("dialog")).toContainText("Compatible with the checkpoint");
    await expect(page.getByRole("dialog").locator("ins")).toHaveText(/amount \* 100/);
    await confirm(page, "Upgrade");
    await expect(page.getByText("revision 2")).toBeVisible();
    await server.send("payments", { card: "a", amount: 1 });
    await openTab(page, "Output");
    await expect(rows(page, "Output of sink").first().getByRole("cell")).toHaveText(["a", "112"]);
  });

  await test.step("rewind, and replay under the new version", async () => {
    await button(page, "Rewind").click();
    await page.getByLabel("Go back to").selectOption("0");
    await confirm(page, "Rewind");
    await expect(rows(page, "Output of sink").filter({ hasText: "805" })).toHaveCount(1);
  });

  await test.step("keep a module that is in use", async () => {
    await openSection(page, "Modules");
    await link(page, "reference-rust").click();
    await button(page, "Delete reference-rust").click();
    await button(page.getByRole("dialog"), "Delete").click();
    await expect(page.getByRole("dialog").getByRole("alert")).toContainText("totals");
    await confirm(page, "Cancel");
  });

  await test.step("stop, start and delete", async () => {
    await openSection(page, "Queries");
    await button(page, "Stop totals").click();
    await expect(rows(page, "Queries")).toContainText("stopped");
    await button(page, "Start totals").click();
    await expect(rows(page, "Queries")).toContainText("running");
    await button(page, "Delete totals").click();
    await expect(page.getByRole("dialog")).toContainText("The checkpoint is kept");
    await page.getByLabel("Also purge its checkpoint").check();
    const deletion = page.waitForResponse((response) => response.request().method() === "DELETE");
    await confirm(page, "Delete");
    expect(await (await deletion).json()).toMatchObject({ purged: true });
    await expect(page.getByText("Nothing runs here yet")).toBeVisible();
  });
});

test("a guest's panic is read, and the query is mended with dead letters", async ({ page, server }) => {
  await page.goto(`${server.url}#/modules`);
  await expect(page.getByText("No modules yet")).toBeVisible();
  await page.locator("input[type=file]").setInputFiles(PROBE);
  await confirm(page, "Upload");
  await link(page.getByRole("region", { name: "misbehave" }), "Use in a query").click();
  await expect(page.getByText("Valid, and ready to deploy")).toBeVisible();
  const generated = (await page.locator(".cm-line").allTextContents()).join("\n");
  await write(page, "Query file", generated.replace(/^deadLetters.*/m, ""));
  await button(page, "Deploy").click();
  await expectState(page, "running");

  await server.send("input", { value: "log" }, { value: "panic" });
  await expectState(page, "failed");
  await expect(page.getByRole("alert")).toContainText("the guest's own words");
  await expect(page.getByRole("alert")).toContainText("lib.rs");
  await openTab(page, "Logs");
  await expect(rows(page, "Logs").filter({ hasText: "a warning" }).first()).toContainText("warn");

  await link(page, "Edit").click();
  await write(page, "Query file", generated);
  await button(page, "Upgrade…").click();
  await confirm(page, "Upgrade");
  await expectState(page, "running");
  await openTab(page, "Dead letters");
  await expect(rows(page, "Dead letters")).toContainText("the guest's own words");
});
