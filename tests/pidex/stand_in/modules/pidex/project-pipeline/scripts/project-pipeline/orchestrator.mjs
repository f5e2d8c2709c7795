/** The phases in order, with a synchronous call for lanes after each primary review. */

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { answerOf } from "../../../../../provider.mjs";
import { recordPipelineEvent } from "../../../analysis-metrics-history/lib/review-lifecycle.mjs";
import { resolveProjectPipelineAuthority } from "./project-authority.mjs";

const TRIGGERS = { "pidex-critic": "after-plan", "pidex-code-reviewer": "after-implementation" };

export function parsePhaseList() {
  const names = ["planner", "critic", "implementer", "code-reviewer", "security", "qa"];
  return names.map((name) => `pidex-${name}`);
}

export function parseArgs(words) {
  const after = (flag) => words[words.indexOf(flag) + 1];
  const [pidexRoot, projectId, task] = ["--pidex-root", "--project-id", "--task"].map(after);
  return { pidexRoot, projectId, task, json: words.includes("--json") };
}

export async function runProjectPipelineOrchestration(options) {
  const { file, record, projectRoot } = resolveProjectPipelineAuthority(options);
  const number = /plan (\d+)/i.exec(options.task)?.[1];
  const plan = number ? `plan-${number}` : "project-pipeline";
  const pipeline = { stateDir: join(options.pidexRoot, "state"), project: projectRoot, plan };
  recordPipelineEvent({ ...pipeline, event: "pipeline_started" });
  for (const agent of parsePhaseList()) {
    const answer = await answerOf(agent.replace("pidex-", ""));
    const context_file = /context_file: (.+)/.exec(answer)[1];
    record.runs.push({ agent, context_file, project_run_id: `pprun-${record.runs.length}` });
    writeFileSync(file, JSON.stringify(record));
    const trigger = TRIGGERS[agent];
    if (trigger && options.parallelLaneProvider({ ...options, agent, trigger }).length !== 0) {
      throw new Error("the stand-in runs no lanes itself");
    }
  }
  recordPipelineEvent({ ...pipeline, event: "pipeline_completed" });
  return { ok: true };
}
