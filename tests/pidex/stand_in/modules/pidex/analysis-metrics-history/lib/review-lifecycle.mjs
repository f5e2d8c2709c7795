/** One event file for each pipeline, and the rounds of its review gates. */

import { createHash } from "node:crypto";
import {
  appendFileSync,
  existsSync,
  mkdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { basename, join } from "node:path";

const TURNS = ["initial", "correction1", "review1", "correction2", "review2"];
const GATES = {
  "pidex-planner": "critic",
  "pidex-critic": "critic",
  "pidex-implementer": "code-review",
  "pidex-code-reviewer": "code-review",
  "pidex-security": "security",
};
const AUTHORS = ["pidex-planner", "pidex-implementer"];

function locate({ stateDir, project, plan }) {
  const folder = join(stateDir, "pipeline-events", basename(project));
  const pointer = join(folder, `${plan}.current`);
  return { folder, pointer, id: existsSync(pointer) ? readFileSync(pointer, "utf8") : undefined };
}

function append(file, row) {
  appendFileSync(file, `${JSON.stringify({ timestamp: new Date().toISOString(), ...row })}\n`);
}

export function recordPipelineEvent(options) {
  const { folder, pointer, id } = locate(options);
  const starts = options.event === "pipeline_started";
  if (starts === Boolean(id)) throw new Error(starts ? "a pipeline is open" : "none is open");
  const pipelineId = id ?? `${options.plan}-${Date.now()}`;
  mkdirSync(folder, { recursive: true });
  append(join(folder, `${pipelineId}.jsonl`), {
    project_path: options.project,
    pipeline_id: pipelineId,
    plan_key: options.plan,
    event_type: options.event,
    status: options.status,
    metadata: options.metadata,
  });
  if (starts) writeFileSync(pointer, pipelineId);
  else rmSync(pointer);
}

function outcomeOf(artifact, turn) {
  const block = /^```pidex-review-outcome-v1\n([\s\S]*?)\n```/m.exec(artifact);
  if (!block) throw new Error("STRUCTURED_OUTCOME_MISSING");
  const { verdict, contractDisposition } = JSON.parse(block[1]);
  if (contractDisposition !== "in_contract") return "USER_DECISION_REQUIRED";
  if (verdict !== "REJECTED") return "APPROVED";
  return turn === "review2" ? "closed" : "CHANGES_REQUESTED";
}

/** `run` gives the agent's answer. A reviewer may run only in its turn, and an author always. */
export async function inTurn(pipeline, agent, run) {
  const { folder, id } = locate(pipeline);
  const reviewGate = GATES[agent];
  if (!reviewGate) return run();
  const file = join(folder, `${id}.jsonl`);
  const rows = readFileSync(file, "utf8").trim().split("\n").map(JSON.parse);
  const ours = rows.filter((row) => row.metadata?.reviewGate === reviewGate);
  const outcomes = ours.flatMap((row) => row.metadata.outcome ?? []);
  const isOpen = [undefined, "CHANGES_REQUESTED", "READY_FOR_REVIEW"].includes(outcomes.at(-1));
  const reviewMode = TURNS[outcomes.length];
  const corrects = AUTHORS.includes(agent);
  if (!isOpen || corrects !== reviewMode.startsWith("correction")) {
    if (corrects) return run();
    throw new Error("REVIEW_IDENTITY_INVALID");
  }
  if (ours.length && !ours.at(-1).metadata.outcome) throw new Error("REVIEW_DISPATCH_RESUMED");

  const attempt = { runFamilyId: id, planId: pipeline.plan, reviewGate, reviewMode };
  const record = (event_type, more) =>
    append(file, { event_type, metadata: { ...attempt, attemptId: reviewMode, ...more } });
  for (const step of ["start_reserved", "spawn_entered", "spawn_accepted"]) record(step);
  const answer = await run();
  const artifact = readFileSync(join(pipeline.project, /context_file: (.+)/.exec(answer)[1]));
  const outcome = corrects ? "READY_FOR_REVIEW" : outcomeOf(String(artifact), reviewMode);
  const artifactDigest = corrects ? "" : createHash("sha256").update(artifact).digest("hex");
  record("completion_prepared", { artifactDigest, intendedOutcome: outcome });
  record("spawn_returned");
  record("review_outcome", { outcome });
  return answer;
}
