/** The orchestrator's tool: start the lanes, hand in the primary's artifact, wait for the gate. */

import { realpathSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { StringEnum } from "@earendil-works/pi-ai";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type Static, Type } from "typebox";
import { Link, Refusal } from "./link.ts";
import * as report from "./report.ts";
import { cancel, route, type Run, untilFinished } from "./runs.ts";
import { currentTask, note, type Round, type Task, type Trigger, TRIGGERS } from "./session.ts";

const optionalText = (description: string) => Type.Optional(Type.String({ description }));

const Parameters = Type.Object({
  action: StringEnum(["start", "finish"] as const, {
    description: "start returns at once. finish waits for the gate, and starts the lanes if need be.",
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

/** One call of the tool. */
class Review {
  link: Link;
  round: Round;
  request: Record<string, any>;

  constructor(link: Link, call: Call, project: string, task: Task, sessionId: string) {
    this.link = link;
    this.round = task.rounds[call.trigger as Trigger];
    this.request = {
      project,
      trigger: call.trigger,
      project_mode: call.project_mode,
      inputs: call.inputs?.map(bare),
      base: call.base || undefined,
      next_phase: call.next_phase || undefined,
      task: task.words.join("\n\n").slice(0, MOST_WORDS) || undefined,
      // PIDEX's own id brings its base commit and its plan, and joins a run that a row started.
      pipeline_id: link.greeting.pipeline_id ?? `pi-${sessionId}-${task.beganAt}`,
    };
  }

  async start(): Promise<Run> {
    const run = await this.startedRun();
    if (run && run.gate !== "cancelled") return run;
    return this.link.post("/v1/runs", { ...this.request, await_primary: true });
  }

  /** The run that has the primary, and whether it had been given that very one before. */
  async handIn(artifact: string | undefined): Promise<[Run, boolean]> {
    const run = await this.startedRun();
    if (run && (run.state === "finished" || run.primary?.state === "ready")) return [run, false];
    if (!artifact && (run || this.round.owed)) {
      throw new Error("primary_artifact: name the primary's review, a file under agents.output/");
    }
    const judged = !run && artifact && (await this.alreadyJudged(artifact));
    if (judged) return [judged, true];
    // With the pipeline's id, the request joins the run that is waiting for it.
    const pipeline_id = run?.pipeline_id ?? this.request.pipeline_id;
    const request = { ...this.request, pipeline_id, primary_artifact: artifact };
    return [await this.link.post("/v1/runs", request), false];
  }

  /** A skip is decided anew, for nothing. A run that saw earlier work is stopped. */
  private async startedRun(): Promise<Run | undefined> {
    if (!this.round.runId) return undefined;
    const run: Run | undefined = await this.link.get(route(this.round.runId)).catch((error) => {
      if (!(error instanceof Refusal && error.code === "run-not-found")) throw error;
    });
    if (!run || run.skipped) return undefined;
    if (this.isCurrent(run)) return run;
    await cancel(this.link, run);
    return undefined;
  }

  private isCurrent(run: Run): boolean {
    return Date.parse(run.created_at) >= this.round.authoredAt;
  }

  private async alreadyJudged(artifact: string): Promise<Run | undefined> {
    const { project, pipeline_id, trigger } = this.request;
    const query = new URLSearchParams({ project, limit: String(RECENT_RUNS) });
    const { runs }: { runs: Run[] } = await this.link.get(`/v1/runs?${query}`);
    const last = runs.find((run) => run.pipeline_id === pipeline_id && run.trigger === trigger);
    if (!last?.merge_artifact || last.gate === "blocked" || !this.isCurrent(last)) return undefined;
    const path = resolve(project, artifact);
    const writtenAt = statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? Infinity;
    const isSame = resolve(project, last.primary?.artifact ?? "") === path;
    return isSame && writtenAt < Date.parse(last.finished_at ?? "") ? last : undefined;
  }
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
          return result(run, report.started(run));
        }
        const artifact = call.primary_artifact ? bare(call.primary_artifact) : undefined;
        const [accepted, repeated] = await review.handIn(artifact);
        // Should the wait fail, the next call takes up this run rather than paying for another.
        note(pi, { kind: "started", trigger, runId: accepted.run_id });
        keep = false;
        const show = (run: Run) => onUpdate?.(result(run, report.progress(run)));
        const run = await untilFinished(link, accepted, signal, show);
        const routeTo = report.correctionRoute(run);
        note(pi, { kind: "decided", trigger, runId: run.run_id, gate: run.gate!, routeTo });
        const remark = "This primary review was judged before. A new round needs a new one.";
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
