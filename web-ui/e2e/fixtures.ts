import { test as base, expect, type Locator, type Page } from "@playwright/test";

import { Server, type ServerOptions } from "./server";

export { expect };

/** Each test has its own server, and fails if the page throws, runs a row's script or calls anything else. */
export const test = base.extend<{ serverOptions: ServerOptions; server: Server }>({
  serverOptions: [{}, { option: true }],

  async server({ serverOptions }, use, info) {
    const server = await Server.start(serverOptions);
    await use(server);
    await server.dispose();
    if (info.status !== info.expectedStatus) console.log(server.log);
  },

  async page({ page, server }, use) {
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(`threw ${error.stack}`));
    page.on("dialog", (dialog) => {
      faults.push(`showed a script's dialog: ${dialog.message()}`);
      void dialog.dismiss();
    });
    page.on("console", (message) => {
      if (message.text().includes("Content Security Policy")) faults.push(message.text());
    });
    page.on("request", (request) => {
      if (!request.url().startsWith(server.url) && !request.url().startsWith("data:"))
        faults.push(`requested ${request.url()}`);
    });
    await use(page);
    expect(faults).toEqual([]);
  },
});

type Scope = Page | Locator;

export const button = (scope: Scope, name: string) => scope.getByRole("button", { name, exact: true });
export const link = (scope: Scope, name: string) => scope.getByRole("link", { name, exact: true });

/** The rows of a table, without its heading. */
export const rows = (page: Page, name: string) =>
  page.getByRole("table", { name, exact: true }).locator("tbody tr");

export const openTab = (page: Page, name: string) =>
  link(page.getByRole("main").getByRole("navigation"), name).click();
export const openSection = (page: Page, name: string) =>
  link(page.getByRole("navigation", { name: "Sections" }), name).click();

export async function confirm(page: Page, verb: string) {
  await button(page.getByRole("dialog"), verb).click();
  await expect(page.getByRole("dialog")).toBeHidden();
}

/** Replaces the text of a code editor. */
export async function write(page: Page, editor: "Query file" | "SQL", text: string) {
  await page.getByRole("textbox", { name: editor }).press("ControlOrMeta+a");
  await page.keyboard.insertText(text);
}

export async function expectState(page: Page, state: string) {
  await expect(page.locator(".page-header .badge")).toHaveText(state);
}

/** Runs the console's SQL until its result is `cells`: a batch may still be on its way. */
export async function expectResult(page: Page, cells: string[]) {
  await expect(async () => {
    await button(page, "Run").click();
    await expect(rows(page, "Result").getByRole("cell")).toHaveText(cells, { timeout: 5000 });
  }).toPass({ timeout: 120_000 });
}
