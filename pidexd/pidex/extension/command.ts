/** /pdparallel: look at lanes, clear and test them, and overrule a gate. */

import { homedir } from "node:os";
import { resolve } from "node:path";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { Link } from "./link.ts";
import { oneLine } from "./report.ts";
import { type Run, untilFinished } from "./runs.ts";
import { currentTask, note, TRIGGERS } from "./session.ts";

type Level = "info" | "warning" | "error";
type Answer = [lines: string[], level: Level];

const ACTIONS = ["status", "clear", "test", "release"];
const USAGE = "Usage: /pdparallel status | clear <lane-id> | test <lane-id> [project-root] | release";
const NO_DAEMON =
  "No daemon is running, so runs end when Pi does and event files are not followed. " +
  "Start one with `pidexd serve`.";

function tell(ctx: ExtensionContext, [lines, level]: Answer): void {
  const text = lines.join("\n");
  if (ctx.hasUI) ctx.ui.notify(text, level);
  else console.error(text);
}

function laneLine(lane: any): string {
  const facts = [lane.enabled ? (lane.last_status ?? "not run yet") : "disabled"];
  if (lane.cooldown_until) facts.push(`cooling down until ${lane.cooldown_until}`);
  if (lane.warning_active) facts.push(`warning: ${lane.last_message ?? lane.warning_type}`);
  return `  ${oneLine(`${lane.lane_id}: ${facts.join("; ")}`)}`;
}

function held(ctx: ExtensionContext): string[] {
  const { rounds } = currentTask(ctx);
  return TRIGGERS.flatMap((trigger) => {
    const { owed, decision } = rounds[trigger];
    if (owed) return [`the ${trigger} gate has not been asked for`];
    if (!decision || decision.gate === "continue") return [];
    return [`the ${trigger} gate is ${decision.gate} (run ${decision.runId})`];
  });
}

async function status(link: Link, ctx: ExtensionContext): Promise<Answer> {
  const shown = await link.get("/v1/status");
  const lines = [
    `pidexd: parallel lanes are ${shown.enabled ? "enabled" : "disabled"} (${shown.config_path})`,
    link.greeting.daemon ? `The daemon listens on ${link.greeting.socket}` : NO_DAEMON,
    ...shown.errors.map((error: string) => `Error: ${oneLine(error)}`),
  ];
  for (const agent of shown.agents) {
    lines.push(`${agent.agent} (${agent.trigger}): ${agent.enabled ? "enabled" : "disabled"}`);
    lines.push(...agent.provider_models.map(laneLine));
  }
  lines.push(...held(ctx).map((why) => `In this session, ${why}.`));
  return [lines, shown.errors.length || shown.warnings.length ? "warning" : "info"];
}

async function clear(link: Link, lane: string): Promise<Answer> {
  await link.post("/v1/lanes/clear", { lane });
  return [[`Cleared ${lane}.`], "info"];
}

async function test(link: Link, lane: string, root: string, ctx: ExtensionContext): Promise<Answer> {
  const path = root.replace(/^(["'])(.*)\1$/, "$2").replace(/^~(?=\/|$)/, homedir());
  const project = path ? resolve(ctx.cwd, path) : undefined;
  const accepted: Run = await link.post("/v1/lanes/test", { lane, project });
  tell(ctx, [[`Testing ${lane}…`], "info"]);
  const run = await untilFinished(link, accepted, undefined, () => {});
  const [tried] = run.lanes;
  if (tried.status === "success") {
    return [[`${lane} answered in ${((tried.duration_ms ?? 0) / 1000).toFixed(1)} s.`], "info"];
  }
  const kind = tried.warning_type ?? run.error ?? run.gate;
  return [[oneLine(`${lane} failed: ${kind}: ${run.message}`)], "error"];
}

function release(pi: ExtensionAPI, ctx: ExtensionContext): Answer {
  const reasons = held(ctx);
  if (!reasons.length) return [["No gate is holding the pipeline."], "info"];
  note(pi, { kind: "released" });
  return [[`The pipeline may go on, although ${reasons.join(" and ")}.`], "warning"];
}

async function answer(pi: ExtensionAPI, line: string, ctx: ExtensionContext): Promise<Answer> {
  const [, word, lane, rest] = /^(\S*)\s*(\S*)\s*([\s\S]*)$/.exec(line.trim())!;
  const action = word.toLowerCase() || "status";
  if (action === "status" && !lane) return Link.use((link) => status(link, ctx));
  if (action === "clear" && lane && !rest) return Link.use((link) => clear(link, lane));
  if (action === "test" && lane) return Link.use((link) => test(link, lane, rest, ctx));
  if (action === "release" && !lane) return release(pi, ctx);
  return [[USAGE], "warning"];
}

export function registerCommand(pi: ExtensionAPI): void {
  const handler = async (line: string, ctx: ExtensionContext) => {
    tell(ctx, await answer(pi, line, ctx).catch((error): Answer => [[error.message], "error"]));
  };

  pi.registerCommand("pdparallel", {
    description: "pidexd's review lanes: status, clear, test or release",
    getArgumentCompletions: (typed: string) => {
      const fitting = ACTIONS.filter((action) => action.startsWith(typed) && action !== typed);
      return fitting.length ? fitting.map((value) => ({ value, label: value })) : null;
    },
    handler,
  });

  // When PIDEX registers the name too, Pi calls the two /pdparallel:1 and /pdparallel:2, and
  // sends the bare name to the model as a prompt. On its way there it passes this.
  pi.on("input", async ({ text, source }, ctx) => {
    const typed = source !== "extension" && /^\s*\/pdparallel(?:\s([\s\S]*))?$/.exec(text);
    if (!typed) return { action: "continue" };
    await handler(typed[1] ?? "", ctx);
    return { action: "handled" };
  });
}
