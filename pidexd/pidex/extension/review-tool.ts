/** The orchestrator's tool: start the lanes, hand in the primary's artifact, wait for the gate. */

import { existsSync, realpathSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { StringEnum } from "@earendil-works/pi-ai";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type Static, Type } from "typebox";
import { Link, Refusal } from "./link.ts";
import * as report from "./report.ts";
import { cancel, type Run, route, untilFinished } from "./runs.ts";
import {
  currentTask,
  type Decision,
  note,
  type Round,
  type Task,
  TRIGGERS,
  type Trigger,
} from "./session.ts";

const optionalText = (description: string) => Type.Optional(Type.String({ description }));

const Parameters = Type.Object({
  action: StringEnum(["start", "finish"] as const, {
    description:
      "start returns at once. finish waits for the gate, and starts the lanes if need be.",
  }),
  trigger: StringEnum(TRIGGERS),
  primary_artifact: optionalText("For finish: the primary review, a file under agents.output/."),
  project: optionalText("The project's root. Default: where its agents last ran, or this folder."),
  inputs: Type.Optional(
    Type.Array(Type.String(), { description: "The plan, and any patches or logs to review." }),
  ),
  base: optionalText("The git revision at which the work began, if it has been committed since."),
  next_phase: optionalText("The agent that comes next, if the pipeline skips the usual one."),
  project_mode: Type.Optional(StringEnum(["host-direct", "hardened-pipeline"] as const)),
});
type Call = Static<typeof Parameters>;

const GUIDELINES = [
  "In a pipeline, call pidexd_review with action start just before each primary review: trigger " +
    "after-plan for pidex-critic, with the plan in inputs, and after-implementation for " +
    "pidex-code-reviewer. Outside a pipeline, call it only when the user asks for second opinions.",
  "When the primary has answered, even with a rejection, call pidexd_review with action finish " +
    "and the primary's artifact. Go on to the next phase only if it says GATE: continue.",
  "If the primary approved and pidexd_review asks for a correction, have it made and call finish " +
    "again. Do not call the primary again: PIDEX closes a gate at its approval.",
  "pidexd_review takes the place of PIDEX's own parallel lanes: do not list eligible lanes, call " +
    "pidex_agent with a laneId, or write a merge. It also decides whether lanes are worth running.",
];
const MOST_WORDS = 200_000;
const RECENT_RUNS = 20;

/** Some models write a path as a user would mention it. */
function bare(path: string): string {
  return path.replace(/^@/, "");
}

function projectOf(call: Call, task: Task, ctx: ExtensionContext): string {
  const project = resolve(ctx.cwd, bare(call.project || task.project || "."));
  try {
    return realpathSync(project);
  } catch {
    throw new Error(`project: ${project} does not exist`);
  }
}

/** The plan that the planner named, for an orchestrator that names none. */
function defaultInputs(call: Call, round: Round, project: string): string[] | undefined {
  if (call.trigger !== "after-plan" || !round.artifact) return undefined;
  return existsSync(resolve(project, round.artifact)) ? [round.artifact] : undefined;
}

/** One call of the tool. */
class Review {
  link: Link;
  round: Round;
  request: {
    project: string;
    trigger: string;
    pipeline_id: string;
    inputs: string[] | undefined;
    [field: string]: unknown;
  };
  inPipeline: boolean;

  constructor(link: Link, call: Call, project: string, task: Task, sessionId: string) {
    const { pipeline_id, plan_key } = link.greeting;
    this.link = link;
    this.round = task.rounds[call.trigger as Trigger];
    this.inPipeline = task.inPipeline || pipeline_id !== null;
    this.request = {
      project,
      trigger: call.trigger as Trigger,
      project_mode: call.project_mode,
      inputs: call.inputs?.length
        ? call.inputs.map(bare)
        : defaultInputs(call, this.round, project),
      base: call.base || undefined,
      next_phase: call.next_phase || undefined,
      task: task.words.join("\n\n").slice(0, MOST_WORDS) || undefined,
      // PIDEX's own id brings its rulings and its base commit, and joins a run that a row started.
      pipeline_id: pipeline_id ?? `pi-${sessionId}-${task.beganAt}`,
      plan_key,
    };
  }

  /** The artifact with which the primary closed this pipeline's gate in an earlier round. */
  get approval(): string | undefined {
    const approval = this.round.decision?.approval;
    return approval?.pipelineId === this.request.pipeline_id ? approval.artifact : undefined;
  }

  async start(): Promise<Run> {
    const run = await this.startedRun();
    if (run && run.gate !== "cancelled") return run;
    return this.link.post("/v1/runs", { ...this.request, await_primary: true });
  }

  /** The run that has the primary, and whether it had been given that very one before. */
  async handIn(named: string | undefined): Promise<[Run, boolean]> {
    const run = await this.startedRun();
    if (run && (run.state === "finished" || run.primary?.state === "ready")) return [run, false];
    const primary_artifact = named ?? this.approval;
    if (!primary_artifact && (run || this.round.owed || this.inPipeline)) {
      throw new Error(
        "primary_artifact: name the primary's review, a file under agents.output/. " +
          "If the primary has not reviewed yet, run it first.",
      );
    }
    if (run) return [await this.handInTo(run, primary_artifact), false];
    const last = primary_artifact && (await this.lastRun());
    if (last && this.isUnderWay(last, primary_artifact)) {
      return [await this.handInTo(last, primary_artifact), false];
    }
    if (last && this.hasJudged(last, primary_artifact)) return [last, true];
    return [await this.link.post("/v1/runs", { ...this.request, primary_artifact }), false];
  }

  private async handInTo(run: Run, primary_artifact: string | undefined): Promise<Run> {
    const body = { primary_artifact, next_phase: this.request.next_phase };
    try {
      return await this.link.post(`${route(run.run_id)}/primary`, body);
    } catch (error) {
      // An event row has handed the primary in meanwhile, or the run has ended.
      if (error instanceof Refusal && error.code === "primary-too-late") return run;
      throw error;
    }
  }

  /** A skip that has ended is decided anew, for nothing. A run that saw earlier work is stopped. */
  private async startedRun(): Promise<Run | undefined> {
    if (!this.round.runId) return undefined;
    const run = await this.link.get<Run>(route(this.round.runId)).catch((error) => {
      if (!(error instanceof Refusal && error.code === "run-not-found")) throw error;
    });
    if (!run || (run.skipped && run.state === "finished")) return undefined;
    if (this.isCurrent(run)) return run;
    await cancel(this.link, run);
    return undefined;
  }

  private isCurrent(run: Run): boolean {
    return Date.parse(run.created_at) >= this.round.authoredAt;
  }

  /** The latest run of this gate, if it began after the author's last work. */
  private async lastRun(): Promise<Run | undefined> {
    const { project, pipeline_id, trigger } = this.request;
    const query = new URLSearchParams({ project, limit: String(RECENT_RUNS) });
    const { runs } = await this.link.get<{ runs: Run[] }>(`/v1/runs?${query}`);
    const last = runs.find((run) => run.pipeline_id === pipeline_id && run.trigger === trigger);
    return last && this.isCurrent(last) ? last : undefined;
  }

  /**
   * Whether this is the run that is asked for, begun by a stage's event row. It can end at any
   * moment, and a new request that came too late to join it would pay for its lanes again.
   */
  private isUnderWay(run: Run, artifact: string): boolean {
    const { base, inputs = [], project } = this.request;
    const known = (run.subject?.inputs ?? []).map((path) => resolve(project, path));
    const hasInputs = inputs.every((path) => known.includes(resolve(project, path)));
    const takesIt = run.primary?.state === "awaited" || this.hasPrimary(run, artifact);
    return run.state !== "finished" && !base && hasInputs && takesIt;
  }

  private hasJudged(run: Run, artifact: string): boolean {
    if (!run.merge_artifact || run.gate === "blocked") return false;
    const path = resolve(this.request.project, artifact);
    const writtenAt = statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? Infinity;
    return this.hasPrimary(run, artifact) && writtenAt < Date.parse(run.finished_at ?? "");
  }

  private hasPrimary(run: Run, artifact: string): boolean {
    const { project } = this.request;
    return resolve(project, run.primary?.artifact ?? "") === resolve(project, artifact);
  }
}

function approvalIn(run: Run): Decision["approval"] {
  const { pipeline_id, primary } = run;
  if (!pipeline_id || primary?.ruling !== "approved" || !primary.artifact) return undefined;
  return { pipelineId: pipeline_id, artifact: primary.artifact };
}

export function registerReviewTool(pi: ExtensionAPI): void {
  // With no daemon, a started run lives in its link until the gate is asked for.
  const standIns = new Map<Trigger, Link>();

  pi.on("session_shutdown", async () => {
    const links = [...standIns.values()];
    standIns.clear();
    await Promise.all(links.map((link) => link.close()));
  });

  pi.registerTool({
    name: "pidexd_review",
    label: "pidexd review",
    description:
      "Have other models review a plan or a code change beside the primary reviewer, and get " +
      "the gate: continue, needs-correction, blocked or cancelled. The reviewers cannot change " +
      "the project. The user's own words are passed on from the session.",
    promptSnippet: "Get second opinions on a plan or a change, and the gate for the next phase",
    promptGuidelines: GUIDELINES,
    parameters: Parameters,

    async execute(_id, call: Call, signal, onUpdate, ctx) {
      const trigger = call.trigger as Trigger;
      const task = currentTask(ctx);
      const project = projectOf(call, task, ctx);
      const held = standIns.get(trigger);
      const link = held ?? (await Link.open({ project, since: task.beganAt }));
      const review = new Review(link, call, project, task, ctx.sessionManager.getSessionId());
      const result = (run: Run, text: string) => ({
        content: [{ type: "text" as const, text }],
        details: { run_id: run.run_id, state: run.state, gate: run.gate },
      });
      // A refused call must not cost the lanes that are under way.
      let keep = held !== undefined;
      try {
        signal?.throwIfAborted();
        if (call.action === "start") {
          let run = await review.start();
          if (signal?.aborted) run = await cancel(link, run);
          keep = !link.greeting.daemon && run.state !== "finished";
          note(pi, { kind: "started", trigger, runId: run.run_id });
          return result(run, report.started(run, review.approval !== undefined));
        }
        const artifact = call.primary_artifact ? bare(call.primary_artifact) : undefined;
        const [accepted, repeated] = await review.handIn(artifact);
        // Should the wait fail, the next call takes up this run rather than paying for another.
        note(pi, { kind: "started", trigger, runId: accepted.run_id });
        keep = false;
        const show = (run: Run) => onUpdate?.(result(run, report.progress(run)));
        const run = await untilFinished(link, accepted, signal, show);
        const approval = approvalIn(run);
        note(pi, { kind: "decided", trigger, runId: run.run_id, gate: run.gate ?? "", approval });
        const remark = approval
          ? "This work was judged before. A new round needs a correction by its author."
          : "This primary review was judged before. A new round needs a new one.";
        return result(run, report.decided(run, repeated ? [remark] : []));
      } catch (error) {
        if (error instanceof Refusal && error.code === "connection-lost") keep = false;
        throw error;
      } finally {
        if (keep) {
          standIns.set(trigger, link);
        } else {
          standIns.delete(trigger);
          await link.close();
        }
      }
    },
  });
}
