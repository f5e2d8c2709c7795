/**
 * Runs PIDEX's own Project Pipeline, with pidexd in the place of its parallel lanes.
 *
 * PIDEX starts this script when PIDEX_PROJECT_PIPELINE_ORCHESTRATOR_SCRIPT names it. The arguments,
 * the JSON on stdout and the exit status are those of PIDEX's orchestrator.
 */

import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { HELPER, pythonModule, REINSTALL } from "./installation.mts";

const PIPELINE_MODULES = "modules/pidex/project-pipeline/scripts/project-pipeline";
const EVENT_MODULE = "modules/pidex/analysis-metrics-history/lib/review-lifecycle.mjs";
const AUTHORS: Record<string, string> = {
  "after-plan": "pidex-planner",
  "after-implementation": "pidex-implementer",
};
// PIDEX puts a briefing of its own before the user's words.
const BRIEFING = /^[\s\S]*?\n\nInitial user task: /;

interface Phase {
  agent: string;
  project_run_id: string;
  context_file?: string;
}

interface Facts {
  lanes: { trigger: string }[];
  config_errors: string[];
  pipeline_id: string | null;
  plan_key: string | null;
}

interface Run {
  run_id: string;
  gate: string;
  error: string | null;
  message: string | null;
  route_to: string | null;
  merge_artifact: string | null;
  warnings: string[];
}

/** Thrown through PIDEX's loop, which offers no other way to stop it. */
class ClosedGate extends Error {
  run: Run;

  constructor(run: Run) {
    super(run.message ?? run.gate);
    this.run = run;
  }
}

const words = process.argv.slice(2);
const root = resolve(
  words.includes("--pidex-root") ? words[words.indexOf("--pidex-root") + 1] : "",
);
const load = (path: string) => import(pathToFileURL(join(root, path)).href);
const orchestrator = await load(`${PIPELINE_MODULES}/orchestrator.mjs`);
const { resolveProjectPipelineAuthority } = await load(`${PIPELINE_MODULES}/project-authority.mjs`);
const { recordPipelineEvent } = await load(EVENT_MODULE);

const options = orchestrator.parseArgs(words);
const startedAt = Date.now();
/** The review that is under way, and the pipeline that must be ended if it stops the run. */
let current: { agent: string; trigger: string; project: string; facts?: Facts } | undefined;

/** PIDEX shows the user each line of stderr that has this prefix. */
function tell(message: string): void {
  console.error(`[pidex:project-pipeline] pidexd: ${message.replace(/[\p{Cc}\p{Cf}]+/gu, " ")}`);
}

/** Synchronous, because PIDEX does not await its callback. */
function ask<Answer>(module: string, ...args: string[]): Answer {
  const command = pythonModule(module, ...args);
  const done = spawnSync(command.program, command.args, {
    env: { PIDEXD_ROOT: root, ...command.env },
    encoding: "utf8",
    maxBuffer: 256 * 1024 * 1024,
  });
  if (done.error) throw new Error(`pidexd could not be run: ${done.error.message}. ${REINSTALL}`);
  const answer = done.stdout.trim() ? JSON.parse(done.stdout) : undefined;
  if (!answer || answer.error?.message) {
    throw new Error(answer?.error.message ?? done.stderr.trim().slice(-500));
  }
  return answer;
}

function reviewFlags(agent: string, trigger: string, facts: Facts): string[] {
  const record = join(root, "state/sandbox-projects", `${options.projectId}.json`);
  const finished: Phase[] = JSON.parse(readFileSync(record, "utf8")).runs;
  const primary = finished.at(-1);
  if (primary?.agent !== agent || !primary.context_file) {
    throw new Error(`${record} does not name the review of ${agent}`);
  }
  const phases: string[] = orchestrator.parsePhaseList(options.phases);
  const flags = {
    mode: "project-pipeline",
    "project-id": options.projectId,
    "project-run-id": primary.project_run_id,
    "pipeline-id": facts.pipeline_id,
    "plan-key": facts.plan_key,
    trigger,
    task: options.task?.replace(BRIEFING, ""),
    input: finished.findLast((phase) => phase.agent === AUTHORS[trigger])?.context_file,
    primary: primary.context_file,
    "next-phase": phases[phases.indexOf(agent) + 1] ?? "orchestrator",
  };
  return Object.entries(flags).flatMap(([name, value]) => (value ? `--${name}=${value}` : []));
}

/** PIDEX calls this after each primary review, and itself runs the lanes that it returns. */
function review({ agent, trigger }: { agent: string; trigger: string }): [] {
  const where = { pidexRoot: root, projectId: options.projectId };
  current = { agent, trigger, project: resolveProjectPipelineAuthority(where).projectRoot };
  // A file's time comes from a coarser clock than this one.
  const since = String(startedAt / 1000 - 1);
  const facts = ask<Facts>(...HELPER, "--describe", current.project, since);
  current.facts = facts;
  facts.config_errors.forEach(tell);
  if (facts.lanes.some((lane) => lane.trigger === trigger)) {
    tell(`running the ${trigger} lanes`);
    const run = ask<Run>("pidexd", "review", "--json", ...reviewFlags(agent, trigger, facts));
    run.warnings.forEach(tell);
    const merge = run.merge_artifact ? `; see ${run.merge_artifact}` : "";
    tell(`the ${trigger} gate is ${run.gate}: ${run.message} (run ${run.run_id}${merge})`);
    if (run.gate !== "continue") throw new ClosedGate(run);
  }
  current = undefined;
  return [];
}

/** PIDEX refuses to start another pipeline until this one has a row that ends it. */
function stop(error: Error, at: NonNullable<typeof current>): object {
  const run = error instanceof ClosedGate ? error.run : undefined;
  const needsCorrection = run?.gate === "needs-correction";
  if (!run) tell(error.message);
  const outcome = {
    error: needsCorrection ? "parallel-review-needs-correction" : (run?.error ?? "pidexd-failed"),
    failed_agent: at.agent,
    required_route: needsCorrection ? run.route_to : undefined,
    context_file: run?.merge_artifact,
    reason: error.message,
  };
  // PIDEX reads the plan's number from the task in the same way.
  const planInTask = /\bplan[-\s_:]*(\d{1,3})\b/i.exec(options.task ?? "")?.[1];
  recordPipelineEvent({
    stateDir: join(root, "state"),
    project: at.project,
    projectSlug: options.projectId,
    plan: at.facts?.plan_key ?? planInTask ?? "project-pipeline",
    event: "pipeline_failed",
    status: needsCorrection ? "blocked" : "failed",
    actor: "orchestrator",
    message: `pidexd stopped the pipeline at its ${at.trigger} gate`,
    projectMode: "project-pipeline",
    metadata: { ...outcome, project_id: options.projectId, parallel_trigger: at.trigger },
    source: "pidexd",
  });
  return { ok: false, ...outcome, no_fallback: true };
}

const result = await orchestrator
  .runProjectPipelineOrchestration({ ...options, parallelLaneProvider: review })
  .catch((error: Error) => {
    if (!current) throw error;
    return stop(error, current);
  });
console.log(options.json ? JSON.stringify(result) : (result.error ?? result.final_context_file));
process.exitCode = result.ok ? 0 : 1;
