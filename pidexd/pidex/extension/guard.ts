/** Make PIDEX's orchestrator leave the lanes to pidexd, and keep it from passing a closed gate. */

import { resolve } from "node:path";
import type {
  ExtensionAPI,
  ExtensionContext,
  ToolResultEvent,
} from "@earendil-works/pi-coding-agent";
import { describe, type Facts } from "./link.ts";
import { currentTask, note, type Round, STAGES, TRIGGERS, type Trigger } from "./session.ts";

const OVERRIDE = "Only the user can overrule this, with /pdparallel release.";

interface HandOff {
  agent?: string;
  cwd?: string;
  laneId?: string;
  projectId?: string;
}

/** A call with a `projectId` runs in a Project Sandbox, where the wrapper gives the gate. */
function hostHandOff(event: { toolName: string; input: unknown }): HandOff | undefined {
  const input = event.input as HandOff;
  return event.toolName === "pidex_agent" && !input.projectId ? input : undefined;
}

function whyNotLane(laneId: string, facts: Facts): string | undefined {
  const lane = facts.lanes.find((lane) => lane.lane_id === laneId);
  return (
    lane &&
    `pidexd runs the lane ${laneId} and merges its findings, so do neither yourself. ` +
      `Call pidexd_review with trigger "${lane.trigger}" instead.`
  );
}

function whyNotLater(agent: string, trigger: Trigger, round: Round): string | undefined {
  const { decision } = round;
  if (!STAGES[trigger].later.includes(agent)) return undefined;
  if (decision && decision.gate !== "continue") {
    return (
      `The ${trigger} gate is ${decision.gate} (run ${decision.runId}), so ${agent} may not ` +
      `start until pidexd_review gives "continue". ${OVERRIDE}`
    );
  }
  if (!round.owed) return undefined;
  return (
    `${agent} may not start before the ${trigger} gate. Call pidexd_review with action ` +
    `"finish", trigger "${trigger}" and the primary's artifact. ${OVERRIDE}`
  );
}

/** PIDEX would refuse this call too, but with a code that does not say what to do. */
function whyNotPrimary(agent: string, trigger: Trigger, round: Round): string | undefined {
  const { decision } = round;
  if (agent !== STAGES[trigger].primary || !decision?.approval) return undefined;
  if (decision.gate === "continue") return undefined;
  return (
    `${agent} has approved, and PIDEX allows it no further review of this plan. Once ` +
    `${STAGES[trigger].author} has made the correction, call pidexd_review with action "finish" ` +
    `and trigger "${trigger}". The lanes review the correction, and the approval stands.`
  );
}

async function whyNot(handOff: HandOff, ctx: ExtensionContext): Promise<string | undefined> {
  const { agent = "", cwd, laneId } = handOff;
  const task = currentTask(ctx);
  const project = cwd ? resolve(ctx.cwd, cwd) : (task.project ?? ctx.cwd);
  const facts = () => describe({ project, since: task.beganAt });
  if (laneId) {
    // A lane that pidexd cannot run stays PIDEX's.
    return facts().then(
      (known) => whyNotLane(laneId, known),
      () => undefined,
    );
  }
  for (const trigger of TRIGGERS) {
    const round = task.rounds[trigger];
    const later = whyNotLater(agent, trigger, round);
    const primary = whyNotPrimary(agent, trigger, round);
    if (!later && !primary) continue;
    let known: Facts;
    try {
      known = await facts();
    } catch (error) {
      return `The ${trigger} gate cannot be checked. ${(error as Error).message}\n${OVERRIDE}`;
    }
    // With lanes off, PIDEX goes by its own rules alone.
    if (!known.lanes.some((lane) => lane.trigger === trigger)) continue;
    if (later) return later;
    if (known.pipeline_id === round.decision?.approval?.pipelineId) return primary;
  }
  return undefined;
}

/** Every PIDEX agent ends its answer with a ROUTING block that names what it wrote. */
function artifactOf(event: ToolResultEvent): string | undefined {
  const text = event.content.map((part) => (part.type === "text" ? part.text : "")).join("\n");
  return [...text.matchAll(/^\s*context_file:[ \t]*(.+)$/gm)].at(-1)?.[1].trim();
}

export function guardHandOffs(pi: ExtensionAPI): void {
  pi.on("tool_call", async (event, ctx) => {
    const handOff = hostHandOff(event);
    const reason = handOff && (await whyNot(handOff, ctx));
    return reason ? { block: true, reason } : undefined;
  });

  pi.on("tool_result", (event, ctx) => {
    const handOff = hostHandOff(event);
    if (!handOff || handOff.laneId) return;
    const { agent, cwd } = handOff;
    // An implementer may work in a worktree, so its folder is not taken for the project.
    const project = cwd && agent !== "pidex-implementer" ? resolve(ctx.cwd, cwd) : undefined;
    for (const trigger of TRIGGERS) {
      if (agent === STAGES[trigger].author) {
        note(pi, { kind: "authored", trigger, project, artifact: artifactOf(event) });
      } else if (agent === STAGES[trigger].primary) {
        // A review that failed has approved nothing, but it does not undo an earlier gate either.
        if (event.isError && currentTask(ctx).rounds[trigger].decision) continue;
        note(pi, { kind: "primary-reviewed", trigger, project });
      }
    }
  });
}
