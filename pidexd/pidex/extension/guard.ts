/** Make PIDEX's orchestrator leave the lanes to pidexd, and keep it from passing a closed gate. */

import { resolve } from "node:path";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { Link } from "./link.ts";
import { currentTask, note, type Round, type Trigger, TRIGGERS } from "./session.ts";

const STAGES: Record<Trigger, { author: string; primary: string; later: string[] }> = {
  "after-plan": {
    author: "pidex-planner",
    primary: "pidex-critic",
    later: ["pidex-designer", "pidex-implementer"],
  },
  "after-implementation": {
    author: "pidex-implementer",
    primary: "pidex-code-reviewer",
    later: ["pidex-security", "pidex-qa", "pidex-uat", "pidex-devops"],
  },
};
const OVERRIDE = "Only the user can overrule this, with /pdparallel release.";

/** A call with a `projectId` belongs to Project Pipeline, which runs lanes by its own rules. */
function isHostHandOff(event: { toolName: string; input: any }): boolean {
  return event.toolName === "pidex_agent" && !event.input.projectId;
}

function eligible(): Promise<{ lanes: { lane_id: string; trigger: string }[] }> {
  return Link.use((link) => link.get("/v1/eligible"));
}

async function whyNotLane(laneId: string): Promise<string | undefined> {
  // A lane that pidexd cannot run stays PIDEX's.
  const { lanes } = await eligible().catch(() => ({ lanes: [] }));
  const lane = lanes.find((lane) => lane.lane_id === laneId);
  return (
    lane &&
    `pidexd runs the lane ${laneId} and merges its findings, so do neither yourself. ` +
      `Call pidexd_review with trigger "${lane.trigger}" instead.`
  );
}

async function whyNotAgent(agent: string, trigger: Trigger, round: Round) {
  const { decision } = round;
  if (!STAGES[trigger].later.includes(agent)) return undefined;
  if (decision && decision.gate !== "continue" && decision.routeTo !== agent) {
    return (
      `The ${trigger} gate is ${decision.gate} (run ${decision.runId}), so ${agent} may not ` +
      `start until pidexd_review gives "continue". ${OVERRIDE}`
    );
  }
  if (round.owed && (await eligible()).lanes.some((lane) => lane.trigger === trigger)) {
    return (
      `${agent} may not start before the ${trigger} gate. Call pidexd_review with action ` +
      `"finish", trigger "${trigger}" and the primary's artifact. ${OVERRIDE}`
    );
  }
  return undefined;
}

export function guardHandOffs(pi: ExtensionAPI): void {
  pi.on("tool_call", async (event, ctx) => {
    if (!isHostHandOff(event)) return undefined;
    const { agent, laneId } = event.input as { agent: string; laneId?: string };
    const { rounds } = currentTask(ctx);
    let reason = laneId ? await whyNotLane(laneId) : undefined;
    for (const trigger of TRIGGERS) {
      reason ??= await whyNotAgent(agent, trigger, rounds[trigger]).catch(
        (error) => `The ${trigger} gate cannot be checked. ${error.message}\n${OVERRIDE}`,
      );
    }
    return reason ? { block: true, reason } : undefined;
  });

  pi.on("tool_result", (event, ctx) => {
    const { agent, laneId, cwd } = event.input as Record<string, string | undefined>;
    if (!isHostHandOff(event) || laneId) return;
    // An implementer may work in a worktree, so its folder is not taken for the project.
    const project = cwd && agent !== "pidex-implementer" ? resolve(ctx.cwd, cwd) : undefined;
    for (const trigger of TRIGGERS) {
      if (agent === STAGES[trigger].author) {
        note(pi, { kind: "authored", trigger, project });
      } else if (agent === STAGES[trigger].primary && !event.isError) {
        note(pi, { kind: "primary-reviewed", trigger, project });
      }
    }
  });
}
