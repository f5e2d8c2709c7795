/** A way to pidexd's socket API: the daemon's, or that of a stand-in while the link is open. */

import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, openSync, readFileSync } from "node:fs";
import { type IncomingMessage, request } from "node:http";
import { basename, dirname } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";

const REINSTALL = "Run `pidexd install-extension` again, then /reload.";

export interface Greeting {
  socket: string;
  daemon: boolean;
  /** The pipeline whose event rows are arriving for the project that was asked about. */
  pipeline_id: string | null;
}

export class Refusal extends Error {
  code: string;

  constructor(code: string, message: string) {
    super(`pidexd: ${message}`);
    this.code = code;
  }
}

function start(words: string[]): ChildProcess {
  let installation;
  try {
    installation = JSON.parse(readFileSync(new URL("installation.json", import.meta.url), "utf8"));
  } catch (error) {
    throw new Error(`pidexd's extension is not fully installed: ${error}. ${REINSTALL}`);
  }
  // The places belong together, so a root in Pi's own environment replaces them all.
  const places = process.env.PIDEXD_ROOT ? {} : installation.environment;
  // -P: a file in the project must not pass for one of Python's modules.
  return spawn(installation.python, ["-P", "-m", "pidexd.cli.extension_link", ...words], {
    env: { ...places, ...process.env },
  });
}

export class Link {
  greeting: Greeting;
  private child: ChildProcess;
  private ended: Promise<unknown>;

  private constructor(greeting: Greeting, child: ChildProcess, ended: Promise<unknown>) {
    this.greeting = greeting;
    this.child = child;
    this.ended = ended;
  }

  /** `since` is in milliseconds: pipelines that were last heard of before it do not count. */
  static async open(about?: { project: string; since: number }): Promise<Link> {
    const child = start(about ? [about.project, String(about.since / 1000)] : []);
    let complaint = "";
    child.on("error", (error) => (complaint = error.message));
    child.stdin?.on("error", () => {});
    child.stderr?.on("data", (data) => (complaint = (complaint + data).slice(-2000)));
    const ended = new Promise((resolve) => child.once("close", resolve));
    const greeted = new Promise<string>((resolve) => {
      if (child.stdout) createInterface(child.stdout).once("line", resolve);
    });
    const line = await Promise.race([greeted, ended.then(() => undefined)]);
    if (line === undefined) {
      throw new Error(`pidexd could not be started: ${complaint.trim()}\n${REINSTALL}`);
    }
    const answer = JSON.parse(line);
    if (answer.error) throw new Refusal(answer.error.code, answer.error.message);
    return new Link(answer, child, ended);
  }

  static async use<T>(work: (link: Link) => Promise<T>): Promise<T> {
    const link = await Link.open();
    try {
      return await work(link);
    } finally {
      await link.close();
    }
  }

  /** A stand-in cancels what it has not finished. A daemon goes on. */
  async close(): Promise<void> {
    this.child.stdin?.end();
    await this.ended;
  }

  get(path: string, signal?: AbortSignal): Promise<any> {
    return this.call("GET", path, undefined, signal);
  }

  post(path: string, body?: object): Promise<any> {
    return this.call("POST", path, body);
  }

  private async call(method: string, path: string, body?: object, signal?: AbortSignal) {
    const { socket } = this.greeting;
    let folder: number | undefined;
    let answer;
    try {
      // An address holds only 108 bytes, and the socket may lie deep.
      folder = openSync(dirname(socket), "r");
      const socketPath = `/proc/self/fd/${folder}/${basename(socket)}`;
      const response = await new Promise<IncomingMessage>((resolve, reject) => {
        request({ socketPath, method, path, signal, agent: false }, resolve)
          .on("error", reject)
          .end(body && JSON.stringify(body));
      });
      answer = JSON.parse(await text(response));
      if (response.statusCode! < 400) return answer;
    } catch (error) {
      if (signal?.aborted) throw error;
      throw new Refusal("connection-lost", `no answer on ${socket}; start it with \`pidexd serve\``);
    } finally {
      if (folder !== undefined) closeSync(folder);
    }
    throw new Refusal(answer.error.code, answer.error.message);
  }
}
