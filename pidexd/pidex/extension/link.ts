/** A way to pidexd's socket API: the daemon's, or that of a stand-in while the link is open. */

import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { type IncomingMessage, request } from "node:http";
import { basename, dirname } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { HELPER, pythonModule, REINSTALL } from "./installation.mts";

const ANSWER_PATIENCE_MS = 120_000;

/** `since` is in milliseconds. A pipeline that was last heard of before it does not count. */
export interface About {
  project: string;
  since: number;
}

export interface Greeting {
  socket: string;
  daemon: boolean;
  /** The open pipeline of the project that was asked about. */
  pipeline_id: string | null;
  plan_key: string | null;
}

export interface Facts {
  lanes: { lane_id: string; trigger: string }[];
  pipeline_id: string | null;
}

export class Refusal extends Error {
  code: string;

  constructor(code: string, message: string) {
    super(`pidexd: ${message}`);
    this.code = code;
  }
}

interface Helper<Line> {
  line: Line;
  child: ChildProcess;
  ended: Promise<unknown>;
}

/** Start pidexd's helper, and wait for the one line that it prints. */
async function startHelper<Line>(words: string[], about?: About): Promise<Helper<Line>> {
  const subject = about ? [about.project, String(about.since / 1000)] : [];
  const { program, args, env } = pythonModule(...HELPER, ...words, ...subject);
  const child = spawn(program, args, { env });
  let complaint = "";
  child.on("error", (error) => (complaint = error.message));
  child.stdin?.on("error", () => {});
  child.stderr?.on("data", (data) => (complaint = (complaint + data).slice(-2000)));
  const ended = new Promise((resolve) => child.once("close", resolve));
  const printed = new Promise<string>((resolve) => {
    if (child.stdout) createInterface(child.stdout).once("line", resolve);
  });
  const text = await Promise.race([printed, ended.then(() => undefined)]);
  if (text === undefined) {
    throw new Error(`pidexd could not be started: ${complaint.trim()}\n${REINSTALL}`);
  }
  const line = JSON.parse(text);
  if (line.error) throw new Refusal(line.error.code, line.error.message);
  return { line, child, ended };
}

/** Needs no daemon, and does not wait for one that hangs. */
export async function describe(about: About): Promise<Facts> {
  const { line, ended } = await startHelper<Facts>(["--describe"], about);
  await ended;
  return line;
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

  static async open(about?: About): Promise<Link> {
    const { line, child, ended } = await startHelper<Greeting>([], about);
    return new Link(line, child, ended);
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

  /** Without a signal, it gives up on a daemon that does not answer. */
  get<Answer>(path: string, signal?: AbortSignal): Promise<Answer> {
    return this.call("GET", path, undefined, signal);
  }

  post<Answer>(path: string, body?: object): Promise<Answer> {
    return this.call("POST", path, body);
  }

  private async call(method: string, path: string, body?: object, abort?: AbortSignal) {
    const { socket } = this.greeting;
    const signal = abort ?? AbortSignal.timeout(ANSWER_PATIENCE_MS);
    let folder: number | undefined;
    let refusal: { code: string; message: string };
    try {
      // An address holds only 108 bytes, and the socket may lie deep.
      folder = openSync(dirname(socket), "r");
      const socketPath = `/proc/self/fd/${folder}/${basename(socket)}`;
      const response = await new Promise<IncomingMessage>((resolve, reject) => {
        request({ socketPath, method, path, signal, agent: false }, resolve)
          .on("error", reject)
          .end(body && JSON.stringify(body));
      });
      const answer = JSON.parse(await text(response));
      if (!answer.error?.code) return answer;
      refusal = answer.error;
    } catch (error) {
      if (abort?.aborted) throw error;
      throw new Refusal(
        "connection-lost",
        `no answer on ${socket}; start it with \`pidexd serve\``,
      );
    } finally {
      if (folder !== undefined) closeSync(folder);
    }
    throw new Refusal(refusal.code, refusal.message);
  }
}
