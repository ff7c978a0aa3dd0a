import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

const CHECKOUT = resolve(import.meta.dirname, "../..");

export const REFERENCE = join(CHECKOUT, "dist/reference-rust.wasm");
export const PROBE = join(CHECKOUT, "dist/guests/probe.wasm");

const CLUSTER_TOKEN = "made-up";

export interface ServerOptions {
  prefix?: string;
  token?: string;
  flags?: string[];
}

/** Where a process that was given a free port says that it listens. */
function addressOf(child: ChildProcess): Promise<string> {
  let said = "";
  return new Promise((resolve, reject) => {
    child.stderr!.on("data", (text: Buffer) => {
      said += text.toString();
      const address = /listening on \D*(127\.0\.0\.1:\d+)\D/.exec(said);
      if (address) resolve(address[1]!);
    });
    child.on("error", reject).on("close", () => reject(new Error(`The process ended:\n${said}`)));
  });
}

/** A real `wasmill worker`, which may use the folders of the tests' servers. */
export async function startWorker(): Promise<{ address: string; child: ChildProcess }> {
  const child = spawn(process.env.WASMILL!, ["worker", "--listen", "127.0.0.1:0", "--allow-path", tmpdir()], {
    env: { ...process.env, WASMILL_CLUSTER_TOKEN: CLUSTER_TOKEN },
    stdio: ["ignore", "ignore", "pipe"],
  });
  return { address: await addressOf(child), child };
}

/** A real `wasmill serve`, on a free port and an empty folder. */
export class Server {
  /** Ends with a slash. */
  url = "";
  log = "";

  private constructor(
    private readonly child: ChildProcess,
    private readonly folder: string,
    private readonly token?: string,
  ) {}

  static async start({ prefix = "", token, flags = [] }: ServerOptions): Promise<Server> {
    const { WASMILL, WASMILL_UI_DIR, ...environment } = process.env;
    if (!WASMILL) throw new Error("Set WASMILL to the path of the wasmill binary.");
    const folder = await mkdtemp(join(tmpdir(), "wasmill-ui-"));
    const command = ["serve", "--listen", "127.0.0.1:0", "--data", folder, ...flags];
    if (prefix) command.push("--base-path", prefix);
    if (WASMILL_UI_DIR) command.push("--ui-dir", WASMILL_UI_DIR);
    const child = spawn(WASMILL, command, {
      env: { ...environment, WASMILL_TOKEN: token, WASMILL_CLUSTER_TOKEN: CLUSTER_TOKEN },
      stdio: ["ignore", "ignore", "pipe"],
    });
    const server = new Server(child, folder, token);
    child.stderr.on("data", (text: Buffer) => (server.log += text.toString()));
    server.url = `http://${await addressOf(child)}${prefix}/`;
    return server;
  }

  async kill() {
    if (this.child.kill("SIGKILL")) await once(this.child, "exit");
  }

  async dispose() {
    await this.kill();
    await rm(this.folder, { recursive: true, force: true });
  }

  async call(
    method: string,
    path: string,
    body?: string | Uint8Array<ArrayBuffer>,
    type = "application/json",
  ): Promise<unknown> {
    const headers = { "Content-Type": type, ...(this.token && { Authorization: `Bearer ${this.token}` }) };
    const response = await fetch(`${this.url}api/v1/${path}`, { method, headers, body });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path} gave ${response.status}: ${text}`);
    return text && JSON.parse(text);
  }

  async upload(name: string, file: string) {
    await this.call("PUT", `modules/${name}`, new Uint8Array(await readFile(file)), "application/wasm");
  }

  async deploy(query: string) {
    await this.call("POST", "queries", query, "application/yaml");
  }

  async send(stream: string, ...rows: object[]) {
    await this.call("POST", `streams/${stream}`, JSON.stringify(rows));
  }
}
