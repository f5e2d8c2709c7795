/** /pidex and the pidex_agent tool. An agent's answer is what the provider's model `child` says. */

import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { basename, join } from "node:path";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";

const ROOT = process.env.PIDEX_HOME_ROOT ?? "";
// It is read once, on loading, so whoever sets it must come first.
const PIPELINE_SCRIPT = process.env.PIDEX_PROJECT_PIPELINE_ORCHESTRATOR_SCRIPT ?? "";
const LIFECYCLE = join(ROOT, "modules/pidex/analysis-metrics-history/lib/review-lifecycle.mjs");

export default function (pi: ExtensionAPI) {
  pi.registerCommand("pidex", {
    description: "Start a pipeline",
    handler: async (words, ctx) => {
      const task = `Keep each hand-off small.\n\nInitial user task: ${words}`;
      if (process.env.PIDEX_PIPELINE_MODE !== "project-pipeline") return pi.sendUserMessage(task);
      const hash = createHash("sha256").update(ctx.cwd).digest("hex").slice(0, 12);
      const id = `pp-${basename(ctx.cwd)}-${hash}`;
      const flags = ["--pidex-root", ROOT, "--project-id", id, "--task", task, "--json"];
      const done = spawnSync(process.execPath, [PIPELINE_SCRIPT, ...flags], { encoding: "utf8" });
      ctx.ui.notify(done.stderr, "info");
      const { error } = JSON.parse(done.stdout);
      ctx.ui.notify(`error=${error}`, done.status === 0 ? "info" : "error");
    },
  });

  pi.registerTool({
    name: "pidex_agent",
    label: "PIDEX agent",
    description: "Run a specialist",
    parameters: Type.Object({ agent: Type.String(), task: Type.String() }),
    async execute(_id, { agent, task }, _signal, _onUpdate, ctx) {
      const { inTurn } = await import(LIFECYCLE);
      const { answerOf } = await import(join(ROOT, "provider.mjs"));
      const plan = `plan-${/Plan (\d+)/.exec(task)?.[1]}`;
      const pipeline = { stateDir: join(ROOT, "state"), project: ctx.cwd, plan };
      const text: string = await inTurn(pipeline, agent, () => answerOf("child"));
      return { content: [{ type: "text", text }], details: {} };
    },
  });
}
