import { EXAMPLES } from "../src/pages/editor/examples";
import { expect, openSection, rows, test } from "./fixtures";
import { startWorker } from "./server";

const clusterTest = test.extend<{ workers: Awaited<ReturnType<typeof startWorker>>[] }>({
  // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern.
  async workers({}, use) {
    const workers = await Promise.all([startWorker(), startWorker()]);
    await use(workers);
    for (const { child } of workers) child.kill("SIGKILL");
  },
  serverOptions: ({ workers }, use) =>
    use({ flags: ["--workers", workers.map(({ address }) => address).join()] }),
});

clusterTest(
  "key groups are shown on their workers, and move when one is lost",
  async ({ page, server, workers }) => {
    await server.deploy(EXAMPLES[0]!.text);
    await page.goto(server.url);
    await openSection(page, "Workers");
    await expect(rows(page, "Workers")).toContainText([/ready.*%/, /ready.*%/]);
    await expect(rows(page, "Key groups")).toContainText(["0 to 63", "64 to 127"]);

    workers[0]!.child.kill("SIGKILL");
    await expect(rows(page, "Workers").filter({ hasText: workers[0]!.address })).toContainText("down");
    await expect(page.getByRole("group", { name: "Up" })).toContainText("1 of 2");
    await expect(rows(page, "Key groups")).toHaveText([/first-query.*0 to 127/]);
    await page.setViewportSize({ width: 380, height: 800 });
    await expect.poll(() => page.evaluate(() => document.documentElement.scrollWidth)).toBe(380);
  },
);

test("a server without workers says how to get them", async ({ page, server }) => {
  await page.goto(`${server.url}#/workers`);
  await expect(page.getByText("Queries run in the server itself")).toBeVisible();
});
