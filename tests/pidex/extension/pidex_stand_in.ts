/**
 * What pidexd's extension meets of PIDEX 0.4: a /pdparallel of its own, a /pidex that briefs the
 * orchestrator, and the pidex_agent tool. Here an agent's `task` is a shell command, and each agent
 * that ran is appended to $HOME/agents.log.
 */

import { execSync } from "node:child_process";
import { appendFileSync } from "node:fs";
import { Type } from "typebox";

export default function (pi) {
  pi.registerCommand("pdparallel", {
    description: "PIDEX's",
    handler: async (_line, ctx) => ctx.ui.notify("PIDEX answered", "info"),
  });

  pi.registerCommand("pidex", {
    description: "Start a pipeline",
    handler: async (task) => {
      const briefing = "Keep handoffs small. The hardened-pipeline sandbox is off.";
      pi.sendUserMessage(`${briefing}\n\nInitial user task: ${task || "not provided; ask."}`);
    },
  });

  const text = Type.Optional(Type.String());
  pi.registerTool({
    name: "pidex_agent",
    label: "PIDEX agent",
    description: "Run a specialist",
    parameters: Type.Object({ agent: text, task: text, cwd: text, laneId: text, projectId: text }),
    async execute(_id, { agent, task, cwd, laneId }, _signal, _onUpdate, ctx) {
      appendFileSync(`${process.env.HOME}/agents.log`, `${laneId ?? agent}\n`);
      const env = { ...process.env, PIDEX_CHILD: "1" };
      execSync(task ?? "true", { cwd: cwd ?? ctx.cwd, env });
      return { content: [{ type: "text", text: "done" }], details: {} };
    },
  });
}
